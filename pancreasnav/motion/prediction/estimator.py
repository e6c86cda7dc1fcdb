"""The default method: one Gaussian process fitted to a day's contours and images, read at the target."""

from collections.abc import Mapping

import numpy as np

from pancreasnav.geometry.rigid import transform_points
from pancreasnav.motion.evidence.alignment import Outlines
from pancreasnav.motion.evidence.day import Day
from pancreasnav.motion.evidence.images import Blocks
from pancreasnav.motion.evidence.planned import Planned
from pancreasnav.motion.evidence.screening import Screened
from pancreasnav.motion.evidence.tissue import SOFT_TISSUE
from pancreasnav.motion.evidence.walls import Wall
from pancreasnav.motion.prediction.breathing import Breathing
from pancreasnav.motion.prediction.estimate import Estimate
from pancreasnav.motion.prediction.field import Contours, fit_field
from pancreasnav.motion.prediction.priors import Priors
from pancreasnav.motion.prediction.uncertainty import RIVALS, parts_of_fit, with_doubts, with_readings

_PATCHES, _PATCHES_BESIDE_IMAGES = 800, 400
_BONE_MATCH_MM = 1.0


def estimate_from_images(
    planned: Planned, day: Day, blocks: Blocks, breathing: Breathing, priors: Priors
) -> Estimate:
    """From the blocks of the day's images, and any contours that depart from them."""
    assert day.images is not None
    deformation, contours = day.images.deformation, None
    if day.outlines:
        patches = planned.patches({name: day.walls[name] for name in day.outlines}, _PATCHES_BESIDE_IMAGES)
        contours = Contours(patches, day.outlines, dict.fromkeys(day.outlines, deformation.inverse))
    setup_mm = _BONE_MATCH_MM if day.images.bone_matched else None
    field = fit_field(contours, blocks, breathing.patterns, priors, np.linalg.inv(deformation.pose), setup_mm)
    places = field.places(SOFT_TISSUE, planned.nodes)
    return Estimate(
        field.positions(places), parts_of_fit(planned, field, places, blocks, None, True), field, SOFT_TISSUE
    )


def estimate_from_contours(
    planned: Planned,
    day: Day,
    breathing: Breathing,
    priors: Priors,
    setup_mm: float | None,
    manner: str,
) -> Estimate:
    """From the day's contours alone. With `setup_mm`, its registration is a match on bone with that error.

    `manner` is how the scans were taken, one of `BREATHING`.
    """

    def fit(day: Day, setup_mm: float | None, least_scale: float = 0.0) -> Estimate:
        skeleton = None if setup_mm is None or day.registration is None else (day.registration, setup_mm)
        return fit_outlines(
            planned, day.walls, day.outlines, day.screened, breathing, priors, skeleton, least_scale
        )

    return with_doubts(fit(day, setup_mm), planned, day, fit, setup_mm, manner)


def fit_outlines(
    planned: Planned,
    walls: Mapping[str, Wall],
    outlines: Outlines,
    screened: Screened,
    breathing: Breathing,
    priors: Priors,
    skeleton: tuple[np.ndarray, float] | None = None,
    least_scale: float = 0.0,
) -> Estimate:
    """One fit. `skeleton` is the clinic's match on bone with its error, if that is to be believed.

    The day's motion is taken to have at least `least_scale` times a typical day's variance.
    """
    common, setup_mm = skeleton or (screened.alignment.pose, None)
    patches = planned.patches({name: walls[name] for name in outlines}, _PATCHES)
    contours = Contours(patches, outlines, screened.to_plan)
    field = fit_field(contours, None, breathing.patterns, priors, common, setup_mm, least_scale)
    places = field.places(planned.target.name, planned.nodes)
    if planned.lies_in_pancreas:
        places = places._replace(owners=np.full(len(planned.nodes), "pancreas"))
    parts = parts_of_fit(planned, field, places, None, breathing.borrowed, skeleton is not None)
    estimate = Estimate(field.positions(places), parts, field, str(places.owners[0]))
    if skeleton is not None:
        return estimate
    rivals = np.linalg.inv(screened.alignment.rivals) @ screened.alignment.pose
    return with_readings(estimate, RIVALS, transform_points(rivals, estimate.positions))
