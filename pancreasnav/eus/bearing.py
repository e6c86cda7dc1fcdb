"""Where a target lies from the transducer, as an endoscopist would say it."""

from dataclasses import dataclass

import numpy as np

from pancreasnav.anatomy import Anatomy
from pancreasnav.eus.tre import Target, seen_from, target_points

_IN_PLANE_MM = 2.0


@dataclass(frozen=True, eq=False)
class Bearing:
    """The target's centre in the image frame. It is only as good as the pose: see the fit's `p90_mm`."""

    position: np.ndarray

    @property
    def distance_mm(self) -> float:
        return float(np.linalg.norm(self.position))

    @property
    def turn_degrees(self) -> float:
        """The shaft's turn that brings it into the image: positive if clockwise, looking to the tip."""
        return float(np.degrees(np.arctan2(self.position[2], self.position[1])))

    @property
    def tip_degrees(self) -> float:
        """How far from the beam's middle, towards the tip, it would then be seen."""
        return float(np.degrees(np.arctan2(self.position[0], np.hypot(*self.position[1:]))))

    def __str__(self) -> str:
        side = "towards" if self.tip_degrees >= 0 else "away from"
        place = f"{self.distance_mm:.0f} mm away, {abs(self.tip_degrees):.0f}° {side} the tip"
        if abs(self.position[2]) < _IN_PLANE_MM and self.position[1] >= 0:
            return f"{place}, in the plane"
        way = "clockwise" if self.turn_degrees > 0 else "anticlockwise"
        return (
            f"{place}, {abs(self.position[2]):.0f} mm out of the plane; "
            f"turn the shaft {abs(self.turn_degrees):.0f}° {way}"
        )


def bearing(anatomy: Anatomy, pose: np.ndarray, target: Target = "pancreas") -> Bearing:
    """The bearing of the target's centre from the image with this pose."""
    return Bearing(seen_from(pose, target_points(anatomy, target)).mean(axis=0))
