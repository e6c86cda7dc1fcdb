"""The default method: where the fitted field puts the target, and how far off that may be."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pancreasnav.geometry.rigid import transform_points
from pancreasnav.motion.evidence.alignment import Outlines
from pancreasnav.motion.evidence.planned import Planned
from pancreasnav.motion.evidence.screening import Screened
from pancreasnav.motion.evidence.walls import Wall
from pancreasnav.motion.prediction.breathing import Breathing
from pancreasnav.motion.prediction.field import Field, fit_field
from pancreasnav.motion.prediction.unseen import as_shift, own_motion, unknown_depth, unknown_stroke

CONFIDENCE = 0.9
_PATCHES = 800
_DRAWS = 4000
_FITTED_SCALES = 1.5  # the posterior's variance takes them as known
_OTHER_READING_MM = 10.0


@dataclass(frozen=True, eq=False)
class Estimate:
    """The target's nodes on the daily image, and the covariance (3n, 3n) of their errors there.

    `bias` is the error already known: the way to the default method's nodes, if these are another's.
    """

    positions: np.ndarray
    covariance: np.ndarray
    field: Field
    bias: np.ndarray | float = 0.0

    @cached_property
    def errors(self) -> np.ndarray:
        """Draws (draws, n, 3) of the way from each node to its true place."""
        variances, axes = np.linalg.eigh(self.covariance)
        draws = np.random.default_rng(0).standard_normal((_DRAWS, len(axes)))
        root = (axes * np.sqrt(variances.clip(min=0))) @ axes.T
        return (draws @ root).reshape(_DRAWS, -1, 3) + self.bias

    @property
    def p90_mm(self) -> float:
        return float(np.quantile(np.linalg.norm(self.errors.mean(axis=1), axis=1), CONFIDENCE))

    def moved_to(self, positions: np.ndarray) -> "Estimate":
        return replace(self, positions=positions, bias=self.positions + self.bias - positions)

    def loosened(self, shift_mm: np.ndarray) -> "Estimate":
        """With room for an unknown shift of these standard deviations along the planning axes."""
        ways = self.field.pose[:3, :3] * shift_mm
        return replace(self, covariance=self.covariance + as_shift(ways @ ways.T, len(self.positions)))

    def widened(self, alternatives: np.ndarray) -> "Estimate":
        """With room for the nodes (k, n, 3) of other readings of the same evidence."""
        ways = (alternatives - self.positions).reshape(len(alternatives), -1)
        # A near one is mostly the same reading, not quite converged; the P90 must reach a far one.
        far = np.linalg.norm(ways, axis=1) > _OTHER_READING_MM * np.sqrt(len(self.positions))
        shares = np.where(far, 1.0, 0.5) / len(ways)
        return replace(self, covariance=self.covariance + (shares * ways.T) @ ways)


def estimate_target(
    planned: Planned,
    walls: Mapping[str, Wall],
    outlines: Outlines,
    screened: Screened,
    breathing: Breathing,
    skeleton: tuple[np.ndarray, float] | None = None,
    least_scale: float = 0.0,
) -> Estimate:
    """`skeleton` is the clinic's match on bone with its error, if that is to be believed.

    The day's motion is taken to have at least `least_scale` times a typical day's variance.
    """
    common, setup_mm = skeleton or (screened.alignment.pose, None)
    patches = planned.patches({name: walls[name] for name in outlines}, _PATCHES)
    field = fit_field(
        patches, outlines, breathing.patterns, common, screened.own_poses, setup_mm, least_scale
    )
    places = field.places(planned.target.name, planned.nodes)
    if planned.lies_in_pancreas:
        places = places._replace(owners=np.full(len(planned.nodes), "pancreas"))
    covariance = _FITTED_SCALES * field.covariance(places) + own_motion(planned, field)
    if breathing.borrowed is not None and skeleton is None:
        covariance += unknown_depth(planned, field, breathing.borrowed)
    elif breathing.borrowed is not None:
        covariance += unknown_stroke(field, places)
    turn = np.kron(np.eye(len(planned.nodes)), field.pose[:3, :3])
    estimate = Estimate(field.positions(places), turn @ covariance @ turn.T, field)
    if skeleton is not None:
        return estimate
    rivals = np.linalg.inv(screened.alignment.rivals) @ screened.alignment.pose
    return estimate.widened(transform_points(rivals, estimate.positions))
