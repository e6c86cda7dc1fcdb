"""Daily contours beside the images: only where they depart from the carried organs do they add anything.

A contour is drawn on the same grey values that the registration matched. Where the two agree they are one
piece of evidence, and the images speak for it. Where they do not, the person who drew it is believed.
"""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from pancreasnav.geometry.rigid import fit_rigid
from pancreasnav.imaging import Registration
from pancreasnav.motion.evidence.alignment import OwnFit, fit_alone
from pancreasnav.motion.evidence.copies import is_rigid_copy
from pancreasnav.motion.evidence.pairing import Pair
from pancreasnav.motion.evidence.screening import fault_of
from pancreasnav.motion.evidence.walls import Wall, mean_by, thinned

_MAX_POINTS, _POINTS_A_PIECE = 4000, 20
_DEPARTURE_MM = 2.0
_MIN_POINTS = 12


class Departures(NamedTuple):
    """By name: the daily points (n, 3) that add to the images, each contour's own fit, and the faulty ones.

    `replaced` (n, 3) are the planning points of those pieces of wall.
    """

    outlines: dict[str, np.ndarray]
    fits: dict[str, OwnFit]
    faults: dict[str, str]
    replaced: np.ndarray


def find_departures(pairs: list[Pair], walls: dict[str, Wall], images: Registration) -> Departures:
    """Screen each contour against the registration, and keep the pieces that lie over 2 mm from it."""
    outlines, fits, faults, replaced = {}, {}, {}, [np.zeros((0, 3))]
    for pair in pairs:
        name, wall, points = pair.name, walls[pair.name], thinned(pair.outline, _MAX_POINTS)
        points = points[images.body.contains(points)]
        if len(points) < _MIN_POINTS:
            faults[name] = "lies where the daily image shows nothing"
            continue
        origins = images.deformation.inverse(points)
        fit = fit_alone(name, wall, points, fit_rigid(points, origins))
        contact = wall.touch(origins)
        pieces = KDTree(thinned(points, len(points) // _POINTS_A_PIECE + 1)).query(points)[1]
        heights = mean_by(pieces, contact.height[:, None], pieces.max() + 1, ~wall.cut[contact.sample])
        departs = np.abs(heights[pieces, 0]) > _DEPARTURE_MM
        if fault := fault_of(name, fit, walls, thinned(origins, 100)):
            faults[name] = fault
        elif departs.sum() < _MIN_POINTS:
            fits[name] = fit
        elif is_rigid_copy(pair, wall, fit.pose):
            faults[name] = "is an unedited copy of the planning contour"
        else:
            outlines[name], fits[name] = points[departs], fit
            replaced.append(wall.points[contact.sample[departs]])
    return Departures(outlines, fits, faults, np.vstack(replaced))
