"""How deep in a fissure, pit or tunnel each point of a wall lies."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import dijkstra

from pancreasnav.geometry.distance import quick_tree

_BALL_MM = 10.0
_ROUGHNESS_MM = 1.0
_LINKS = 7
_NARROW = 1.0
_THIN_MM = 0.0


def depths(points: np.ndarray, normals: np.ndarray, facing_mm: float) -> np.ndarray:
    """The way along the wall from where a ball can touch it. Narrow places count as longer."""
    room = _room(points, normals, _BALL_MM)
    if _THIN_MM:
        inner = _room(points, -normals, _THIN_MM)
        room = np.where(inner < _THIN_MM, np.minimum(room, inner), room)
    keys = np.hstack([points, facing_mm * normals])
    gaps, neighbours = quick_tree(keys).query(keys, range(2, _LINKS + 2), eps=0.3)
    costs = (gaps + 1e-9) * (_BALL_MM / np.minimum(room[:, None], room[neighbours])) ** _NARROW
    wall = sparse.csr_array(
        (costs.ravel(), neighbours.ravel(), np.arange(0, costs.size + 1, _LINKS)), (len(keys),) * 2
    )
    return np.nan_to_num(dijkstra(wall, False, np.flatnonzero(room >= room.max()), min_only=True), posinf=0)


def _room(points: np.ndarray, normals: np.ndarray, largest: float) -> np.ndarray:
    tree, feet = quick_tree(points), points + _ROUGHNESS_MM * normals
    radii, unsure = np.full(len(points), largest), np.arange(len(points))
    for _ in range(3):
        gaps, nearest = tree.query(feet[unsure] + radii[unsure, None] * normals[unsure], eps=0.05)
        hit = gaps < radii[unsure] - 1e-6
        unsure, chords = unsure[hit], points[nearest[hit]] - feet[unsure[hit]]
        radii[unsure] = np.sum(chords**2, axis=1) / (2 * np.sum(chords * normals[unsure], axis=1))
    return np.maximum(radii, 0.5)
