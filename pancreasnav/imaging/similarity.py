"""How well the planning CT explains a daily image locally, and which displacement would explain it better.

The measure is the linear correlation of a linear combination (LC², Wein et al.). The CT gives two channels:
fat against soft tissue, and what is denser than soft tissue. Each is weighted anew in every neighbourhood, so
contrast agent counts only where the daily image has it too.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pancreasnav.geometry import Grid, Image
from pancreasnav.geometry.rigid import pose
from pancreasnav.imaging.preprocessing import Body
from pancreasnav.imaging.resampling import binned, interpolate, local_mean, smoothed

CELL = 4  # voxels along each edge
_SOFT_HU, _DENSE_HU, _GAS_HU = 30.0, 250.0, -350.0
_METAL_HU, _METAL_HALO = 1100.0, 6.0  # metal streaks further than gas
_CONTRAST_HU, _NOISE_HU = 30.0, 5.0
_INDEPENDENT_SHARE = 0.12  # of the voxels, since noise and streaks span several
_OUTLIER_SD = 2.0
_RIDGE, _USUAL_WEIGHTS = 0.02, np.array([0.3, 0.0])
_VARIANCE_FLOOR = 0.02
_CELLS_AT_ONCE = 400  # their arithmetic then stays in the processor's cache


@dataclass(frozen=True)
class Band:
    """Which detail of the images is compared.

    Voxels are `binning` times 2 mm. Anything wider than `high_pass` voxels is taken out, the day's contrast
    is evened out over `contrast` voxels, and the channels are weighted over `pooling` cells (all Gaussian σ).
    Values are clipped below `floor_hu`, and gas is left out unless that reaches it.
    """

    binning: int
    high_pass: float = 2.5
    contrast: float = 3.0
    pooling: float = 0.9
    floor_hu: float = -130.0


class Features(NamedTuple):
    """High-pass `channels` (c, i, j, k) on `grid`, and the voxels where they are `valid`."""

    channels: np.ndarray
    valid: np.ndarray
    grid: Grid


class Linearisation(NamedTuple):
    """The log-likelihood round each cell's displacement, as a quadratic.

    `information` (n, 3, 3) is its curvature in mm⁻², and `gradient` (n, 3) its slope in mm⁻¹. `explained` is
    the share of the day's variance that the CT explains near the cell, and `seen` the share of valid voxels.
    """

    information: np.ndarray
    gradient: np.ndarray
    explained: np.ndarray
    seen: np.ndarray


def planning_features(body: Body, band: Band) -> Features:
    """The CT's two channels, zero where they are not valid."""
    values = body.image.values
    clipped = [np.clip(values, band.floor_hu, _SOFT_HU), np.clip(values, _SOFT_HU, _DENSE_HU)]
    channels, weights, grid = _high_pass(body, clipped, band)
    return Features(channels * (weights > 0.5) / np.float32(_CONTRAST_HU), weights > 0.5, grid)


def daily_features(body: Body, band: Band) -> Features:
    """The daily image at even contrast, not a number where it is not valid."""
    limit = _SOFT_HU - band.floor_hu
    channels, weights, grid = _high_pass(body, [np.clip(body.image.values, -limit, limit)], band)
    contrast = np.sqrt(local_mean(channels**2, weights, band.contrast) + np.float32(_NOISE_HU**2))
    return Features(np.where(weights > 0.5, channels / contrast, np.float32(np.nan)), weights > 0.5, grid)


def _high_pass(body: Body, channels: list[np.ndarray], band: Band) -> tuple[np.ndarray, np.ndarray, Grid]:
    values, affine = body.image.values, body.image.affine
    # Gas moves from day to day, and metal is evidence of its own. Both streak the voxels round them.
    gas = values < _GAS_HU if band.floor_hu > _GAS_HU else False
    artefacts = np.float32(_METAL_HALO) * (values > _METAL_HU) + gas
    valid = body.inside & (smoothed(artefacts, 1.0) < 0.12)
    weights = binned(Image(valid, affine), band.binning)
    means = np.array([binned(Image(each * valid, affine), band.binning).values for each in channels])
    means /= np.maximum(weights.values, np.float32(1e-3))
    return means - local_mean(means, weights.values, band.high_pass), weights.values, weights.grid


class Cells:
    """The planning features in cubes of `CELL` voxels. Only the `active` ones, which hold tissue, are kept.

    `grid` has a voxel for each cell, and `points` (i, j, k, 3) are their centres. `region` chooses cells by
    their centres.
    """

    def __init__(
        self, features: Features, band: Band, region: Callable[[np.ndarray], np.ndarray] | None = None
    ) -> None:
        shape, step = np.array(features.grid.shape) // CELL, float(features.grid.spacing[0])
        to_voxels = pose(CELL * np.eye(3), [(CELL - 1) / 2] * 3)
        self.band, self.grid = band, Grid(tuple(shape.tolist()), features.grid.affine @ to_voxels)
        self.points = self.grid.centres()

        def cut(values: np.ndarray) -> np.ndarray:
            whole = values[tuple(map(slice, CELL * shape))]
            return whole.reshape(shape[0], CELL, shape[1], CELL, shape[2], CELL).transpose(0, 2, 4, 1, 3, 5)

        # A gradient needs the voxels on either side.
        valid = cut(smoothed(features.valid, 0.5) > 0.95)
        self.active = (valid.sum(axis=(3, 4, 5)) > CELL**3 // 8) & (region(self.points) if region else True)

        def kept(values: np.ndarray) -> np.ndarray:
            return cut(values)[self.active].reshape(-1, CELL**3)

        self._valid = valid[self.active].reshape(-1, CELL**3)
        self._channels = np.stack([kept(each) for each in features.channels], axis=1)
        slopes = [
            [kept(along) for along in np.gradient(each, np.float32(step))] for each in features.channels
        ]
        self._slopes = np.ascontiguousarray(np.array(slopes).transpose(2, 0, 1, 3))
        offsets = step * (np.indices([CELL] * 3).reshape(3, -1) - (CELL - 1) / 2)
        self._offsets = np.vstack([offsets, np.ones(CELL**3)]).astype(np.float32)

    def __len__(self) -> int:
        return len(self._valid)

    def linearised(self, daily: Features, to_daily: np.ndarray, displacements: np.ndarray) -> Linearisation:
        """At the mapping x → `to_daily` · (x + u), with u at the cells in `displacements` (3, i, j, k)."""
        slopes = np.stack(np.gradient(displacements, float(self.grid.spacing[0]), axis=(1, 2, 3)), axis=1)
        jacobians = slopes[:, :, self.active].transpose(2, 0, 1) + np.eye(3)
        centres = self.points[self.active] + displacements[:, self.active].T
        samples = self._sampled(daily, to_daily, jacobians, centres)
        seen = np.isfinite(samples) & self._valid
        both = np.concatenate([self._channels * seen[:, None], np.where(seen, samples, 0)[:, None]], axis=1)
        counts, products = seen.sum(axis=1), np.vecdot(both[:, :, None], both[:, None])
        near = self._pooled(products, counts)
        right = near[:, :2, 2] + _RIDGE * _USUAL_WEIGHTS
        weights = np.linalg.solve(near[:, :2, :2] + _RIDGE * np.eye(2), right[..., None])[..., 0].clip(min=0)
        mix = np.column_stack([-weights, np.ones(len(weights))]).astype(np.float32)
        residuals = (mix[:, None] @ both)[:, 0]
        unexplained = np.vecdot(mix, np.matvec(near, mix)) + _VARIANCE_FLOOR
        variances = (unexplained + np.vecdot(residuals, residuals) / (counts + 1e-3)) / 2

        # The slopes are the CT's, so the day's noise cannot pass for information.
        model = (-mix[:, None, :2] @ self._slopes.reshape(len(self), 2, -1)).reshape(len(self), 3, -1)
        tolerance = (_OUTLIER_SD**2 * variances[:, None]).astype(np.float32)
        robust = model * (seen * tolerance / (tolerance + residuals**2))[:, None]
        explained = (1 - unexplained / (near[:, 2, 2] + _VARIANCE_FLOOR)).clip(min=0)
        scale = _INDEPENDENT_SHARE / variances[:, None]
        information = np.vecdot(robust[:, :, None], model[:, None]) * scale[..., None]
        gradient = -np.vecdot(robust, residuals[:, None]) * scale
        is_sound = np.linalg.det(jacobians)[:, None, None] > 0.3
        inverse = np.linalg.inv(np.where(is_sound, jacobians, np.eye(3)))
        return Linearisation(
            inverse.mT @ information @ inverse, np.matvec(inverse.mT, gradient), explained, counts / CELL**3
        )

    def _sampled(
        self, daily: Features, to_daily: np.ndarray, jacobians: np.ndarray, centres: np.ndarray
    ) -> np.ndarray:
        """Within a cell the mapping is taken as affine."""
        to_index = np.linalg.inv(daily.grid.affine) @ to_daily
        affines = (
            (to_index @ pose(jacobians, centres))[:, :3].transpose(1, 0, 2).astype(np.float32, order="C")
        )
        return np.concatenate(
            [
                interpolate(daily.channels[0], affines[:, first : first + _CELLS_AT_ONCE] @ self._offsets)
                for first in range(0, len(self), _CELLS_AT_ONCE)
            ]
        )

    def _pooled(self, products: np.ndarray, counts: np.ndarray) -> np.ndarray:
        sums = np.zeros((10, *self.grid.shape), np.float32)
        sums[:9, self.active], sums[9, self.active] = products.reshape(-1, 9).T, counts
        sums = smoothed(sums, self.band.pooling)[:, self.active]
        return (sums[:9] / (sums[9] + 1e-3)).T.reshape(-1, 3, 3).astype(float)
