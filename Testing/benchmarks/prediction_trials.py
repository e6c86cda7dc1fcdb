"""Real anatomy under the two simulators, and the real repeat scans, as rows of errors."""

import tempfile
from functools import lru_cache, partial
from pathlib import Path

import numpy as np

import pancreasnav as pn
from pancreasnav.anatomy import Cohort, Patient
from pancreasnav.anatomy.cohort import Phase
from pancreasnav.motion.evidence.day import read_day
from pancreasnav.motion.evidence.planned import Planned
from pancreasnav.motion.prediction.other_methods import other_positions
from pancreasnav.phantom.cohorts import CONTOURED_ON_4DCT
from pancreasnav.phantom.treatment import VISIBLE_ON_CBCT
from Testing.benchmarks.cases import complete_abdomens, flare
from Testing.benchmarks.elastic import ElasticPatient
from Testing.benchmarks.prediction_peers import registered_centre
from Testing.data import REAL_DATA
from Testing.library.io.peers import tcia_scans

PHASES, DAYS = 6, 3
BASELINES = ("no_motion", "neighbours", "duodenum", "rigid")
_CASES = [*complete_abdomens(), *flare()]


class KinematicPatient:
    """The phantom's simulator, in the form of the elastic one."""

    def __init__(self, anatomy, seed):
        self.anatomy, self._breathing = anatomy, pn.phantom.Breathing(anatomy.without("aorta"), seed)
        self.at = self._breathing.at

    def day(self, number, visible):
        day = pn.phantom.treatment_day(self._breathing, number, visible=visible)
        return day.contours, day.truth["gtv"].surface


SIMULATORS = {"kinematic": KinematicPatient, "elastic": ElasticPatient}


def chosen_cases(limit):
    """The indices of as many even-numbered cases as odd-numbered ones."""
    halves = [[index for index, case in enumerate(_CASES) if case.held_out == odd] for odd in (False, True)]
    return [index for pair in zip(*halves, strict=False) for index in pair][:limit]


def is_held_out(index):
    return _CASES[index].held_out


def simulated_cohort(simulator, cases):
    def phases(index):
        fractions = [phase / PHASES for phase in range(PHASES)]
        return tuple(Phase(f"{at:.0%}", at, partial(_phase, simulator, index, at)) for at in fractions)

    return Cohort(tuple(Patient(_CASES[index].name, phases(index)) for index in cases), simulated=True)


def treatment_days(task):
    """For each day and method: the centre's error and, if it states any, its p90 and whether it enveloped."""
    simulator, index, model = task
    patient = _patient(simulator, index)
    planning, phases = patient.anatomy, simulated_cohort(simulator, [index])[0]
    predictors = {
        "neighbours alone": pn.motion.Predictor(planning),
        "cohort model": pn.motion.Predictor(planning, model),
        "own 4D-CT": pn.motion.Predictor(planning, phases=phases),
    }
    planned, rows = Planned(planning, "gtv"), []
    for number in range(DAYS):
        daily, truth = patient.day(number, VISIBLE_ON_CBCT)
        row = {name: _errors(one.predict(daily, truth=truth)) for name, one in predictors.items()}
        day = read_day(planned, daily, None, np.eye(4))
        centres = {
            method: planned.moved(
                other_positions(planned, day, None, pn.motion.PredictionSettings(method))
            ).centroid
            for method in BASELINES
        }
        centres["SimpleITK"] = registered_centre(
            planning, daily, list(daily), planned.target.surface.centroid
        )
        rows.append(
            row | {name: [np.linalg.norm(centre - truth.centroid)] for name, centre in centres.items()}
        )
    return rows


def repeat_scan(pair):
    """Each pancreas and lesion of one patient, from the other scan's and that scan's other structures."""
    first, second = map(pn.read_anatomy, pair)
    return [
        (f"PANORAMA, {'lesion' if target == 'gtv' else target}", *_against_rigid(planning, daily, target))
        for planning, daily in ((first, second), (second, first))
        for target in ("pancreas", "gtv")
        if target in planning and target in daily
    ]


def repeat_scans():
    files = sorted((REAL_DATA / "panorama").glob("*.nii.gz"))
    return list(zip(files[::2], files[1::2], strict=True))


def cbct_days():
    with tempfile.TemporaryDirectory() as folder:
        scans = {
            name: pn.read_anatomy(file) for name, (file, _) in tcia_scans(REAL_DATA, Path(folder)).items()
        }
    days = [scans.pop(name) for name in ("CB02", "CB07")]
    (planning,) = scans.values()
    return [
        ("Clinical CBCT, each contour", *_against_rigid(planning, daily, name))
        for daily in days
        for name in daily
    ]


def _against_rigid(planning, daily, target):
    predictor = pn.motion.Predictor(planning, target=target)
    return [
        [*_errors(found), found.agreement.md_mm]
        for found in (
            predictor.predict(daily, settings=pn.motion.PredictionSettings(m)) for m in ("default", "rigid")
        )
    ]


def _errors(prediction):
    return [prediction.agreement.centre_mm, prediction.p90_mm, prediction.agreement.inside_envelope]


@lru_cache(maxsize=1)
def _patient(simulator, index):
    anatomy = pn.phantom.with_tumour(_CASES[index].read(), 100 + index)
    return SIMULATORS[simulator](anatomy.only([*VISIBLE_ON_CBCT, "pancreas", "aorta", "gtv"]), 100 + index)


def _phase(simulator, index, fraction):
    return pn.phantom.scanned(_patient(simulator, index).at(fraction, CONTOURED_ON_4DCT))
