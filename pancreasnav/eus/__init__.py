"""Endoscopic ultrasound: registering clicked landmarks to the CT, and planning the views to click in."""

from pancreasnav.eus.fit import Fit, FittedLandmark, Rival, TrueError
from pancreasnav.eus.frame import Frame
from pancreasnav.eus.registration_settings import RegistrationSettings
from pancreasnav.eus.tre import plane_tre, sector_points, target_points, target_tre

__all__ = [
    "Fit",
    "FittedLandmark",
    "Frame",
    "RegistrationSettings",
    "Rival",
    "TrueError",
    "plane_tre",
    "sector_points",
    "target_points",
    "target_tre",
]
