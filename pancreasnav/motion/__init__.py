"""The statistical multi-organ deformation model, and the prediction of the GTV from its neighbours."""

from pancreasnav.motion.build_settings import BuildSettings
from pancreasnav.motion.building import build
from pancreasnav.motion.model import FitQuality, Model, PatientMotion
from pancreasnav.motion.prediction import Prediction
from pancreasnav.motion.prediction_settings import (
    METHODS,
    PaperSettings,
    PredictionSettings,
    ValidationSettings,
)
from pancreasnav.motion.predictor import Predictor, predict
from pancreasnav.motion.statistics import Modes, dynamics, evaluate, modes
from pancreasnav.motion.validation import Validation
from pancreasnav.motion.validator import validate

__all__ = [
    "METHODS",
    "BuildSettings",
    "FitQuality",
    "Model",
    "Modes",
    "PaperSettings",
    "PatientMotion",
    "Prediction",
    "PredictionSettings",
    "Predictor",
    "Validation",
    "ValidationSettings",
    "build",
    "dynamics",
    "evaluate",
    "modes",
    "predict",
    "validate",
]
