"""Grey values: the field of view, gas and metal, similarity, and registering a daily image to the plan."""

from pancreasnav.imaging.deformation import Deformation
from pancreasnav.imaging.planning import PlanningImage
from pancreasnav.imaging.registration import Registration, register

__all__ = ["Deformation", "PlanningImage", "Registration", "register"]
