"""Templates and deformable matching."""

from pancreasnav.shape.matching import METHODS, match
from pancreasnav.shape.mesh import displacement_laplacian, folded_triangles
from pancreasnav.shape.solid import Solid
from pancreasnav.shape.templates import template

__all__ = ["METHODS", "Solid", "displacement_laplacian", "folded_triangles", "match", "template"]
