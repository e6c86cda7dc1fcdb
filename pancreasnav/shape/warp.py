"""The most probable smooth motion of space that lays a mesh on the target.

A contour shows motion only along its normals. The rest comes from a Gaussian process prior, so the
mesh slides along the surface only as far as the organ's shape demands.
"""

import numpy as np
from scipy import linalg
from scipy.spatial.distance import cdist

from pancreasnav.geometry.distance import quick_tree
from pancreasnav.geometry.rigid import unit
from pancreasnav.geometry.surface import Surface
from pancreasnav.shape.target import Target

P = dict(
    samples=700,
    modes=36,
    rot=0.08,
    strain=0.04,
    waves=((70.0, 2.5), (30.0, 0.8)),
    patch=60.0,
    floor=0.25,
    its=12,
    grow=2.0,
    along=8.0,
    face=4.0,
)


def warp(mesh: Surface, target: Target, along=None) -> tuple[Surface, float]:
    """The moved mesh, and the root mean square misfit that is left."""
    count = P["samples"]
    order = quick_tree(mesh.vertices).indices
    areas = np.cumsum((mesh.vertex_areas * ~mesh.cut)[order])
    own = order[np.searchsorted(areas, (np.arange(count) + 0.5) * areas[-1] / count)]
    theirs = target.sample(count)
    basis, precision = _prior(mesh.vertices, mesh.vertices[own[:: count // 100]])
    size = basis.shape[1]
    coefficients = np.zeros((3, size))
    moved, misfit = mesh, 5.0
    independent = min(1.0, mesh.area / P["patch"] / (2 * count))
    for iteration in range(P["its"]):
        points, normals = moved.vertices, moved.vertex_normals
        if misfit > 1.0:
            keys = [
                np.hstack([p, P["face"] * misfit * n])
                for p, n in ((points[own], normals[own]), (target.points[theirs], target.normals[theirs]))
            ]
            if along is not None:
                keys = [
                    np.column_stack([k, 10 * P["along"] * misfit * a])
                    for k, a in zip(keys, (along[0][own], along[1][theirs]))
                ]
            there, back = (
                theirs[quick_tree(keys[1]).query(keys[0])[1]],
                own[quick_tree(keys[0]).query(keys[1])[1]],
            )
        else:
            there, back = (
                target.tree.query(points[own])[1],
                quick_tree(points).query(target.points[theirs])[1],
            )
        vertex, point = np.concatenate([own, back]), np.concatenate([there, theirs])
        gaps = target.points[point] - points[vertex]
        direction = unit(normals[vertex] + target.normals[point])
        misfits = np.einsum("nd,nd->n", gaps, direction)
        seen = ~(mesh.cut[vertex] | target.cut[point])
        misfit = float(np.sqrt(np.mean(misfits[seen] ** 2)))
        noise = misfit**2 + P["floor"] ** 2
        weights = seen * independent / (noise + misfits**2 / 9)
        rows = basis[vertex]
        jacobian = (direction[:, :, None] * rows[:, None]).reshape(len(rows), -1) * np.sqrt(weights)[:, None]
        pull = weights * 0.1 * np.clip(misfit - 1.0, 0, 1)
        prior = precision / (
            1 + (misfit * P["grow"]) ** 2 * np.clip(misfit - 1.0, 0, 1) * min(1, iteration / 6) ** 2
        )
        hessian = jacobian.T @ jacobian + np.kron(np.eye(3), rows.T @ (pull[:, None] * rows)) + prior
        force = jacobian.T @ (np.sqrt(weights) * misfits) + (gaps.T @ (pull[:, None] * rows)).ravel()
        step = linalg.cho_solve(linalg.cho_factor(hessian), force - prior @ coefficients.ravel()).reshape(
            3, size
        )
        coefficients += step
        moved = mesh.with_vertices(mesh.vertices + basis @ coefficients.T)
        if np.abs(rows @ step.T).mean() < 0.02:
            break
    return moved, misfit


def _prior(vertices: np.ndarray, centres: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Functions at the vertices (shift, linear, then waves), and the precision of their 3 × k weights."""
    squared = cdist(vertices, centres, "sqeuclidean").astype(np.float32)
    among = cdist(centres, centres, "sqeuclidean")

    def kernel(squared: np.ndarray) -> np.ndarray:
        return sum(sd**2 * np.exp(squared * (-0.5 / length**2)) for length, sd in P["waves"])

    values, vectors = linalg.eigh(kernel(among))
    kept = np.flatnonzero(values > 1e-3)[-P["modes"] :]
    waves = kernel(squared) @ (vectors[:, kept] / np.sqrt(values[kept]))
    basis = np.column_stack([np.ones(len(vertices)), vertices - centres.mean(axis=0), waves])
    size = basis.shape[1]
    precision = np.eye(3 * size)
    shift = size * np.arange(3)
    precision[shift, shift] = 1 / 50.0**2
    linear = (shift[:, None] + np.arange(1, 4)).ravel()
    transposing = np.eye(9)[np.arange(9).reshape(3, 3).T.ravel()]
    precision[np.ix_(linear, linear)] = (np.eye(9) + transposing) / (2 * P["strain"] ** 2) + (
        np.eye(9) - transposing
    ) / (4 * P["rot"] ** 2)
    return basis, precision
