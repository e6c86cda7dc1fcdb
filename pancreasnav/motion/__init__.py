"""The statistical multi-organ deformation model, and the prediction of the GTV from its neighbours."""

from pancreasnav.motion.model import FitQuality, Model, PatientMotion
from pancreasnav.motion.prediction import Prediction
from pancreasnav.motion.prediction_settings import METHODS, PaperSettings, PredictionSettings
from pancreasnav.motion.predictor import Predictor, predict

__all__ = ["METHODS", "FitQuality", "Model", "PaperSettings", "PatientMotion", "Prediction", "PredictionSettings", "Predictor", "predict"]
