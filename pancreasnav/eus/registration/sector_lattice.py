"""A coarse, even mesh of an ultrasound sector."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.spatial import Delaunay

from pancreasnav.geometry import Surface

_RINGS = 11
_INSET = 0.2  # of a step: near enough to the sector's edge to catch a sliver of a structure


class Lattice(NamedTuple):
    """Points (n, 2) about `step_mm` apart with their areas, and the edges between them with their middles."""

    points: np.ndarray
    areas: np.ndarray
    edges: np.ndarray
    middles: np.ndarray
    step_mm: float

    @property
    def crossing_mm(self) -> float:
        """The length of a curve for each edge that it crosses."""
        return self.step_mm / 2.2


@lru_cache(maxsize=8)
def sector_lattice(degrees: float, depth_mm: float) -> Lattice:
    rings = []
    for radius in np.linspace(_INSET, _RINGS - _INSET, _RINGS + 1):
        arc = np.radians(degrees) * radius
        angles = np.linspace(-0.5, 0.5, round(arc) + 1) * max(arc - 2 * _INSET, 0) / radius
        rings.append(radius * np.column_stack([np.sin(angles), np.cos(angles)]))
    step_mm = depth_mm / _RINGS
    points = (np.vstack(rings) * step_mm).astype(np.float32)
    mesh = Surface(np.pad(points, ((0, 0), (0, 1))), Delaunay(points).simplices)
    edges = mesh.edges[np.linalg.norm(np.subtract(*points[mesh.edges.T]), axis=1) < 1.7 * step_mm]
    return Lattice(points, mesh.vertex_areas.astype(np.float32), edges, points[edges].mean(axis=1), step_mm)
