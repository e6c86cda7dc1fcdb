"""The surface to be fitted, as oriented points, and the pairs that tie a mesh to it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from pancreasnav.geometry.distance import SurfaceLocator, quick_tree, split_long_triangles
from pancreasnav.geometry.rigid import unit
from pancreasnav.geometry.surface import Surface

_FEWEST_POINTS = 8000
_FLAT_CURVATURE = 0.05  # per millimetre; anything flatter is sampled as if it were curved this much
_SHARPEST_CURVATURE = 0.8


@dataclass(frozen=True, eq=False)
class Pairs:
    """Row i of `weights` gives a point of the mesh that should move by `gaps[i]`, along `normals[i]`."""

    weights: sparse.csr_array
    gaps: np.ndarray
    normals: np.ndarray
    seen: np.ndarray
    triangles: np.ndarray | None = None

    @cached_property
    def misfits(self) -> np.ndarray:
        return np.einsum("nd,nd->n", self.gaps, self.normals)


class Target:
    """One point a triangle, with its normal and area, and whether it lies on a cut."""

    def __init__(self, surface: Surface) -> None:
        self.surface = surface
        spacing = np.sqrt(surface.area / min(_FEWEST_POINTS, 8 * len(surface.triangles) + 2000))
        even, self.parents = split_long_triangles(surface, max(3.0 * spacing, 0.0))
        self.points, self.areas = even.triangle_centres, even.triangle_areas
        self.normals = surface.triangle_normals[self.parents]
        self.cut = surface.cut[surface.triangles].any(axis=1)[self.parents]
        self.tree = quick_tree(self.points)

    def sample(self, count: int, by_curvature: bool = False) -> np.ndarray:
        """Up to this many of the points, spread evenly or crowded where the surface bends."""
        order = self.tree.indices  # near in this order is near in space
        mass = np.cumsum((self.areas * self._curvatures if by_curvature else self.areas)[order])
        return order[np.searchsorted(mass, (np.arange(count) + 0.5) * mass[-1] / count)]

    def beyond_cut(self, points: np.ndarray) -> np.ndarray:
        return self.cut[self.tree.query(points)[1]] if self.cut.any() else np.zeros(len(points), bool)

    @cached_property
    def _curvatures(self) -> np.ndarray:
        surface = self.surface
        mean = sum(surface.vertex_normals.take(corner, axis=0) for corner in surface.triangles.T) / 3
        spread = np.maximum(1 - np.einsum("nd,nd->n", mean, mean), 0)
        squared = 2.6 * spread / np.maximum(surface.triangle_areas, 0.3 * surface.triangle_areas.mean())
        return np.sqrt(np.minimum(squared, _SHARPEST_CURVATURE**2) + _FLAT_CURVATURE**2)[self.parents]


class Pairing:
    """Pairs a mesh with chosen points of the target, both ways.

    Nearness counts normals too, `facing_mm` for a turn of 60°, so a wall never pairs with the one opposite.
    """

    def __init__(self, target: Target, chosen: np.ndarray, facing_mm: float) -> None:
        self.points, self.normals, self.cut = (
            target.points[chosen],
            target.normals[chosen],
            target.cut[chosen],
        )
        self.facing_mm = facing_mm
        self._keys = np.hstack([self.points, facing_mm * self.normals])
        self._tree = quick_tree(self._keys)

    def from_vertices(self, mesh: Surface) -> Pairs:
        keys = np.hstack([mesh.vertices, self.facing_mm * mesh.vertex_normals])
        nearest = self._tree.query(keys, eps=0.5)[1]
        gaps, normals = self.points[nearest] - mesh.vertices, self.normals[nearest]
        return Pairs(sparse.eye_array(len(gaps), format="csr"), gaps, normals, ~self.cut[nearest])

    def to_triangles(self, mesh: Surface, candidates: int = 1) -> Pairs:
        keys = np.hstack([mesh.triangle_centres, self.facing_mm * mesh.triangle_normals])
        nearby = quick_tree(keys).query(self._keys, range(1, candidates + 1), eps=0.5)[1]
        locator = SurfaceLocator(mesh)
        closest = locator.on_triangles(self.points, locator.best_of(self.points, nearby))
        weights = corner_weights(mesh, closest.triangles, closest.weights)
        gaps = self.points - closest.points
        # Far from the mesh, the way to the point matters more than the plane that it lies in.
        along = np.einsum("nd,nd->n", gaps, self.normals)[:, None]
        normals = unit(self.normals * self.facing_mm + np.copysign(1, along) * gaps)
        return Pairs(weights, gaps, normals, ~self.cut, closest.triangles)


def corner_weights(mesh: Surface, triangles: np.ndarray, barycentric: np.ndarray) -> sparse.csr_array:
    """The matrix that takes the mesh's vertices to these points on it."""
    layout = (barycentric.ravel(), mesh.triangles[triangles].ravel(), np.arange(0, barycentric.size + 1, 3))
    return sparse.csr_array(layout, shape=(len(triangles), len(mesh.vertices)))
