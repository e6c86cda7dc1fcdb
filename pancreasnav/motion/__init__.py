"""The statistical multi-organ deformation model, and the prediction of the GTV from its neighbours."""

from pancreasnav.motion.build_settings import BuildSettings
from pancreasnav.motion.building.builder import build
from pancreasnav.motion.model import FitQuality, Model, PatientMotion
from pancreasnav.motion.prediction.predictor import Predictor, predict
from pancreasnav.motion.prediction.priors import BREATHING, Priors
from pancreasnav.motion.prediction.result import Prediction
from pancreasnav.motion.prediction.settings import (
    METHODS,
    PaperSettings,
    PredictionSettings,
    ValidationSettings,
)
from pancreasnav.motion.statistics import Modes, dynamics, evaluate, modes
from pancreasnav.motion.validation.experiments import validate
from pancreasnav.motion.validation.result import Validation

__all__ = [
    "BREATHING",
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
    "Priors",
    "Validation",
    "ValidationSettings",
    "build",
    "dynamics",
    "evaluate",
    "modes",
    "predict",
    "validate",
]
