"""Deformable registration at one resolution: Gauss–Newton steps under a Gaussian process prior."""

from typing import NamedTuple

import numpy as np

from pancreasnav.imaging.resampling import along_axes
from pancreasnav.imaging.rigid import OVERRELAXATION
from pancreasnav.imaging.similarity import Band, Cells, Features, Linearisation

_REACHES = (1.0, 2.2, 5.0)
_CONJUGATE_STEPS = 20


class Level(NamedTuple):
    """One resolution: its band, its Gauss–Newton steps, and its prior.

    The prior is a sum of squared-exponential fields with standard deviations of `sizes_mm`, and length
    scales of 1, 2.2 and 5 cells.
    """

    band: Band
    steps: int
    sizes_mm: tuple[float, ...]


COARSE = Level(Band(3), 5, (2.0, 3.2, 5.2))
MEDIUM = Level(Band(2), 5, (1.5, 2.5, 4.0))
FINE = Level(Band(1, high_pass=1.4, pooling=1.3), 14, (0.3, 1.4, 2.5))


def deform(
    level: Level, cells: Cells, daily: Features, to_daily: np.ndarray, start: np.ndarray, freedom: np.ndarray
) -> tuple[np.ndarray, Linearisation]:
    """The most probable displacements (3, i, j, k) at the cells, and the likelihood round them.

    `start` is the prior's mean, and `freedom` (i, j, k) scales it at each cell: where that falls, tissue can
    slide. Each step solves (K⁻¹ + H) δ = g − K⁻¹ (u − start) by conjugate gradients, with K as the
    preconditioner. K is separable, and K⁻¹ is carried along without ever being formed.
    """
    factors = [[_kernel(size, reach) for size in cells.grid.shape] for reach in _REACHES]
    weights = freedom.astype(np.float32)

    def covariance_times(forces: np.ndarray) -> np.ndarray:
        weighted, total = weights * forces, np.zeros_like(forces)
        for size, own in zip(level.sizes_mm, factors, strict=False):
            total += size**2 * along_axes(weighted, own)
        return weights * total

    displacements, restoring = start.astype(np.float32), np.zeros(start.shape, np.float32)
    curvature = np.zeros((3, *start.shape), np.float32)
    for _ in range(level.steps):
        fit = cells.linearised(daily, to_daily, displacements)
        curvature[:, :, cells.active] = fit.information.transpose(1, 2, 0) / OVERRELAXATION
        residual = -restoring
        residual[:, cells.active] += fit.gradient.T
        direction, force = covariance_times(residual), residual.copy()
        energy = first_energy = np.vdot(residual, direction)
        for _ in range(_CONJUGATE_STEPS):
            if energy <= 1e-4 * first_energy + 1e-9:
                break
            response = force + (curvature * direction).sum(axis=1)
            length = energy / np.vdot(direction, response)
            displacements += length * direction
            restoring += length * force
            residual -= length * response
            smooth = covariance_times(residual)
            energy, earlier = np.vdot(residual, smooth), energy
            direction, force = smooth + energy / earlier * direction, residual + energy / earlier * force
    return displacements, cells.linearised(daily, to_daily, displacements)


def _kernel(size: int, reach: float) -> np.ndarray:
    steps = np.subtract.outer(np.arange(size), np.arange(size))
    return np.exp(-0.5 * (steps / reach) ** 2).round(7).astype(np.float32)
