"""Poses as 4×4 arrays. Every function also takes stacks of them."""

import numpy as np
from numpy.typing import ArrayLike


def transform_points(matrix: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Points (..., n, 3) or one point (3,) under matrices (..., 4, 4)."""
    shift = matrix[..., :3, 3] if np.ndim(points) == 1 else matrix[..., None, :3, 3]
    return points @ np.swapaxes(matrix[..., :3, :3], -1, -2) + shift


def pose(rotation: ArrayLike | None = None, translation: ArrayLike = (0.0, 0.0, 0.0)) -> np.ndarray:
    """The 4×4 form of x → rotation · x + translation."""
    linear = np.eye(3) if rotation is None else np.asarray(rotation)
    shift = np.asarray(translation)
    matrix = np.zeros((*np.broadcast_shapes(linear.shape[:-2], shift.shape[:-1]), 4, 4))
    matrix[..., :3, :3], matrix[..., :3, 3], matrix[..., 3, 3] = linear, shift, 1.0
    return matrix


def rotation_matrix(rotation_vector: ArrayLike) -> np.ndarray:
    """The rotation about each vector (..., 3) by its length in radians."""
    from scipy.spatial.transform import Rotation

    vectors = np.array(rotation_vector, dtype=float)
    return Rotation.from_rotvec(vectors.reshape(-1, 3)).as_matrix().reshape(*vectors.shape, 3)


def degrees_turned(matrix: np.ndarray) -> np.ndarray:
    """The angle of each pose's rotation, from 0 to 180."""
    return np.degrees(np.arccos(np.clip((np.trace(matrix, axis1=-2, axis2=-1) - 2) / 2, -1, 1)))


def turn_about(centre: np.ndarray, rotation_vector: ArrayLike, shift: ArrayLike = 0.0) -> np.ndarray:
    """The pose that turns about a centre, then shifts."""
    rotation = rotation_matrix(rotation_vector)
    return pose(rotation, centre + np.asarray(shift) - (rotation @ centre[..., None])[..., 0])


def rigid_modes(points: np.ndarray, pivot: np.ndarray) -> np.ndarray:
    """How points (n, 3) move (n, 3, 6) under three unit shifts, then small turns about the pivot a radian."""
    shifts = np.broadcast_to(np.eye(3), (len(points), 3, 3))
    return np.concatenate([shifts, np.cross(np.eye(3), (points - pivot)[:, None]).mT], axis=2)


def fit_rigid(moving: np.ndarray, fixed: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """The least-squares pose taking points (..., n, 3) to their partners; never a reflection."""
    share = np.ones(moving.shape[:-1]) if weights is None else weights
    share = (share / share.sum(axis=-1, keepdims=True))[..., None]
    moving_mean = (share * moving).sum(axis=-2, keepdims=True)
    fixed_mean = (share * fixed).sum(axis=-2, keepdims=True)
    left, _, right = np.linalg.svd(np.swapaxes(share * (fixed - fixed_mean), -1, -2) @ (moving - moving_mean))
    left[..., 2] *= np.sign(np.linalg.det(left @ right))[..., None]
    rotation = left @ right
    return pose(rotation, (fixed_mean - moving_mean @ np.swapaxes(rotation, -1, -2))[..., 0, :])


def is_rigid(matrix: np.ndarray, tolerance: float = 1e-3) -> bool:
    """Whether this is one finite 4×4 rotation and shift, without scale, shear or mirroring."""
    if np.shape(matrix) != (4, 4) or not np.isfinite(matrix).all():
        return False
    linear = matrix[:3, :3]
    return bool(
        np.allclose(linear.T @ linear, np.eye(3), atol=tolerance)
        and np.linalg.det(linear) > 0
        and np.allclose(matrix[3], (0, 0, 0, 1))
    )


def unit(vectors: np.ndarray) -> np.ndarray:
    """Vectors (..., 3) at length one; a zero vector stays zero."""
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)


def perpendiculars(directions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Two unit vectors that complete each unit direction (..., 3) to a right-handed frame."""
    first = unit(np.cross(directions, np.eye(3)[np.argmin(np.abs(directions), axis=-1)]))
    return first, np.cross(directions, first)
