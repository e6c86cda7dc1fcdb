"""Endoscopic ultrasound: registering clicked landmarks to the CT, and planning the views to click in."""

from pancreasnav.eus.fit import Fit, FittedLandmark, Rival, TrueError
from pancreasnav.eus.frame import Frame
from pancreasnav.eus.naming import landmark_names, resolve
from pancreasnav.eus.registration import register
from pancreasnav.eus.registration_settings import RegistrationSettings
from pancreasnav.eus.tre import plane_tre, sector_points, target_points, target_tre

__all__ = [
    "Fit",
    "FittedLandmark",
    "Frame",
    "RegistrationSettings",
    "Rival",
    "TrueError",
    "landmark_names",
    "plane_tre",
    "register",
    "resolve",
    "sector_points",
    "target_points",
    "target_tre",
]
