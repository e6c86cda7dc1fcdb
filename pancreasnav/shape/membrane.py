"""A mesh drawn onto the target like a stretched membrane."""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg

from pancreasnav.geometry.surface import Surface
from pancreasnav.shape.mesh import Connections
from pancreasnav.shape.target import Pairing, Pairs

P = dict(
    k0=1.0,
    k1=6.0,
    gain=0.5,
    damp=0.02,
    cg=25,
    smooth=2,
    lo=0.1,
    hi=30.0,
    fw=1.0,
    sk=8.0,
    sfw=0.3,
    sd=0.1,
    irls=1.0,
    kf=6.0,
)


def relax(mesh, connections, cotangents, pairing: Pairing, tension, pulls):
    per_pair = len(mesh.vertices) / len(pairing.points)
    for pull in pulls:
        own, theirs = pairing.from_vertices(mesh), pairing.to_triangles(mesh)
        crowding = connections.corners.T @ np.bincount(theirs.triangles, minlength=len(mesh.triangles))
        crowding = crowding / (connections.corners.T @ np.ones(len(mesh.triangles)))
        crowding = np.where(own.seen, crowding / crowding[own.seen].mean(), 1)
        for _ in range(P["smooth"]):
            crowding = connections.averaging @ crowding
        tension = connections.averaging @ tension * np.clip(crowding, 0.4, 4) ** P["gain"]
        tension = np.clip(tension / np.exp(np.log(tension).mean()), P["lo"], P["hi"])
        laplacian = connections.laplacian(cotangents * (connections.corners @ tension)[:, None])
        force = -(laplacian @ mesh.vertices) * own.seen[:, None]
        strength = pull * tension
        terms = [(own, P["fw"] * strength), (theirs, per_pair * (theirs.weights @ strength))]
        mesh = mesh.with_vertices(mesh.vertices + _step(laplacian, force, terms, P["damp"] * tension))
    return mesh, tension


def settle(mesh, connections, pairing: Pairing, pulls):
    per_pair = len(mesh.vertices) / len(pairing.points)
    laplacian = connections.laplacian(np.full(mesh.triangles.shape, 0.29))
    for pull in pulls:
        own, theirs = pairing.from_vertices(mesh), pairing.to_triangles(mesh, 2)
        urgency = [1 + P["irls"] * np.minimum(np.abs(pairs.misfits), 3) for pairs in (own, theirs)]
        terms = [(own, P["sfw"] * pull * urgency[0]), (theirs, per_pair * pull * urgency[1])]
        step = _step(laplacian, np.zeros_like(mesh.vertices), terms, np.full(len(mesh.vertices), P["sd"]))
        mesh = mesh.with_vertices(mesh.vertices + step)
    return mesh


def unfold(mesh, connections):
    for attempt in range(200):
        folded = connections.folded(mesh, 0.05)
        if not folded.any():
            break
        loose = connections.corners.T @ folded > 0
        for _ in range(attempt // 20):
            loose = connections.averaging @ loose > 0
        mesh = mesh.with_vertices(
            np.where(loose[:, None], connections.averaging @ mesh.vertices, mesh.vertices)
        )
    return mesh


def _step(laplacian, force, terms: list[tuple[Pairs, np.ndarray]], damping):
    count = len(force)
    blocks = damping[:, None] * np.eye(3).ravel()
    for pairs, weights in terms:
        weighted = (weights * pairs.seen)[:, None] * pairs.normals
        force = force + pairs.weights.T @ (weighted * pairs.misfits[:, None])
        blocks = blocks + pairs.weights.T @ np.einsum("ni,nj->nij", weighted, pairs.normals).reshape(-1, 9)
    blocks = blocks.reshape(-1, 3, 3)
    full = blocks + laplacian.diagonal()[:, None, None] * np.eye(3)
    adj = np.cross(full[:, [1, 2, 0]], full[:, [2, 0, 1]])
    inverse = adj / np.einsum("nd,nd->n", adj[:, 0], full[:, 0])[:, None, None]
    layout = np.arange(count), np.arange(count + 1)
    holding = sparse.bsr_array((blocks, *layout))
    system = LinearOperator(
        holding.shape, lambda x: holding @ x + (laplacian @ x.reshape(-1, 3)).ravel(), dtype=float
    )
    return cg(system, force.ravel(), rtol=1e-3, maxiter=P["cg"], M=sparse.bsr_array((inverse, *layout)))[
        0
    ].reshape(-1, 3)
