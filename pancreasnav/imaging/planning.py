"""The planning CT round a target, in every form that a day's registration needs."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from pancreasnav.errors import InputError
from pancreasnav.geometry import Image, Mask
from pancreasnav.imaging.deformable import COARSE, FINE, MEDIUM
from pancreasnav.imaging.filling import Stomach
from pancreasnav.imaging.preprocessing import Body, planning_body
from pancreasnav.imaging.resampling import values_at
from pancreasnav.imaging.similarity import Band, Cells, Features, planning_features
from pancreasnav.imaging.skeleton import Skeleton, find_skeleton

SPINE_BAND = Band(1)
MIN_IN_FIELD = 0.5
"""The share of the target's surface that an image must show."""

_LENGTH_MM = 130.0  # of the CT that is used, above and below the target
_SPINE_LENGTH_MM = 60.0
_FINE_MARGIN_MM, _MAX_FINE_RADIUS_MM = 45.0, 100.0


class PlanningImage:
    """Each form is made on first use, and kept for the later days of a course.

    Parameters
    ----------
    ct
        The planning CT, in Hounsfield units.
    target
        RAS points (n, 3) spread over the target's surface, in millimetres.
    stomach
        Masks of the stomach, whose filling is matched in a step of its own.
    """

    def __init__(self, ct: Image, target: np.ndarray, stomach: Sequence[Mask] = ()) -> None:
        self.ct, self.target, self._stomach = ct, target, stomach
        self.centre = target.mean(axis=0)
        self.radius = float(self.distances(target).max())
        self.fine_radius = min(self.radius + _FINE_MARGIN_MM, _MAX_FINE_RADIUS_MM)

    def distances(self, points: np.ndarray) -> np.ndarray:
        """Millimetres from planning points (..., 3) to the target's centre."""
        return np.linalg.norm(points - self.centre, axis=-1)

    def mobility_at(self, points: np.ndarray) -> np.ndarray:
        """From 0 at the skeleton and the body wall to 1 among the viscera, at planning points (..., 3)."""
        return values_at(self.skeleton.mobility, points)

    def fine_box(self, centre: np.ndarray, margin_mm: float) -> np.ndarray:
        """The lowest and highest corner (2, 3) of a box that holds the finest cells, laid at `centre`."""
        return centre + (self.fine_radius + margin_mm) * np.array([[-1], [1]])

    @cached_property
    def body(self) -> Body:
        """The CT as it is compared."""
        body = planning_body(self.ct, (self.centre[2] - _LENGTH_MM, self.centre[2] + _LENGTH_MM))
        if body.contains(self.target).mean() < MIN_IN_FIELD:
            raise InputError("The target lies outside the planning CT. Give the CT that it was drawn on.")
        return body

    @cached_property
    def skeleton(self) -> Skeleton:
        """Its spine, and what can slide against that."""
        return find_skeleton(self.body)

    @cached_property
    def features(self) -> list[Features]:
        """Its features at the coarse and the medium level."""
        return planning_features(self.body, COARSE.band, MEDIUM.band)

    @cached_property
    def cells(self) -> list[Cells]:
        """Its cells at those two levels."""
        return [Cells(each, level.band) for each, level in zip(self.features, (COARSE, MEDIUM), strict=True)]

    @cached_property
    def fine_cells(self) -> Cells:
        """The finest cells, which reach `fine_radius` from the target's centre."""
        (features,) = planning_features(self.body.cropped(self.fine_box(self.centre, 8.0)), FINE.band)
        cells = Cells(features, FINE.band)
        return cells.only(self.distances(cells.points) < self.fine_radius)

    @cached_property
    def spine_box(self) -> np.ndarray:
        """The lowest and highest corner (2, 3) of the vertebrae at the target's level."""
        points = self.skeleton.spine.grid.to_patient(np.argwhere(self.skeleton.spine.values))
        points = points[np.abs(points[:, 2] - self.centre[2]) < _SPINE_LENGTH_MM]
        points = points if len(points) else self.target
        return np.array([points.min(axis=0) - 8, points.max(axis=0) + 8])

    @cached_property
    def spine_cells(self) -> list[Cells]:
        """Those vertebrae's cells, at the medium level and in `SPINE_BAND`."""
        (features,) = planning_features(self.body.cropped(self.spine_box), SPINE_BAND)
        return [
            cells.only(
                (np.abs(cells.points[..., 2] - self.centre[2]) < _SPINE_LENGTH_MM)
                & (values_at(self.skeleton.spine, cells.points) > 0.3)
            )
            for cells in (self.cells[1], Cells(features, SPINE_BAND))
        ]

    @cached_property
    def stomach(self) -> Stomach | None:
        """The stomach's own cells, if it was given."""
        return Stomach(self.body, self._stomach, self.centre, self.radius) if self._stomach else None
