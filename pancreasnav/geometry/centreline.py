"""The branching medial axis of a vessel or duct.

The deepest routes through the voxels give the tree (as in TEASAR); each point is then moved to
the centre of its cross-section, so the result does not depend on a width being odd or even.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy import ndimage, sparse
from scipy.sparse.csgraph import connected_components, dijkstra
from scipy.spatial import KDTree

from pancreasnav.geometry.meshing import occupancy
from pancreasnav.geometry.rigid import perpendiculars, unit
from pancreasnav.geometry.voxels import Image, Mask

_MOST_ROUTE_VOXELS = 40_000
_STEP_MM = 1.0
_RAYS, _RAY_SAMPLES = 24, 16


@dataclass(frozen=True, eq=False)
class MedialAxis:
    """Points about a millimetre apart, in order along each branch, with the tube's direction and radius.

    `edges` joins neighbouring points, and each side branch to the one that it leaves.
    """

    points: np.ndarray
    tangents: np.ndarray
    radii: np.ndarray
    branches: np.ndarray
    edges: np.ndarray


def medial_axis(mask: Mask) -> MedialAxis:
    spacing = mask.grid.spacing
    bin_mm = (mask.volume / _MOST_ROUTE_VOXELS) ** (1 / 3)
    coarse = occupancy(mask, np.maximum(1, np.rint(bin_mm / spacing)).astype(int))
    inside = coarse.values >= 0.25
    centres = coarse.grid.to_patient(np.argwhere(inside))
    voxel_mm = float(coarse.grid.spacing.max())
    depth = ndimage.distance_transform_edt(inside, coarse.grid.spacing)[inside]
    graph = _voxel_graph(inside, centres)
    filled = occupancy(mask, np.ones(3, int))

    points, tangents, radii, branches, edges = [], [], [], [], []
    count = 0
    for route, is_side_branch in _routes(graph, centres, depth, voxel_mm):
        line, width = _resample(centres[route], depth[route])
        line, tangent, radius = _centre(filled, line, width, free_start=not is_side_branch)
        own = count + np.arange(len(line))
        edges.append(np.column_stack([own[:-1], own[1:]]))
        if is_side_branch:
            nearest = np.linalg.norm(np.vstack(points) - line[0], axis=1).argmin()
            edges.append(np.array([[nearest, count]]))
        branches.append(np.full(len(line), len(points)))
        points.append(line)
        tangents.append(tangent)
        radii.append(radius)
        count += len(line)
    return MedialAxis(*map(np.concatenate, (points, tangents, radii, branches, edges)))


def _voxel_graph(inside: np.ndarray, centres: np.ndarray) -> sparse.csr_array:
    """Touching voxels, joined by their distance. `inside` has an empty rim."""
    flat = np.flatnonzero(inside)
    node = np.full(inside.size, -1, np.int32)
    node[flat] = np.arange(len(flat))
    strides = np.array([inside.shape[1] * inside.shape[2], inside.shape[2], 1])
    steps = np.array(list(product((-1, 0, 1), repeat=3))[14:]) @ strides
    neighbours = node[flat[:, None] + steps]
    start, which = np.nonzero(neighbours >= 0)
    end = neighbours[start, which]
    lengths = np.linalg.norm(centres[start] - centres[end], axis=1)
    return sparse.csr_array((lengths, (start, end)), shape=(len(flat), len(flat)))


def _routes(
    graph: sparse.csr_array, centres: np.ndarray, depth: np.ndarray, voxel_mm: float
) -> list[tuple[np.ndarray, bool]]:
    """Each piece's trunk and then its side branches, as voxels from the root outwards."""
    _, piece = connected_components(graph, directed=False)
    seeds = np.unique(piece, return_index=True)[1]
    roots = _farthest(dijkstra(graph, directed=False, indices=seeds, min_only=True), piece)
    reach = dijkstra(graph, directed=False, indices=roots, min_only=True)
    links = graph.tocoo()
    costs = links.data / (depth[links.row] * depth[links.col]) ** 2
    deep = sparse.csr_array((costs, (links.row, links.col)), shape=graph.shape)
    parent = dijkstra(deep, directed=False, indices=roots, min_only=True, return_predecessors=True)[1]

    tree = KDTree(centres)
    traced, pending = np.zeros(len(depth), bool), reach.copy()
    routes = []
    while pending.max() >= 0:
        route = [int(pending.argmax())]
        while not traced[route[-1]] and parent[route[-1]] >= 0:
            route.append(parent[route[-1]])
        path = np.array(route[::-1])
        for covered in tree.query_ball_point(centres[path], 1.5 * depth[path] + 1.5 * voxel_mm):
            pending[covered] = -1
        is_side_branch = bool(traced[path[0]])
        protrusion = np.linalg.norm(centres[path[-1]] - centres[path[0]])
        if is_side_branch and protrusion < 2.2 * depth[path[0]] + 2 * voxel_mm:
            continue  # a bump on the wall, or the far side of a flattened vein
        path = _without_tip(path, centres, depth)
        if not is_side_branch:
            path = _without_tip(path[::-1], centres, depth)[::-1]
        traced[path] = True
        routes.append((path, is_side_branch))
    return routes


def _farthest(distances: np.ndarray, piece: np.ndarray) -> np.ndarray:
    order = np.argsort(-distances, kind="stable")
    return order[np.unique(piece[order], return_index=True)[1]]


def _without_tip(path: np.ndarray, centres: np.ndarray, depth: np.ndarray) -> np.ndarray:
    """The route without its last stretch, which leaves the axis for the farthest corner."""
    from_tip = np.linalg.norm(centres[path] - centres[path[-1]], axis=1)
    holds_tip = np.flatnonzero(from_tip <= 2.0 * depth[path])
    return path[: max(holds_tip[0] + 1, min(2, len(path)))]


def _resample(line: np.ndarray, width: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    along = np.concatenate([[0], np.linalg.norm(np.diff(line, axis=0), axis=1).cumsum()])
    even = np.linspace(0, along[-1], max(2, round(along[-1] / _STEP_MM) + 1))
    return np.column_stack([np.interp(even, along, axis) for axis in line.T]), np.interp(even, along, width)


def _smooth(line: np.ndarray, sigma: float) -> np.ndarray:
    """Gaussian smoothing that leaves a straight line as it is, ends included."""
    rim = int(4 * sigma) + 1
    extended = np.pad(line, ((rim, rim), (0, 0)), mode="reflect", reflect_type="odd")
    return ndimage.gaussian_filter1d(extended, sigma, axis=0)[rim:-rim]


def _centre(
    filled: Image, line: np.ndarray, depth: np.ndarray, free_start: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    voxel_mm = float(filled.grid.spacing.max())
    sigma = max(1.5, 0.4 * float(np.median(depth)), 0.6 * voxel_mm) / _STEP_MM
    depth = ndimage.gaussian_filter1d(depth, sigma)
    line = _smooth(line, sigma)
    for _ in range(3):
        shift, radius = _cross_sections(filled, line, _tangents(line, sigma), 1.6 * depth + voxel_mm)
        line = _smooth(line + shift, sigma / 2)
    tangents = _tangents(line, sigma)
    after = _run_out(filled, line[-1], tangents[-1], radius[-1])
    before = _run_out(filled, line[0], -tangents[0], radius[0])[::-1] if free_start else line[:0]
    ends = (len(before), len(after))
    return (
        np.vstack([before, line, after]),
        np.pad(tangents, (ends, (0, 0)), mode="edge"),
        np.pad(radius, ends, mode="edge"),
    )


def _tangents(line: np.ndarray, sigma: float) -> np.ndarray:
    tangents = unit(np.gradient(_smooth(line, 2 * sigma), axis=0))
    return np.where(tangents.any(axis=1, keepdims=True), tangents, (0.0, 0.0, 1.0))


def _cross_sections(
    filled: Image, line: np.ndarray, tangents: np.ndarray, reach: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The way to the centroid of the lumen seen from each point, and the radius of a disc of its area."""
    angles = np.linspace(0, 2 * np.pi, _RAYS, endpoint=False)[:, None]
    across, up = perpendiculars(tangents)
    rays = np.cos(angles) * across[:, None] + np.sin(angles) * up[:, None]
    distances = reach[:, None] * (np.arange(_RAY_SAMPLES) + 0.5) / _RAY_SAMPLES
    share = _sample(filled, line[:, None, None] + rays[:, :, None] * distances[:, None, :, None])
    past_wall = np.arange(_RAY_SAMPLES) > share.argmax(axis=2)[..., None]
    share *= np.logical_and.accumulate((share > 0) | ~past_wall, axis=2)
    areas = share * (distances * reach[:, None])[:, None] * (2 * np.pi / _RAYS / _RAY_SAMPLES)
    area = np.maximum(areas.sum(axis=(1, 2)), 1e-6)
    return np.einsum("nrs,ns,nrd->nd", areas, distances, rays) / area[:, None], np.sqrt(area / np.pi)


def _run_out(filled: Image, end: np.ndarray, direction: np.ndarray, radius: float) -> np.ndarray:
    """Straight on from a line's end while the tube keeps most of its width."""
    ahead = end + direction * np.arange(_STEP_MM, 3 * radius + filled.grid.spacing.max(), _STEP_MM)[:, None]
    across, up = perpendiculars(direction)
    ring = 0.6 * radius * np.array([across, -across, up, -up])
    wide = _sample(filled, ahead[:, None] + ring).min(axis=1, initial=1) >= 0.5
    return ahead[np.logical_and.accumulate(wide)]


def _sample(image: Image, points: np.ndarray) -> np.ndarray:
    return ndimage.map_coordinates(image.values, np.moveaxis(image.grid.to_index(points), -1, 0), order=1)
