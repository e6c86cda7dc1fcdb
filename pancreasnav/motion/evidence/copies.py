"""Telling contours drawn on the day from planning contours that were only carried over.

Two drawings of one organ never agree to a fraction of a voxel, so such agreement marks a copy. Whether
a copy is evidence depends on the image under it: the planning image, shifted or not, or another one.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from pancreasnav.anatomy import Anatomy, Structure
from pancreasnav.errors import InputError
from pancreasnav.geometry import Mask
from pancreasnav.geometry.rigid import transform_points
from pancreasnav.motion.evidence.alignment import refine
from pancreasnav.motion.evidence.pairing import Pair
from pancreasnav.motion.evidence.screening import Screened
from pancreasnav.motion.evidence.tissue import tissue_of
from pancreasnav.motion.evidence.walls import Wall, mean_by, thinned

_SAME_POINTS = 0.97
_LEAST_MOBILITY = 0.3  # a copied bone or aorta is as right as the match that carried it over
_LEAST_MOVE_MM = 2.0


class Copies(NamedTuple):
    """`rejected` are no evidence. `suspect` moved as one rigid body: a couch shift, or a carrying over."""

    rejected: list[str]
    suspect: list[str]


def find_copies(
    planning: Anatomy,
    daily: Anatomy,
    pairs: Sequence[Pair],
    walls: Mapping[str, Wall],
    screened: Screened,
    registration: np.ndarray | None,
) -> Copies:
    """Refuses when nothing that breathes was drawn anew on another image."""
    mobile = [pair for pair in pairs if tissue_of(pair.name).mobility >= _LEAST_MOBILITY] or list(pairs)
    rejected: list[str] = []
    for match in [np.eye(4)] if registration is None else [np.eye(4), registration]:
        same_image = _same_image(planning, daily, match)
        unmoved = [
            pair.name
            for pair in mobile
            if is_exact_copy(pair, match)
            or (not same_image and _was_resampled(pair, match) and _agrees(pair, walls[pair.name], match))
        ]
        if same_image and len(unmoved) == len(mobile):
            return Copies([], [])
        rejected += [name for name in unmoved if name not in rejected]
    rigid = _rigid_group([pair for pair in mobile if pair.name not in rejected], walls, screened)
    if _differ(planning.image_id, daily.image_id):
        rejected, rigid = rejected + rigid, []
    if len(rejected) == len(mobile):
        raise InputError(
            f"The daily contours ({', '.join(rejected)}) are unedited copies of the planning ones on a "
            "different image, so they show nothing of the day. Draw or correct them on the daily image."
        )
    return Copies(rejected, rigid)


def is_exact_copy(pair: Pair, match: np.ndarray) -> bool:
    """Whether the drawn outline is the planned one, or a part of it, point for point."""
    drawn = transform_points(match, thinned(pair.outline, 300))
    planned = np.vstack([structure.outline for structure in pair.planned])
    if len(pair.planned) == 1 and not isinstance(pair.drawn[0].source, Mask):
        planned = pair.planned[0].surface.vertices
    gaps = KDTree(drawn).query(planned, distance_upper_bound=0.02)[0]
    return bool(np.isfinite(gaps).sum() >= _SAME_POINTS * len(drawn))


def roughness(pair: Pair, wall: Wall, match: np.ndarray) -> float:
    """The RMS height of the outline above the wall, in local means, against what voxels alone cause."""
    points = transform_points(match, thinned(pair.outline, 4000))
    contact = wall.touch(points)
    normals, parts = wall.normals[contact.index], (*pair.planned, *pair.drawn)
    steps = np.max([np.abs(normals @ _voxel_edges(part)).max(axis=1) for part in parts], axis=0)
    cells = KDTree(thinned(points, len(points) // 25 + 1)).query(points)[1]
    weights = ~wall.cut[contact.index] / (0.3 + steps) ** 2
    if not weights.any():
        return np.inf
    means = mean_by(cells, np.column_stack([contact.height, steps]), cells.max() + 1, weights)
    excess = (means[:, 0] / (0.1 + 0.1 * means[:, 1])) ** 2
    return float(np.sqrt(np.average(excess, weights=np.bincount(cells, weights))))


def _agrees(pair: Pair, wall: Wall, match: np.ndarray) -> bool:
    return roughness(pair, wall, match) < 1.0


def _rigid_group(pairs: Sequence[Pair], walls: Mapping[str, Wall], screened: Screened) -> list[str]:
    """The most structures that one rigid move lays exactly on their planned selves."""
    fits = screened.fits
    rigid = [pair for pair in pairs if fits[pair.name].misfit_mm < 1.2]
    rigid = [pair for pair in rigid if _agrees(pair, walls[pair.name], fits[pair.name].pose)]
    least = 1 if len(pairs) == 1 else 2
    while len(rigid) >= least:
        points = {pair.name: thinned(pair.outline, 1000) for pair in rigid}
        match = refine(walls, points, fits[rigid[0].name].pose[None], (2.0, 1.0, 1.0))[0]
        scores = [roughness(pair, walls[pair.name], match) for pair in rigid]
        if max(scores) < 1.0:
            centre = rigid[0].outline.mean(axis=0)
            moved = np.linalg.norm(transform_points(match, centre) - centre) > _LEAST_MOVE_MM
            return [pair.name for pair in rigid] if moved else []
        del rigid[int(np.argmax(scores))]
    return []


def _same_image(planning: Anatomy, daily: Anatomy, match: np.ndarray) -> bool:
    if planning.image_id and daily.image_id:
        return planning.image_id == daily.image_id
    if _differ(planning.frame_of_reference, daily.frame_of_reference):
        return False
    if planning.grid is None or daily.grid is None:
        return planning.grid is daily.grid
    # Corners, unlike affines, do not depend on the order in which the voxels are stored.
    gaps = KDTree(planning.grid.corners).query(daily.grid.transformed(match).corners)[0]
    return bool(gaps.max() < 0.05) and sorted(planning.grid.shape) == sorted(daily.grid.shape)


def _was_resampled(pair: Pair, match: np.ndarray) -> bool:
    """A copy on the planning lattice would be exact, so there a near match is a small true motion."""
    planned, drawn = pair.planned[0].source, pair.drawn[0].source
    if isinstance(planned, Mask) and isinstance(drawn, Mask) and len(pair.planned) == len(pair.drawn):
        return planned.grid.offset_of(drawn.grid.transformed(match)) is None
    return True


def _voxel_edges(structure: Structure) -> np.ndarray:
    return structure.source.affine[:3, :3] if isinstance(structure.source, Mask) else np.zeros((3, 3))


def _differ(first: str | None, second: str | None) -> bool:
    return bool(first and second and first != second)
