"""The Gaussian process that ties the structures' displacements together, scaled by the day's own evidence.

Displacement = rigid motion + breathing + deformation shared by all soft tissue + each structure's slide.
An outline also shows filling and contouring error, and a block of the images its matching error. These
move nothing else.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from pancreasnav.motion.algebra import inverse_of
from pancreasnav.motion.evidence.tissue import SOFT_TISSUE
from pancreasnav.motion.prediction.priors import Priors

Pattern = Callable[[str, np.ndarray], np.ndarray]
"""Given a structure's name and points (n, 3), the displacements (n, 3, k) of k modes of unit variance."""

# Spreads of the log variances of patterns, shared deformation, sliding, reshaping and block matching: what
# they have in common on one day, what the parts of one kind have in common, and what each has to itself.
_DAY_SPREADS = np.array([0.5, 1.5, 1.5, 0.0, 0.0])
_KIND_SPREADS = np.array([0.0, 0.6, 0.6, 1.5, 0.0])
_OWN_SPREADS = np.array([0.6, 0.5, 0.4, 0.7, 1.0])
_FLOORS = np.array([1.0, 0.35, 1.0, 0.0, 0.0])
_BLOCK_FLOOR_MM = 0.5  # tissue within a block moves unevenly, however clear the images


class Places(NamedTuple):
    """Points with the name of the structure that each belongs to, and each pattern's modes there."""

    points: np.ndarray
    owners: np.ndarray
    softness: np.ndarray
    modes: list[np.ndarray]

    @classmethod
    def of(
        cls, points: np.ndarray, owners: np.ndarray | str, patterns: Sequence[Pattern], priors: Priors
    ) -> "Places":
        owners = np.broadcast_to(owners, len(points))
        names = list(dict.fromkeys(owners.tolist()))
        modes = [np.vstack([pattern(name, points[owners == name]) for name in names]) for pattern in patterns]
        return cls(points, owners, np.array([priors.tissue(name).softness for name in owners]), modes)

    def take(self, rows: np.ndarray) -> "Places":
        return Places(
            self.points[rows], self.owners[rows], self.softness[rows], [own[rows] for own in self.modes]
        )


class Measurements(NamedTuple):
    """For the places in `rows`: a direction, the displacement along it, and that displacement's variance.

    A patch of a contour is measured along its mean normal, and a block of the images along up to three axes.
    """

    rows: np.ndarray
    normals: np.ndarray
    heights: np.ndarray
    variances: np.ndarray


@dataclass(frozen=True, eq=False)
class Scales:
    """Each part's variance as a multiple of its typical one."""

    patterns: np.ndarray
    shared: np.ndarray
    slide: Mapping[str, float]
    reshape: Mapping[str, float]


def shared_kernels(first: Places, second: Places, priors: Priors) -> list[np.ndarray]:
    distances = cdist(first.points, second.points)
    softness = np.outer(first.softness, second.softness)
    shared = zip(priors.deformation_mm, priors.deformation_reach_mm, strict=True)
    return [size**2 * softness * matern(distances, reach) for size, reach in shared]


def slide_kernel(name: str, first: np.ndarray, second: np.ndarray, priors: Priors) -> np.ndarray:
    return priors.tissue(name).slide_mm ** 2 * matern(cdist(first, second), priors.slide_reach_mm)


def reshape_kernel(name: str, points: np.ndarray, priors: Priors) -> np.ndarray:
    """For displacement along the normal: a generous or tight outline all round, and local bulges."""
    tissue = priors.tissue(name)
    return tissue.reshape_mm**2 * (0.3 + 0.7 * matern(cdist(points, points), tissue.bulge_mm))


def matern(distances: np.ndarray, reach: float) -> np.ndarray:
    scaled = distances * (np.sqrt(3) / reach)
    return (1 + scaled) * np.exp(-scaled)


class Process:
    """The prior over the patches, then any blocks. `rigid` (n, 3, 6) are the whole patient's modes.

    No evidence takes the scale of a motion below its share of `least_scale`.
    """

    def __init__(self, places: Places, rigid: np.ndarray, least_scale: float, priors: Priors) -> None:
        self.places, self._rigid = places, rigid
        self.names = [name for name in dict.fromkeys(places.owners.tolist()) if name != SOFT_TISSUE]
        self._shared = shared_kernels(places, places, priors)
        own = [places.points[places.owners == name] for name in self.names]
        self._slide = [
            slide_kernel(name, one, one, priors) for name, one in zip(self.names, own, strict=True)
        ]
        self._reshape = [reshape_kernel(name, one, priors) for name, one in zip(self.names, own, strict=True)]
        self._firsts = np.cumsum([0, *map(len, own)])
        counts = [len(places.modes), len(self._shared), len(own), len(own), int(SOFT_TISSUE in places.owners)]
        self._splits = np.cumsum(counts)[:-1]
        kinds = np.repeat(np.arange(len(counts)), counts)
        spread = np.diag(_OWN_SPREADS[kinds] ** 2) + _KIND_SPREADS[kinds] ** 2 * (kinds[:, None] == kinds)
        spread += np.outer(_DAY_SPREADS[kinds], _DAY_SPREADS[kinds])
        self._precision = np.linalg.inv(spread)
        self._logs = np.zeros(len(kinds))
        self._least = np.log(least_scale * _FLOORS[kinds] + 1e-3)

    @property
    def scales(self) -> Scales:
        patterns, shared, slide, reshape, _ = np.split(np.exp(self._logs), self._splits)
        return Scales(
            patterns, shared, *(dict(zip(self.names, one, strict=True)) for one in (slide, reshape))
        )

    def invert(self, seen: Measurements, learning_steps: int = 0) -> np.ndarray:
        """The inverse covariance of the measurements, after moving the scales towards their best values."""
        parts = self._parts(seen)
        rigid = np.einsum("nd,ndk->nk", seen.normals, self._rigid[seen.rows])
        is_patch = seen.rows < self._firsts[-1]
        fixed = rigid @ rigid.T + np.diag(np.where(is_patch, seen.variances, _BLOCK_FLOOR_MM**2))
        for step in range(learning_steps + 1):
            covariance = fixed.copy()
            for scale, (block, part) in zip(np.exp(self._logs), parts, strict=True):
                covariance[block, block] += scale * part
            inverse = inverse_of(covariance)
            if step < learning_steps:
                self._learn(parts, inverse, inverse @ seen.heights)
        return inverse

    def _parts(self, seen: Measurements) -> list[tuple[slice, np.ndarray]]:
        everywhere, facing = slice(None), seen.normals @ seen.normals.T
        along = [np.einsum("nd,ndk->nk", seen.normals, modes[seen.rows]) for modes in self.places.modes]
        parts = [(everywhere, modes @ modes.T) for modes in along]
        parts += [(everywhere, kernel[seen.rows][:, seen.rows] * facing) for kernel in self._shared]
        bounds = np.searchsorted(seen.rows, self._firsts)
        slides, reshapes = [], []
        for index, block in enumerate(map(slice, bounds[:-1], bounds[1:])):
            own = np.ix_(*[seen.rows[block] - self._firsts[index]] * 2)
            slides.append((block, self._slide[index][own] * facing[block, block]))
            reshapes.append((block, self._reshape[index][own]))
        blocks = slice(bounds[-1], None)
        matching = [(blocks, np.diag(seen.variances[blocks]))] if bounds[-1] < len(seen.rows) else []
        return [*parts, *slides, *reshapes, *matching]

    def _learn(self, parts: list[tuple[slice, np.ndarray]], inverse: np.ndarray, weights: np.ndarray) -> None:
        """One average-information Newton step on the log posterior of the log variances."""
        scales = np.exp(self._logs)
        fitted, expected = np.zeros((len(parts), len(weights))), np.zeros(len(parts))
        for index, (block, part) in enumerate(parts):
            fitted[index, block] = scales[index] * (part @ weights[block])
            expected[index] = scales[index] * np.vdot(inverse[block, block], part)
        slope = (fitted @ weights - expected) / 2
        curvature = fitted @ inverse @ fitted.T / 2 + np.diag(np.maximum(-slope, 0) / 2) + self._precision
        step = np.linalg.solve(curvature, slope - self._precision @ self._logs)
        self._logs = np.clip(self._logs + np.clip(step, -2, 2), self._least, 6)
