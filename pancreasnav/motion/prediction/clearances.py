"""The gaps from a predicted target, and its envelope, to the stomach and duodenum."""

from collections.abc import Iterator

import numpy as np

from pancreasnav.anatomy import Anatomy, Structure
from pancreasnav.anatomy.vocabulary import MERGED_INTO
from pancreasnav.geometry import Surface
from pancreasnav.geometry.distance import SurfaceLocator, quick_tree
from pancreasnav.geometry.rigid import fit_rigid
from pancreasnav.motion.evidence.day import Day
from pancreasnav.motion.evidence.planned import Planned
from pancreasnav.motion.evidence.walls import thinned
from pancreasnav.motion.prediction.estimate import Estimate
from pancreasnav.motion.prediction.result import Clearance

_ORGANS_AT_RISK = ("stomach", "duodenum")
_MOST_POINTS = 4000


def clearances_of(
    planned: Planned, daily: Anatomy, day: Day, estimate: Estimate, surface: Surface, envelope: Surface
) -> tuple[Clearance, ...]:
    """To each organ as far as it was drawn on the day, and for the rest as the same fit predicts it."""
    candidates: dict[str, list[Clearance]] = {}
    for organ in _ORGANS_AT_RISK:
        for gap in _candidates(
            (organ, *MERGED_INTO[organ]), planned, daily, day, estimate, (surface, envelope)
        ):
            candidates.setdefault(gap.name, []).append(gap)
    return tuple(map(_nearest, candidates.values()))


def _candidates(
    forms: tuple[str, ...],
    planned: Planned,
    daily: Anatomy,
    day: Day,
    estimate: Estimate,
    volumes: tuple[Surface, Surface],
) -> Iterator[Clearance]:
    """`forms` are the organ's name and those of the merged labels that hold it."""
    if planned.target.name in forms:
        return
    wrong = {*day.faults, *(part for part, wholes in MERGED_INTO.items() if day.faults.keys() & wholes)}
    drawn = next((form for form in forms if form in daily and form not in wrong), None)
    known = next((form for form in forms if form in planned.anatomy), None)
    if drawn:
        organ = daily[drawn].surface
        yield _clearance(drawn, [_least_distance(one.vertices, organ) for one in volumes], True)
    if not known or (drawn and not daily[drawn].truncated):
        return
    predicted = _carried(planned.anatomy[known], estimate)
    if not drawn:
        yield _clearance(known, [_least_distance(one.vertices, predicted) for one in volumes], False)
    elif len(rest := _beyond_cuts(predicted.vertices, daily[drawn])):
        yield _clearance(drawn, [_least_distance(rest, one) for one in volumes], False)


def _clearance(name: str, gaps_mm: list[float], drawn: bool) -> Clearance:
    target_mm, envelope_mm = gaps_mm
    return Clearance(name, target_mm, envelope_mm, drawn)


def _nearest(gaps: list[Clearance]) -> Clearance:
    nearest = min(gaps, key=lambda gap: gap.target_mm)
    return Clearance(nearest.name, nearest.target_mm, min(gap.envelope_mm for gap in gaps), nearest.drawn)


def _carried(structure: Structure, estimate: Estimate) -> Surface:
    points, field = thinned(structure.surface.vertices, 200), estimate.field
    positions = field.positions(field.places(structure.name, points))
    return structure.surface.transformed(fit_rigid(points, positions))


def _beyond_cuts(points: np.ndarray, drawn: Structure) -> np.ndarray:
    if drawn.cuts:
        return points[np.any([cut.depth(points) < 0 for cut in drawn.cuts], axis=0)]
    # A mesh that came open has its lids marked, but no planes.
    return points[drawn.surface.cut[quick_tree(drawn.surface.vertices).query(points)[1]]]


def _least_distance(points: np.ndarray, closed: Surface) -> float:
    """Negative if any point is inside: minus the depth of the deepest."""
    return float(SurfaceLocator(closed).signed_distances(points[:: len(points) // _MOST_POINTS + 1]).min())
