"""What the patient's own 4D-CT shows of how the target moves with its neighbours."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from pancreasnav.anatomy import Anatomy
from pancreasnav.anatomy.cohort import MOST_PHASES
from pancreasnav.errors import InputError
from pancreasnav.geometry.rigid import fit_rigid, transform_points
from pancreasnav.motion.evidence.copies import is_exact_copy
from pancreasnav.motion.evidence.identity import check_one_patient
from pancreasnav.motion.evidence.pairing import Pair, choose_evidence
from pancreasnav.motion.evidence.planned import Planned
from pancreasnav.motion.evidence.screening import screen
from pancreasnav.motion.evidence.walls import far_apart
from pancreasnav.motion.prediction.field import Contours, fit_field
from pancreasnav.motion.prediction.patterns import (
    PublishedPattern,
    SampledPattern,
    carried,
    principal_pattern,
)
from pancreasnav.motion.prediction.priors import Priors
from pancreasnav.parallel import Progress, run_tasks

_STRUCTURES = 7
_PATCHES = 400
_THREADS = 2  # more would only wait for the interpreter's lock
_MODES = 2  # the breath and its hysteresis
_OTHER_STARTS = 1.6  # the way between two phases, over the way from their mean


@dataclass(frozen=True, eq=False)
class OwnBreathing:
    """`path` (phases, nodes, 3) is the target's way from the phase that is most like the planning image."""

    pattern: SampledPattern
    path: np.ndarray
    target_was_drawn: bool


def own_breathing(
    planned: Planned, phases: Sequence[Anatomy], priors: Priors, same_patient: bool, progress: Progress
) -> OwnBreathing:
    if not 2 <= len(phases) <= MOST_PHASES:
        raise InputError(f"The patient's own 4D-CT needs 2 to {MOST_PHASES} phases, not {len(phases)}.")
    target, paired = planned.target.name, _moving_pairs(planned, phases, same_patient, progress)
    walls = {name: planned.wall(pair) for pairs in paired for name, pair in pairs.items()}
    patches = planned.patches(walls, _PATCHES)
    points = {name: wall.points[far_apart(wall.points, 60)] for name, wall in walls.items()}
    points[target] = planned.nodes

    def positions_in(phase: int) -> np.ndarray:
        outlines = {name: pair.outline for name, pair in paired[phase].items()}
        fits = screen(walls, outlines, f"4D-CT's phase {phase + 1}")
        outlines = {name: outlines[name] for name in fits.fits}
        contours = Contours(patches, outlines, fits.to_plan)
        field = fit_field(
            contours,
            None,
            [PublishedPattern(priors.breath_mm, priors)],
            priors,
            fits.alignment.pose,
            rounds=4,
        )
        return np.vstack([field.positions(field.places(name, at)) for name, at in points.items()])

    with ThreadPoolExecutor(_THREADS) as threads:
        positions = run_tasks(positions_in, range(len(paired)), "Following the breath", threads, progress)
    ways = _ways(np.vstack(list(points.values())), np.array(positions))
    ends = np.cumsum([len(at) for at in points.values()])
    moves = dict(zip(points, np.split(np.moveaxis(ways, 0, 2), ends[:-1]), strict=True))
    if target not in walls:
        # Unseen, it has only been carried along with the tissue round it; the published share is better.
        del points[target]
        moves[target] = carried(target, planned.nodes, points, moves, priors)
    centred = {name: moves[name] - moves[name].mean(axis=2, keepdims=True) for name in points}
    pattern = principal_pattern(points, centred, _MODES, priors).scaled(_OTHER_STARTS)
    return OwnBreathing(pattern, np.moveaxis(moves[target], 2, 0), target in walls)


def _moving_pairs(
    planned: Planned, phases: Sequence[Anatomy], same_patient: bool, progress: Progress
) -> list[dict[str, Pair]]:
    """Each phase's contours, without those that were drawn once and copied to the other phases."""
    target, tracings = planned.target, []
    # The files are read here, since ITK's readers share state, while the last phase's outlines are traced.
    with ThreadPoolExecutor(1) as tracer:
        for done, phase in enumerate(phases):
            progress("Reading the phases", done, len(phases))
            if not same_patient:
                check_one_patient({"planning contours": planned.anatomy, "4D-CT": phase})
            tracings.append(tracer.submit(_pairs_in, phase, planned))
    paired = [tracing.result() for tracing in tracings]
    first, middle = paired[0], paired[len(paired) // 2]
    moving = {
        name
        for name in first.keys() & middle.keys()
        if not is_exact_copy(Pair(name, first[name].drawn, middle[name].drawn), np.eye(4))
    }
    paired = [{name: pair for name, pair in pairs.items() if name in moving} for pairs in paired]
    if not all(pairs.keys() - {target.name} for pairs in paired):
        raise InputError(
            "The phases show no breathing: they share no organ with the planning segmentation, or hold the "
            "same contours throughout. Draw the target's neighbours on every phase, or leave the phases out."
        )
    return paired


def _pairs_in(phase: Anatomy, planned: Planned) -> dict[str, Pair]:
    target = planned.target
    pairs = choose_evidence(planned.anatomy, phase, target, most=_STRUCTURES)[0]
    if target.name in phase and len(phase[target.name].outline):
        pairs.append(Pair(target.name, (target,), (phase[target.name],)))
    return {pair.name: pair for pair in pairs}


def _ways(points: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Displacements in the planning axes from the phase nearest the planning image, in its frame or not."""
    poses = fit_rigid(positions, np.broadcast_to(points, positions.shape))
    bent = np.linalg.norm(transform_points(poses, positions) - points, axis=2).mean(axis=1)
    moved = np.linalg.norm(positions - points, axis=2).mean(axis=1)
    reference = np.argmin(moved if moved.min() < 3 else bent)
    return (positions - positions[reference]) @ poses[reference, :3, :3].T
