"""Endoscopic ultrasound: registering clicked landmarks to the CT, and planning the views to click in."""

from pancreasnav.eus.bearing import Bearing, bearing
from pancreasnav.eus.fit import Fit, FittedLandmark, Rival, TrueError
from pancreasnav.eus.frame import Frame
from pancreasnav.eus.naming import landmark_names, resolve
from pancreasnav.eus.planning.findings import Study
from pancreasnav.eus.planning.planner import plan
from pancreasnav.eus.planning.results import Accuracy, ErrorMap, Pair, Plan, Status, View
from pancreasnav.eus.planning.settings import PRESETS, PlanSettings
from pancreasnav.eus.planning.study import study
from pancreasnav.eus.registration.fitting import register
from pancreasnav.eus.registration.preparation import prepare
from pancreasnav.eus.registration.settings import RegistrationSettings
from pancreasnav.eus.tre import plane_tre, sector_points, target_points, target_tre
from pancreasnav.eus.views.hand import missed
from pancreasnav.eus.views.probe import PROBES, Probe
from pancreasnav.eus.views.scanner import Scanner

__all__ = [
    "PRESETS",
    "PROBES",
    "Accuracy",
    "Bearing",
    "ErrorMap",
    "Fit",
    "FittedLandmark",
    "Frame",
    "Pair",
    "Plan",
    "PlanSettings",
    "Probe",
    "RegistrationSettings",
    "Rival",
    "Scanner",
    "Status",
    "Study",
    "TrueError",
    "View",
    "bearing",
    "landmark_names",
    "missed",
    "plan",
    "plane_tre",
    "prepare",
    "register",
    "resolve",
    "sector_points",
    "study",
    "target_points",
    "target_tre",
]
