"""Closest points on a triangle mesh."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from pancreasnav.geometry.surface import Surface

_POINTS_AT_ONCE = 4096


class Closest(NamedTuple):
    points: np.ndarray
    distances: np.ndarray
    triangles: np.ndarray
    weights: np.ndarray  # barycentric, (n, 3)


class SurfaceLocator:
    """Finds the closest point among the few triangles whose centres are nearest.

    That is exact on an evenly meshed surface, and can only overstate a distance on any other.
    """

    def __init__(self, surface: Surface) -> None:
        self.surface = surface
        self._tree = KDTree(surface.triangle_centres, balanced_tree=False, compact_nodes=False)

    def closest(self, points: np.ndarray, candidates: int = 8) -> Closest:
        batches = np.array_split(points, 1 + len(points) // _POINTS_AT_ONCE)
        parts = [self._closest(batch, min(candidates, self._tree.n)) for batch in batches]
        return Closest(*map(np.concatenate, zip(*parts, strict=True)))

    def normals(self, closest: Closest) -> np.ndarray:
        """The smoothly varying outward normal at each closest point, nearly of unit length."""
        corner_normals = self.surface.vertex_normals[self.surface.triangles[closest.triangles]]
        return np.einsum("nk,nkd->nd", closest.weights, corner_normals)

    def signed_distances(self, points: np.ndarray) -> np.ndarray:
        """Positive outside a closed surface."""
        closest = self.closest(points)
        return np.copysign(closest.distances, _dot(points - closest.points, self.normals(closest)))

    def _closest(self, points: np.ndarray, candidates: int) -> Closest:
        nearby = self._tree.query(points, candidates)[1].reshape(len(points), candidates)
        corners = self.surface.vertices[self.surface.triangles[nearby]]
        weights = _closest_weights(points[:, None], corners)
        feet = np.einsum("nck,nckd->ncd", weights, corners)
        squared = _dot(feet - points[:, None], feet - points[:, None])
        best = np.arange(len(points)), squared.argmin(axis=1)
        return Closest(feet[best], np.sqrt(squared[best]), nearby[best], weights[best])


def _closest_weights(points: np.ndarray, corners: np.ndarray) -> np.ndarray:
    """Barycentric weights of each triangle's closest point: the best of its interior and three edges."""
    first, second = corners[..., 1, :] - corners[..., 0, :], corners[..., 2, :] - corners[..., 0, :]
    offset = points - corners[..., 0, :]
    a, b, c = _dot(first, first), _dot(first, second), _dot(second, second)
    d, e = _dot(first, offset), _dot(second, offset)
    tiny = 1e-30
    determinant = a * c - b * b
    s, t = (c * d - b * e) / (determinant + tiny), (a * e - b * d) / (determinant + tiny)
    inside = (s >= 0) & (t >= 0) & (s + t <= 1) & (determinant > 1e-12 * a * c)
    along_third = np.clip((c - b + d - e) / np.maximum(a - 2 * b + c, tiny), 0, 1)
    zero = np.zeros_like(s)
    edge_s = np.stack([np.clip(d / (a + tiny), 0, 1), zero, along_third])
    edge_t = np.stack([zero, np.clip(e / (c + tiny), 0, 1), 1 - along_third])
    cost = edge_s * (a * edge_s + 2 * b * edge_t - 2 * d) + edge_t * (c * edge_t - 2 * e)
    edge = cost.argmin(axis=0)
    s, t = np.where(inside, s, edge.choose(edge_s)), np.where(inside, t, edge.choose(edge_t))
    return np.stack([1 - s - t, s, t], axis=-1)


def _dot(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.einsum("...d,...d->...", left, right)
