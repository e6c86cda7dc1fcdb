"""Matching the stomach's filling. Its wall often shows only against its gas, which other steps leave out."""

from collections.abc import Sequence

import numpy as np

from pancreasnav.geometry import Image, Mask
from pancreasnav.imaging.deformable import Level, deform
from pancreasnav.imaging.deformation import Deformation
from pancreasnav.imaging.preprocessing import Body
from pancreasnav.imaging.resampling import smoothed, stretched, values_at
from pancreasnav.imaging.similarity import Band, Cells, daily_features, planning_features

_LEVEL = Level(Band(2, high_pass=8.0, contrast=10.0, floor_hu=-800.0), 15, (4.0, 8.0))
_REACH_MM, _MARGIN_MM = 12.0, 45.0
_FROM_TARGET_MM = (8.0, 33.0)  # over which the step fades in, so that gas never moves the target


class Stomach:
    """The cells in and round the planning stomach, given as `masks`, beside a target of this `radius`."""

    def __init__(self, body: Body, masks: Sequence[Mask], target: np.ndarray, radius: float) -> None:
        corners = np.vstack([mask.grid.corners for mask in masks])
        box = np.array([corners.min(axis=0) - _MARGIN_MM, corners.max(axis=0) + _MARGIN_MM])
        (features,) = planning_features(body.cropped(box), _LEVEL.band)
        grid, cells = features.grid, Cells(features, _LEVEL.band)
        inside = np.any([mask.on(grid).voxels for mask in masks], axis=0)
        near = Image(np.minimum(3 * smoothed(inside, _REACH_MM / grid.spacing), 1), grid.affine)
        nearness = values_at(near, cells.points)
        away = np.interp(np.linalg.norm(cells.points - target, axis=-1) - radius, _FROM_TARGET_MM, (0, 1))
        self._cells, self._freedom = cells.only(nearness > 0.05), nearness * away

    def change(self, daily: Body, deformation: Deformation) -> Deformation:
        """The displacements to add to a deformation, on a grid of their own, for the stomach to match."""
        grid = self._cells.grid
        start = stretched(deformation.displacements, deformation.grid, grid)
        corners = deformation(grid.corners)
        (features,) = daily_features(
            daily.cropped(np.array([corners.min(axis=0), corners.max(axis=0)])), _LEVEL.band
        )
        change = deform(_LEVEL, self._cells, features, deformation.pose, start, self._freedom)[0] - start
        padded = grid.block((-1, -1, -1), np.add(grid.shape, 2))  # nothing changes beyond the box
        return Deformation(deformation.pose, padded, np.pad(change, [(0, 0), *[(1, 1)] * 3]))
