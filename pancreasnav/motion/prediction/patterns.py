"""Breathing patterns: the published one, and those sampled from a cohort or a patient's own phases."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from scipy.interpolate import RBFInterpolator
from scipy.spatial.distance import cdist

from pancreasnav.anatomy.vocabulary import MERGED_INTO
from pancreasnav.errors import InputError
from pancreasnav.geometry import Surface
from pancreasnav.motion.evidence.tissue import tissue_of
from pancreasnav.motion.evidence.walls import far_apart, sample_surface
from pancreasnav.motion.model import Model

_SAMPLES_A_STRUCTURE = 60
_MOST_COHORT_MODES = 6
_PATIENTS_A_MODE = 4
_FEWEST_PATIENTS = 2


@dataclass(frozen=True)
class PublishedPattern:
    """Everything moves one way, in any direction, each structure by its published share."""

    size_mm: float

    def __call__(self, name: str, points: np.ndarray) -> np.ndarray:
        return np.broadcast_to(self.size_mm * tissue_of(name).mobility * np.eye(3), (len(points), 3, 3))


@dataclass(frozen=True, eq=False)
class SampledPattern:
    """Modes (n, 3, k) at points (n, 3) of some structures. Any other follows them by its published share.

    A `borrowed` pattern is other patients'.
    """

    points: Mapping[str, np.ndarray]
    modes: Mapping[str, np.ndarray]
    borrowed: bool = False

    def __call__(self, name: str, points: np.ndarray) -> np.ndarray:
        own = [name] if name in self.points else [part for part in self.points if _overlap(part, name)]
        if own:
            known, modes = (np.vstack([side[part] for part in own]) for side in (self.points, self.modes))
            return RBFInterpolator(known, modes, kernel="linear", degree=0, smoothing=2.0)(points)
        mobility = np.concatenate([[tissue_of(part).mobility] * len(at) for part, at in self.points.items()])
        squared = cdist(points, np.vstack(list(self.points.values())), "sqeuclidean")
        weights = (mobility + 1e-3) / (squared + 15.0**2) ** 2
        weights *= (
            tissue_of(name).mobility / np.maximum(weights @ mobility, 0.3 * weights.sum(axis=1))[:, None]
        )
        return np.tensordot(weights, np.vstack(list(self.modes.values())), axes=1)

    def scaled(self, factor: float) -> "SampledPattern":
        return replace(self, modes={name: factor * modes for name, modes in self.modes.items()})


def principal_pattern(
    points: Mapping[str, np.ndarray], displacements: Mapping[str, np.ndarray], count: int, follower: str = ""
) -> SampledPattern:
    """The main modes of displacements (samples, n, 3). The follower has no say in them, and is regressed."""
    leading = [own.reshape(len(own), -1) for name, own in displacements.items() if name != follower]
    scores = np.linalg.svd(np.hstack(leading), full_matrices=False)[0][:, :count]
    scores /= np.sqrt(len(scores))
    return SampledPattern(
        points, {name: np.tensordot(own, scores, (0, 0)) for name, own in displacements.items()}
    )


def cohort_pattern(model: Model, planned: Mapping[str, Surface], target: str) -> SampledPattern:
    """The cohort's breathing, laid over this patient."""
    names = [name for name in model.structures if name in planned]
    while len(model.having(names)) < max(len(model.patients) / 2, _FEWEST_PATIENTS) and names:
        names.remove(min(names, key=lambda name: len(model.having([name]))))
    if not set(names) - {target}:
        raise InputError(
            f"The model ({len(model.patients)} patients; {', '.join(model.structures)}) needs two or more "
            "patients with an organ that the planning segmentation has too. Use another model, or none."
        )
    patients = model.having(names)
    points, displacements = {}, {}
    for name in names:
        sampled = far_apart(model.templates[name].vertices, _SAMPLES_A_STRUCTURE)
        phases = [patient.vertices[name][:, sampled].astype(float) for patient in patients]
        displacements[name] = np.vstack([own[1:] - own[0] for own in phases])
        mean = np.mean([own[0] for own in phases], axis=0)
        skin = sample_surface(planned[name], 500)[0]
        spread = np.clip(skin.std(axis=0) / mean.std(axis=0), 0.4, 2.5)
        points[name] = (mean - mean.mean(axis=0)) * spread + skin.mean(axis=0)
    # Modes beyond a few would fit the cohort's accidents, and pass them on to the target.
    count = int(np.clip(len(patients) // _PATIENTS_A_MODE, 1, _MOST_COHORT_MODES))
    return replace(principal_pattern(points, displacements, count, follower=target), borrowed=True)


def _overlap(first: str, second: str) -> bool:
    return first in MERGED_INTO.get(second, ()) or second in MERGED_INTO.get(first, ())
