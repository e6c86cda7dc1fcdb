"""Registering a daily CBCT or repeat CT to the planning CT, from the search to the finest level."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pancreasnav.errors import InputError
from pancreasnav.geometry import Grid, Image, Mask
from pancreasnav.geometry.rigid import transform_points
from pancreasnav.imaging.deformable import Component, deform
from pancreasnav.imaging.deformation import Deformation
from pancreasnav.imaging.preprocessing import Body, daily_body, planning_body
from pancreasnav.imaging.resampling import smoothed, stretched, values_at
from pancreasnav.imaging.rigid import Search, match_rigidly, search
from pancreasnav.imaging.similarity import (
    Band,
    Cells,
    Features,
    Linearisation,
    daily_features,
    planning_features,
)
from pancreasnav.imaging.skeleton import Skeleton, find_skeleton


class Level(NamedTuple):
    """One resolution: its band, its Gauss–Newton steps, and its prior's sizes at `_REACHES`."""

    band: Band
    steps: int
    sizes_mm: tuple[float, ...]


_REACHES = (1.0, 2.2, 5.0)  # in cells
_COARSE = Level(Band(3), 5, (2.0, 3.2, 5.2))
_MEDIUM = Level(Band(2), 5, (1.5, 2.5, 4.0))
_FINE = Level(Band(1, high_pass=2.0), 10, (0.6, 1.4, 2.5))
_SPINE = Band(1)
_FILLING = Level(Band(2, high_pass=8.0, contrast=10.0, floor_hu=-800.0), 15, (4.0, 8.0))
_STOMACH_REACH_MM = 12.0
_FILLING_FROM_TARGET_MM = (8.0, 33.0)  # over which the stomach's own step fades in
_WALL_FREEDOM = 0.25  # of the viscera's

_LENGTH_MM = 150.0  # of the CT that is used, above and below the target
_FINE_MARGIN_MM, _MAX_FINE_RADIUS_MM = 45.0, 100.0
_SPINE_LENGTH_MM = 60.0
_MIN_IN_FIELD = 0.5
# Other people's scans reach a prominence of 1.3, and explain up to 0.41 of the spine.
_MIN_PROMINENCE, _MIN_PROMINENCE_WITHOUT_BONE = 1.6, 2.0
_MIN_BONE_EXPLAINED, _MIN_BONE_LEAD, _MIN_BONE_ML = 0.45, 0.05, 15.0
_OTHER_VERTEBRA_MM = 10.0


class CellFit(NamedTuple):
    """The finest cells: their `grid`, planning `points` and `displacements` (n, 3), and the likelihood."""

    grid: Grid
    points: np.ndarray
    displacements: np.ndarray
    fit: Linearisation


@dataclass(frozen=True, eq=False)
class Registration:
    """What a daily `image` shows of the `plan`. `body` is that image as it was compared.

    `deformation` takes the plan to the day, and its pose is the match on the spine if `bone_matched`.
    `explained` maps, in the plan, the share of the day's local variance that the CT explains.
    """

    plan: "PlanningImage"
    image: Image
    body: Body
    deformation: Deformation
    bone_matched: bool
    cells: CellFit
    explained: Image

    def explained_at(self, point: np.ndarray) -> float:
        """From 0 to 1, how well the images agree round a daily point (3,)."""
        return float(values_at(self.explained, self.deformation.inverse(point)) * self.body.contains(point))


class _Pyramid(NamedTuple):
    """The CT's cells at each level, its spine's at the two finer ones, and the features to search with."""

    coarse: Cells
    medium: Cells
    fine: Cells
    medium_spine: Cells
    fine_spine: Cells
    searched: Features


class PlanningImage:
    """The planning CT round a target, prepared once for every day's registration.

    Parameters
    ----------
    ct
        The planning CT, in Hounsfield units.
    target
        RAS points (n, 3) spread over the target's surface, in millimetres.
    stomach
        Masks of the stomach, whose filling is matched in a step of its own.
    """

    def __init__(self, ct: Image, target: np.ndarray, stomach: Sequence[Mask] = ()) -> None:
        self.ct, self._target, self._stomach = ct, target, stomach
        self._centre = target.mean(axis=0)
        self._radius = float(self._distances(target).max())
        self._fine_radius = min(self._radius + _FINE_MARGIN_MM, _MAX_FINE_RADIUS_MM)

    def mobility_at(self, points: np.ndarray) -> np.ndarray:
        """From 0 at the skeleton and the body wall to 1 among the viscera, at planning points (..., 3)."""
        return values_at(self._skeleton.mobility, points)

    def register(self, image: Image) -> Registration:
        """Match a CBCT or repeat CT of the same person, in any frame of reference.

        Raises
        ------
        InputError
            If the image is blank, does not show the plan's anatomy, or misses the target.
        """
        with ThreadPoolExecutor(1) as other_core:
            preparing = other_core.submit(lambda: self._pyramid)
            body = daily_body(image)
            coarse, medium = (daily_features(body, level.band) for level in (_COARSE, _MEDIUM))
            pyramid = preparing.result()
            filling = other_core.submit(self._filling_inputs, body)
            found = search(pyramid.searched, coarse, self._skeleton, self._centre)
            _check_found(found, _MIN_PROMINENCE)
            centre = transform_points(found.viscera, self._centre)
            near = other_core.submit(daily_features, self._near(body, centre, 20.0), _FINE.band)
            bone, bone_matched = self._match_bone(found, medium, body)
            way = transform_points(np.linalg.inv(bone), centre) - self._centre
            field = np.multiply.outer(way, self.mobility_at(pyramid.coarse.points))
            field = self._deformed(_COARSE, pyramid.coarse, coarse, bone, field)[0]
            field = stretched(field, pyramid.coarse.grid, pyramid.medium.grid)
            field, fit = self._deformed(_MEDIUM, pyramid.medium, medium, bone, field)
            _check_in_field(body, Deformation(bone, pyramid.medium.grid, field)(self._target))
            filled = other_core.submit(self._filled, filling.result(), bone, field)
            start = stretched(field, pyramid.medium.grid, pyramid.fine.grid)
            refined, fine_fit = self._deformed(_FINE, pyramid.fine, near.result(), bone, start)
            filling_change = filled.result() - field
        grid = pyramid.fine.grid.window(pyramid.medium.grid.corners, 0)
        fade = np.interp(self._distances(grid.centres()) - self._fine_radius, (-4, 8), (1, 0)).astype(
            np.float32
        )
        dense = stretched(field, pyramid.medium.grid, grid) + fade * stretched(
            refined - start, pyramid.fine.grid, grid
        )
        explained = np.zeros(pyramid.medium.grid.shape, np.float32)
        explained[pyramid.medium.active] = fit.explained
        return Registration(
            self,
            image,
            body,
            Deformation(bone, grid, dense + stretched(filling_change, pyramid.medium.grid, grid)),
            bone_matched,
            CellFit(
                pyramid.fine.grid,
                pyramid.fine.points[pyramid.fine.active],
                refined[:, pyramid.fine.active].T,
                fine_fit,
            ),
            Image(explained, pyramid.medium.grid.affine),
        )

    @cached_property
    def _body(self) -> Body:
        body = planning_body(self.ct, (self._centre[2] - _LENGTH_MM, self._centre[2] + _LENGTH_MM))
        if body.contains(self._target).mean() < _MIN_IN_FIELD:
            raise InputError("The target lies outside the planning CT. Give the CT that it was drawn on.")
        return body

    @cached_property
    def _skeleton(self) -> Skeleton:
        return find_skeleton(self._body)

    @cached_property
    def _spine_box(self) -> np.ndarray:
        """The lowest and the highest corner (2, 3) of the vertebrae at the target's level."""
        spine = self._skeleton.spine
        points = spine.grid.to_patient(np.argwhere(spine.values))
        points = points[np.abs(points[:, 2] - self._centre[2]) < _SPINE_LENGTH_MM]
        points = points if len(points) else self._target
        return np.array([points.min(axis=0) - 8, points.max(axis=0) + 8])

    @cached_property
    def _pyramid(self) -> _Pyramid:
        coarse, medium = (planning_features(self._body, level.band) for level in (_COARSE, _MEDIUM))
        fine = planning_features(self._near(self._body, self._centre, 8.0), _FINE.band)

        def in_spine(points: np.ndarray) -> np.ndarray:
            is_level = np.abs(points[..., 2] - self._centre[2]) < _SPINE_LENGTH_MM
            return is_level & (values_at(self._skeleton.spine, points) > 0.3)

        return _Pyramid(
            Cells(coarse, _COARSE.band),
            Cells(medium, _MEDIUM.band),
            Cells(fine, _FINE.band, lambda points: self._distances(points) < self._fine_radius),
            Cells(medium, _MEDIUM.band, in_spine),
            Cells(planning_features(self._body.cropped(self._spine_box), _SPINE), _SPINE, in_spine),
            coarse,
        )

    def _match_bone(self, found: Search, medium: Features, body: Body) -> tuple[np.ndarray, bool]:
        """The pose from the plan to the day, and whether it is the spine's and not only the viscera's."""
        starts = [match_rigidly(self._pyramid.medium_spine, medium, each, 5) for each in found.bone]
        start = max(starts, key=lambda one: one.explained)
        middle = self._spine_box.mean(axis=0)
        places = transform_points(np.array([one.pose for one in (start, *starts)]), middle)
        other_levels = np.linalg.norm(places[1:] - places[0], axis=1) > _OTHER_VERTEBRA_MM
        rival = max(
            (one.explained for one, other in zip(starts, other_levels, strict=True) if other), default=0.0
        )
        daily = daily_features(body.cropped(self._spine_box + places[0] - middle), _SPINE)
        best = match_rigidly(self._pyramid.fine_spine, daily, start.pose, 3)
        is_clear = best.explained > _MIN_BONE_EXPLAINED and start.explained > rival + _MIN_BONE_LEAD
        if is_clear and best.seen_ml > _MIN_BONE_ML:
            return best.pose, True
        _check_found(found, _MIN_PROMINENCE_WITHOUT_BONE)
        return found.viscera, False

    def _deformed(
        self, level: Level, cells: Cells, daily: Features, bone: np.ndarray, start: np.ndarray
    ) -> tuple[np.ndarray, Linearisation]:
        freedom = _WALL_FREEDOM + (1 - _WALL_FREEDOM) * self.mobility_at(cells.points)
        return deform(cells, daily, bone, start, _prior(level, freedom), level.steps)

    @cached_property
    def _stomach_cells(self) -> tuple[Cells, np.ndarray]:
        """The cells in and round the stomach, and how freely each may move as it fills."""
        features = planning_features(self._body, _FILLING.band)
        inside = np.any([mask.contains(features.grid.centres()) for mask in self._stomach], axis=0)
        near = Image(
            np.minimum(3 * smoothed(inside, _STOMACH_REACH_MM / features.grid.spacing), 1),
            features.grid.affine,
        )
        cells = Cells(features, _FILLING.band, lambda points: values_at(near, points) > 0.05)
        away = np.interp(self._distances(cells.points) - self._radius, _FILLING_FROM_TARGET_MM, (0, 1))
        return cells, values_at(near, cells.points) * away

    def _filling_inputs(self, body: Body) -> Features | None:
        return daily_features(body, _FILLING.band) if self._stomach and len(self._stomach_cells[0]) else None

    def _filled(self, daily: Features | None, bone: np.ndarray, field: np.ndarray) -> np.ndarray:
        """The stomach's wall often shows only against its gas, which every other step leaves out."""
        if daily is None:
            return field
        cells, freedom = self._stomach_cells
        return deform(cells, daily, bone, field, _prior(_FILLING, freedom), _FILLING.steps)[0]

    def _near(self, body: Body, centre: np.ndarray, margin_mm: float) -> Body:
        """The box that holds the finest cells."""
        reach = np.full(3, self._fine_radius + margin_mm)
        return body.cropped(centre + np.array([-reach, reach]))

    def _distances(self, points: np.ndarray) -> np.ndarray:
        return np.linalg.norm(points - self._centre, axis=-1)


def _prior(level: Level, freedom: np.ndarray) -> list[Component]:
    return [Component(size * freedom, reach) for size, reach in zip(level.sizes_mm, _REACHES, strict=False)]


def _check_found(found: Search, least: float) -> None:
    if found.prominence < least:
        raise InputError(
            "The daily image does not show the planning CT's anatomy round the target. It may be another "
            "person's, of another part of the body, mirrored, or too poor to use. Check that it is the "
            "right one."
        )


def _check_in_field(body: Body, target: np.ndarray) -> None:
    if body.contains(target).mean() < _MIN_IN_FIELD:
        raise InputError("The daily image's field misses the target. Take one that is centred on it.")
