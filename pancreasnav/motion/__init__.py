"""The statistical multi-organ deformation model, and the prediction of the GTV from its neighbours."""

from pancreasnav.motion.model import FitQuality, Model, PatientMotion

__all__ = ["FitQuality", "Model", "PatientMotion"]
