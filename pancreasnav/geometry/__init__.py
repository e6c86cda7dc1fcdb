"""Surfaces, voxel grids, centrelines, distances and rigid transforms."""

from pancreasnav.geometry.surface import Surface
from pancreasnav.geometry.voxels import Grid, Image, Mask

__all__ = ["Grid", "Image", "Mask", "Surface"]
