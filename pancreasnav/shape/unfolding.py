"""Opening a mesh's creases by the least movement, until no triangle is folded."""

import numpy as np

from pancreasnav.geometry.surface import Surface
from pancreasnav.shape.mesh import Connections

_SHARPEST, _AIM = np.radians(86), np.radians(74)
_LARGEST_TURN = 0.8
_STEPS_A_ROUND = 8
_SMOOTHING_A_ROUND = 0.03
_ROUNDS_A_RING = 12


def unfold(mesh: Surface, connections: Connections, rounds: int = 100) -> Surface:
    """Creases are turned open about their edges. Where that is not enough, the mesh is tangled, and it is
    smoothed ever more strongly and widely."""
    vertices, hinges = mesh.vertices.copy(), connections.hinges
    watched, failures = hinges, np.zeros(len(vertices))
    for attempt in range(rounds):
        stuck = np.zeros(len(vertices), bool)
        stuck[watched[:, np.abs(_Hinges(vertices, watched).angles) > _SHARPEST]] = True
        if not stuck.any():
            break
        for _ in range(attempt // _ROUNDS_A_RING):
            failures = np.maximum(failures, 0.7 * (connections.averaging @ failures))
            stuck = connections.averaging @ stuck > 0
        loose = np.flatnonzero(stuck & (failures > 0))
        averaging, share = connections.averaging[loose], np.minimum(_SMOOTHING_A_ROUND * failures[loose], 1)
        near = hinges[:, stuck[hinges].any(axis=0)]
        for step in range(_STEPS_A_ROUND):
            if step < _STEPS_A_ROUND / 2:
                vertices[loose] += share[:, None] * (averaging @ vertices - vertices[loose])
            _open(vertices, near)
        failures += stuck
        stuck[near] = True
        watched = hinges[:, stuck[hinges].any(axis=0)]
    return mesh.with_vertices(vertices)


class _Hinges:
    """Pairs of triangles that share an edge; `angles` between their normals are positive on a ridge."""

    def __init__(self, vertices: np.ndarray, hinges: np.ndarray) -> None:
        corners = vertices.take(hinges, axis=0)
        self.edges, *self.wings = corners[1:] - corners[0]
        self.normals = np.cross(self.edges, self.wings[0]), np.cross(self.wings[1], self.edges)
        self.lengths = np.sqrt(_dot(self.edges, self.edges)) + 1e-12
        self.angles = np.arctan2(-_dot(self.wings[1], self.normals[0]) * self.lengths, _dot(*self.normals))

    def gradients(self) -> np.ndarray:
        """Of the angles, for each of the four corners (4, k, 3)."""
        tips = [-normal * (self.lengths / (_dot(normal, normal) + 1e-12))[:, None] for normal in self.normals]
        along = [(_dot(wing, self.edges) / self.lengths**2)[:, None] for wing in self.wings]
        end = -along[0] * tips[0] - along[1] * tips[1]
        return np.array([-tips[0] - tips[1] - end, end, *tips])


def _open(vertices: np.ndarray, hinges: np.ndarray) -> None:
    state = _Hinges(vertices, hinges)
    excess = (state.angles - state.angles.clip(-_AIM, _AIM)).clip(-_LARGEST_TURN, _LARGEST_TURN)
    sharp = np.flatnonzero(excess)
    gradients, corners = state.gradients()[:, sharp], hinges[:, sharp].ravel()
    moves = gradients * (-excess[sharp] / (np.einsum("knd,knd->n", gradients, gradients) + 1e-12))[:, None]
    np.add.at(vertices, corners, moves.reshape(-1, 3) / np.sqrt(np.bincount(corners)[corners, None]))


def _dot(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.einsum("nd,nd->n", left, right)
