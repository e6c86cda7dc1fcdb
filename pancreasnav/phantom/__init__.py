"""Synthetic patients, and simulated breathing, treatment days and images on any anatomy."""

from pancreasnav.phantom.breathing import Breathing
from pancreasnav.phantom.cohorts import cohort
from pancreasnav.phantom.images import cbct, ct
from pancreasnav.phantom.patients import patient
from pancreasnav.phantom.scanning import scanned
from pancreasnav.phantom.treatment import TreatmentDay, treatment_day
from pancreasnav.phantom.tumour import with_tumour

__all__ = [
    "Breathing",
    "TreatmentDay",
    "cbct",
    "cohort",
    "ct",
    "patient",
    "scanned",
    "treatment_day",
    "with_tumour",
]
