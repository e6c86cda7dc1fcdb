import numpy as np
import pytest

import pancreasnav as pn
from Testing.library.prediction.scans import cbct_of, daily_anatomy

ORGANS = ("stomach", "duodenum", "kidney_left", "kidney_right")


@pytest.fixture(scope="session")
def planning(phantom):
    """As most files are: without a frame of reference."""
    anatomy = phantom.only([*ORGANS, "gtv"])
    anatomy.frame_of_reference = anatomy.image_id = None
    return anatomy


@pytest.fixture(scope="session")
def breathing(phantom, planning):
    return pn.phantom.Breathing(planning.with_structures([*planning.values(), phantom["pancreas"]]), seed=0)


@pytest.fixture(scope="session")
def day(breathing):
    return pn.phantom.treatment_day(breathing, seed=1, visible=ORGANS)


@pytest.fixture(scope="session")
def truth(day):
    return day.truth["gtv"].surface


@pytest.fixture(scope="session")
def predictor(planning):
    return pn.motion.Predictor(planning)


@pytest.fixture(scope="session")
def prediction(predictor, day, truth):
    return predictor.predict(day.contours, truth=truth)


@pytest.fixture(scope="session")
def lagging_breath(planning):
    """A breath of any depth in which every organ stretches, and the tumour moves half as far as its place."""

    def displacement(name, points, depth):
        lift = depth * (1 + (points[:, 2:] - planning["gtv"].centroid[2]) / 150)
        return lift * [0, -0.2, 1] * (0.5 if name == "gtv" else 1)

    return displacement


@pytest.fixture(scope="session")
def model(planning, lagging_breath):
    templates = {
        name: pn.shape.template([part.surface], vertices=200 if name == "gtv" else 400)
        for name, part in planning.items()
    }
    patients = []
    for number in range(1, 5):
        size = np.random.default_rng(number).normal(1, 0.04, 3)
        depths = np.array([0, 0.8, 0.5]) * (6 + 3 * number)
        vertices = {
            name: np.array(
                [size * one.vertices + lagging_breath(name, one.vertices, depth) for depth in depths]
            )
            for name, one in templates.items()
        }
        patients.append(pn.motion.PatientMotion(number, np.arange(3) / 3, vertices))
    return pn.motion.Model(templates, tuple(patients), simulated=True)


@pytest.fixture(scope="session")
def ct(phantom):
    return pn.phantom.ct(phantom)


@pytest.fixture(scope="session")
def today(phantom):
    return daily_anatomy(phantom)


@pytest.fixture(scope="session")
def cbct(phantom, today):
    return cbct_of(today, phantom["gtv"].centroid)
