"""Putting a structure on an image's voxels without resampling it."""

import numpy as np

from pancreasnav.anatomy import Structure
from pancreasnav.geometry import Grid, Mask


def same_voxels(first: Grid, second: Grid) -> bool:
    """Whether the two lattices coincide, in whatever order and direction their axes are stored."""
    corners = first.to_index(second.corners)
    steps = np.abs(np.linalg.inv(first.affine) @ second.affine)[:3, :3]
    return bool(
        np.abs(corners - np.rint(corners)).max() < 0.01 and np.allclose(np.sort(steps), (0, 0, 1), atol=1e-3)
    )


def own_voxels(structure: Structure, lattice: Grid) -> Mask | None:
    """Its mask in the lattice's order, unclipped, or None if it was not drawn on those voxels."""
    if not isinstance(structure.source, Mask) or not same_voxels(lattice, structure.source.grid):
        return None
    corners = lattice.to_patient(np.rint(lattice.to_index(structure.mask.grid.corners)))
    return structure.mask.on(lattice.window(corners, 0))
