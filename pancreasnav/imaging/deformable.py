"""Deformable registration at one resolution: Gauss–Newton steps under a Gaussian process prior."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pancreasnav.imaging.resampling import along_axes
from pancreasnav.imaging.rigid import OVERRELAXATION
from pancreasnav.imaging.similarity import Cells, Features, Linearisation

_CONJUGATE_STEPS = 20


class Component(NamedTuple):
    """One term of the prior: a squared-exponential field with a length scale of `reach` cells.

    `size_mm` (i, j, k) is its standard deviation at each cell. Where that falls, tissue can slide.
    """

    size_mm: np.ndarray
    reach: float


def deform(
    cells: Cells,
    daily: Features,
    to_daily: np.ndarray,
    start: np.ndarray,
    prior: Sequence[Component],
    steps: int,
) -> tuple[np.ndarray, Linearisation]:
    """The most probable displacements (3, i, j, k) at the cells, and the likelihood round them.

    `start` is the prior's mean. Each step solves (K⁻¹ + H) δ = g − K⁻¹ (u − start) by conjugate gradients,
    with K as the preconditioner. K is separable, and K⁻¹ is carried along without ever being formed.
    """
    factors = [[_kernel(size, part.reach) for size in cells.grid.shape] for part in prior]
    sizes = [part.size_mm.astype(np.float32) for part in prior]

    def covariance_times(forces: np.ndarray) -> np.ndarray:
        return np.sum(
            [size * along_axes(size * forces, own) for size, own in zip(sizes, factors, strict=True)], 0
        )

    displacements, restoring = start.astype(np.float32), np.zeros(start.shape, np.float32)
    curvature = np.zeros((3, *start.shape), np.float32)
    for _ in range(steps):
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
