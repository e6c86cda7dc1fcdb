"""Finding the patient anywhere in the daily image's frame, and the rigid match on the spine."""

from typing import NamedTuple

import numpy as np
from scipy import fft, ndimage

from pancreasnav.geometry.rigid import rigid_modes, turn_about
from pancreasnav.imaging.resampling import local_mean, values_at
from pancreasnav.imaging.similarity import Cells, Features
from pancreasnav.imaging.skeleton import Skeleton

_NEAR_TARGET_MM = 50.0
_FROM_BONE_MM = np.array([18.0, 24.0, 42.0])  # the furthest that the viscera are sought from the spine
_OTHER_PEAK_MM = 24.0
_BONE_CANDIDATES = 3
_TURN_STIFFNESS_MM = 20.0
OVERRELAXATION = 1.3
"""Lengthens each Gauss–Newton step, since robust weights and the CT's sharper edges shorten it."""


class Search(NamedTuple):
    """Shifts in millimetres from the plan to the day: the `viscera`'s (3,), and the likely `bone`'s (k, 3).

    `prominence` is the height of the viscera's correlation peak over that of the best other place.
    """

    viscera: np.ndarray
    bone: np.ndarray
    prominence: float


class RigidMatch(NamedTuple):
    """A `pose` (4, 4) from the plan to the day, the variance `explained`, and the volume compared."""

    pose: np.ndarray
    explained: float
    seen_ml: float


def search(planning: Features, daily: Features, skeleton: Skeleton, target: np.ndarray) -> Search:
    """Correlate the viscera and the skeleton at every shift, by FFT, and take the best pair of peaks.

    The spine repeats itself, and a breath is half a vertebra deep, so several of its peaks are kept.
    """
    step, size = planning.grid.spacing[0], np.array(planning.grid.shape)
    shape = [fft.next_fast_len(int(both), real=True) for both in size + daily.grid.shape]
    spectra = [fft.rfftn(each, shape) for each in (np.nan_to_num(daily.channels[0]), np.float32(daily.valid))]

    def scores(channel_weights: tuple[float, float], region: np.ndarray) -> np.ndarray:
        mixed = np.tensordot(np.array(channel_weights, np.float32), planning.channels, axes=1)
        template = (region * mixed / np.sqrt(local_mean(mixed**2, planning.valid, 3.0) + 0.1)).astype(
            np.float32
        )
        product, energy = (
            fft.irfftn(spectrum * fft.rfftn(each, shape).conj(), shape)
            for spectrum, each in zip(spectra, (template, template**2), strict=True)
        )
        return product / np.sqrt(energy.clip(min=0) + 0.03 * energy.max() + 1e-6)

    def around(index: np.ndarray, reach: np.ndarray) -> tuple[np.ndarray, ...]:
        return np.ix_(
            *((at + np.arange(-r, r + 1)) % n for at, r, n in zip(index, reach, shape, strict=True))
        )

    def shift(index: np.ndarray) -> np.ndarray:
        return (daily.grid.affine - planning.grid.affine)[:3, 3] + step * ((index + size) % shape - size)

    points = planning.grid.centres()
    mobility = values_at(skeleton.mobility, points)
    near = np.exp(-0.5 * ((points - target) ** 2).sum(axis=-1) / _NEAR_TARGET_MM**2)
    viscera = scores((1.0, 0.2), mobility * (0.25 + near))
    bone = scores((1.0, 1.0), 0.4 * (1 - mobility) + values_at(skeleton.spine, points))
    reach = np.rint(_FROM_BONE_MM / step).astype(int)
    joint = viscera + ndimage.maximum_filter(bone, 2 * reach - 1, mode="wrap")
    best = np.array(np.unravel_index(joint.argmax(), shape))
    window = bone[around(best, reach)]
    peaks = np.argwhere(window == ndimage.maximum_filter(window, 3))
    peaks = peaks[np.argsort(-window[tuple(peaks.T)])[:_BONE_CANDIDATES]]
    height = viscera[tuple(best)]
    viscera[around(best, np.full(3, round(_OTHER_PEAK_MM / step) - 1))] = 0
    return Search(shift(best), shift(best + peaks - reach), float(height / max(viscera.max(), 1e-6)))


def match_rigidly(cells: Cells, daily: Features, to_daily: np.ndarray, steps: int) -> RigidMatch:
    """Gauss–Newton steps on the pose `to_daily` (4, 4)."""
    if not len(cells):
        return RigidMatch(to_daily, 0.0, 0.0)
    points, still = cells.points[cells.active], np.zeros((3, *cells.grid.shape), np.float32)
    pivot = points.mean(axis=0)
    modes, damping = rigid_modes(points, pivot), np.diag([0.01] * 3 + [_TURN_STIFFNESS_MM**2] * 3)
    for _ in range(steps):
        fit = cells.linearised(daily, to_daily, still)
        curvature = (modes.mT @ fit.information @ modes).sum(axis=0) + damping
        motion = OVERRELAXATION * np.linalg.solve(curvature, np.einsum("ndk,nd->k", modes, fit.gradient))
        to_daily = to_daily @ turn_about(pivot, motion[3:], motion[:3])
    explained = float(np.average(fit.explained, weights=fit.seen + 1e-9))
    return RigidMatch(to_daily, explained, float(fit.seen.sum()) * cells.grid.voxel_mm3 / 1000)
