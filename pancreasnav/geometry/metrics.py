"""How closely two surfaces agree."""

from dataclasses import dataclass

import numpy as np

from pancreasnav.geometry.distance import SurfaceLocator
from pancreasnav.geometry.meshing import surface_to_mask
from pancreasnav.geometry.surface import Surface
from pancreasnav.geometry.voxels import Grid

_DICE_VOXELS = 2e6


@dataclass(frozen=True)
class SurfaceDistances:
    """Measured both ways and weighted by area, without cut faces.

    `md_mm` is the mean of the two directed means; `hd95_mm` and `hd_mm` are the larger directed value.
    """

    md_mm: float
    hd95_mm: float
    hd_mm: float


def surface_distances(first: Surface, second: Surface) -> SurfaceDistances:
    there, back = _directed(first, second), _directed(second, first)
    return SurfaceDistances((there[0] + back[0]) / 2, max(there[1], back[1]), max(there[2], back[2]))


def dice(first: Surface, second: Surface) -> float:
    """Volume overlap of two closed surfaces, from 0 to 1."""
    largest_box = max(np.ptp(surface.vertices, axis=0).prod() for surface in (first, second))
    lattice = Grid.around(first.vertices, (largest_box / _DICE_VOXELS) ** (1 / 3))
    one, other = surface_to_mask(first, lattice), surface_to_mask(second, lattice)
    shared = np.count_nonzero(one.voxels & other.on(one.grid).voxels)
    return 2 * shared / (one.count + other.count)


def _directed(source: Surface, target: Surface) -> tuple[float, float, float]:
    # Vertices alone would flatter a mesh that was projected onto the other; centres carry the area.
    source = source.without_cut()
    closest = SurfaceLocator(target).closest(np.vstack([source.triangle_centres, source.vertices]))
    weights = np.concatenate([0.75 * source.triangle_areas, 0.25 * source.vertex_areas])
    seen = ~target.cut[target.triangles[closest.triangles]].any(axis=1)
    if not seen.any():
        return np.inf, np.inf, np.inf
    distances, weights = closest.distances[seen], weights[seen]
    p95 = np.quantile(distances, 0.95, weights=weights, method="inverted_cdf")
    return float(np.average(distances, weights=weights)), float(p95), float(distances.max())
