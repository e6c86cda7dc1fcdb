"""What a cohort shows of how the target moves with its neighbours, laid over one patient."""

from collections.abc import Mapping

import numpy as np

from pancreasnav.errors import InputError
from pancreasnav.geometry import Surface
from pancreasnav.motion.evidence.walls import far_apart, sample_surface
from pancreasnav.motion.model import Model
from pancreasnav.motion.prediction.patterns import SampledPattern, carried, principal_pattern

_SAMPLES_A_STRUCTURE = 60
_MODES = 24
_FEWEST_PATIENTS = 2


def cohort_pattern(model: Model, planned: Mapping[str, Surface], target: str) -> SampledPattern:
    """The first mode is the typical breath, and the others are the ways in which patients differ."""
    names = _shared_structures(model, planned, target)
    sampled = {name: far_apart(model.templates[name].vertices, _SAMPLES_A_STRUCTURE) for name in names}
    starts, ways = [], []
    for patient in model.having(names):
        phases = {name: patient.vertices[name][:, rows].astype(float) for name, rows in sampled.items()}
        starts.append({name: own[0] for name, own in phases.items()})
        ways.append({name: np.moveaxis(own[1:] - own[0], 0, 2) for name, own in phases.items()})
    points = {
        name: _laid_over(np.mean([one[name] for one in starts], axis=0), planned[name]) for name in names
    }
    moves = {name: np.concatenate([one[name] for one in ways], axis=2) for name in names}
    if target in names:
        # Tumours lie in different places, so only what each did beyond its neighbours carries over.
        theirs = [_by_neighbours(target, start, way) for start, way in zip(starts, ways, strict=True)]
        moves[target] += _by_neighbours(target, points, moves) - np.concatenate(theirs, axis=2)
    return principal_pattern(points, moves, _MODES, follower=target)


def _shared_structures(model: Model, planned: Mapping[str, Surface], target: str) -> list[str]:
    """Those of the plan that half the patients have together."""
    names = [name for name in model.structures if name in planned]
    while len(model.having(names)) < max(len(model.patients) / 2, _FEWEST_PATIENTS) and names:
        names.remove(min(names, key=lambda name: len(model.having([name]))))
    if not set(names) - {target}:
        raise InputError(
            f"The model ({len(model.patients)} patients; {', '.join(model.structures)}) needs two or more "
            "patients with an organ that the planning segmentation has too. Use another model, or none."
        )
    return names


def _laid_over(points: np.ndarray, surface: Surface) -> np.ndarray:
    skin = sample_surface(surface, 500)[0]
    spread = np.clip(skin.std(axis=0) / points.std(axis=0), 0.4, 2.5)
    return (points - points.mean(axis=0)) * spread + skin.mean(axis=0)


def _by_neighbours(
    target: str, points: Mapping[str, np.ndarray], moves: Mapping[str, np.ndarray]
) -> np.ndarray:
    return carried(target, points[target], {name: at for name, at in points.items() if name != target}, moves)
