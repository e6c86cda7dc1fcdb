from dataclasses import replace

import numpy as np
import pytest

import pancreasnav as pn
from pancreasnav.motion import Model, PatientMotion

FRACTIONS = np.arange(8) / 8
STROKES = np.array([(0, 1, 4), (0, -1, 4), (0, 1, 16), (0, -1, 16)], float)


def breathing(template, stroke, fractions=FRACTIONS):
    return template.vertices + np.sin(np.pi * fractions)[:, None, None] ** 2 * stroke


@pytest.fixture(scope="module")
def known(model):
    """Patients who differ much in depth and a little in direction."""
    template = model.templates["gtv"]
    patients = (
        PatientMotion(n, FRACTIONS, {"gtv": breathing(template, s)}) for n, s in enumerate(STROKES, 1)
    )
    return Model({"gtv": template}, tuple(patients))


def test_dynamics_give_the_mean_and_spread(known):
    motion, lengths = pn.motion.dynamics(known, "gtv"), np.linalg.norm(STROKES, axis=1)
    assert (motion.mean_mm[0], motion.sd_mm[0]) == pytest.approx((0, 0), abs=1e-6)
    assert (motion.mean_mm[4], motion.sd_mm[4]) == pytest.approx((lengths.mean(), lengths.std()))
    assert motion.mean_vector_mm[4] == pytest.approx((0, 0, 10))


def test_any_phase_is_interpolated_round_the_cycle(known):
    between = np.array([0.07, 0.55, 0.95])
    expected = breathing(known.templates["gtv"], STROKES[2], between)
    assert known.patients[2].at("gtv", between) == pytest.approx(expected, abs=0.02)


def test_modes_find_the_known_variations(known):
    modes, spread = pn.motion.modes(known), STROKES.std(axis=0, ddof=1)
    assert modes.explained == pytest.approx([36 / 37, 1 / 37])
    assert modes.extreme_fraction == 0.5
    mean = modes.surface("gtv", 0.5)
    assert mean.vertices == pytest.approx(known.templates["gtv"].vertices + np.array([0, 0, 10]))
    assert modes.surface("gtv", 0.5, [2]).centroid - mean.centroid == pytest.approx(
        (0, 0, 2 * spread[2]), abs=1e-6
    )
    assert abs(modes.surface("gtv", 0.5, [0, -2]).centroid - mean.centroid) == pytest.approx(
        (0, 2 * spread[1], 0), abs=1e-6
    )
    outside = modes.signed_distances("gtv", 0.5, [0.3])
    assert outside[mean.vertices[:, 2].argmax()] == pytest.approx(0.3 * spread[2], abs=0.1)
    assert outside[mean.vertices[:, 2].argmin()] < -1


def test_modes_agree_with_a_plain_svd(model):
    areas = model.templates["kidney_left"].vertex_areas
    shifts = np.array(
        [
            patient.vertices["kidney_left"][1:] - patient.vertices["kidney_left"][0]
            for patient in model.patients
        ]
    )
    rows = (shifts * np.sqrt(areas / areas.sum() / 2)[:, None]).reshape(3, -1)
    values = np.linalg.svd(rows - rows.mean(axis=0), compute_uv=False)[:2]
    assert pn.motion.modes(model, ["kidney_left"]).variances == pytest.approx(values**2 / 2, rel=1e-4)


def test_two_modes_describe_a_patient_who_was_left_out(known):
    result = pn.motion.evaluate(known)
    assert result.compactness == pytest.approx([36 / 37, 1])
    assert result.generalisation_mm[0] > 0.8
    assert result.generalisation_mm[1] == pytest.approx(0, abs=1e-4)
    assert (result.specificity_mm > 1).all()


def test_patients_may_have_different_phases(known):
    fewer = np.arange(5) / 5
    odd = PatientMotion(4, fewer, {"gtv": breathing(known.templates["gtv"], STROKES[3], fewer)})
    mixed = replace(known, patients=(*known.patients[:3], odd))
    assert np.array_equal(mixed.fractions, FRACTIONS)
    assert pn.motion.dynamics(mixed, "gtv").mean_mm == pytest.approx(
        pn.motion.dynamics(known, "gtv").mean_mm, abs=0.05
    )


def test_too_little_is_refused(known):
    with pytest.raises(pn.InputError, match="two or more patients"):
        pn.motion.modes(replace(known, patients=known.patients[:1]))
    with pytest.raises(pn.InputError, match="only 2 modes"):
        pn.motion.modes(known).surface("gtv", 0.5, [0, 0, 1])
    with pytest.raises(pn.InputError, match="no liver"):
        pn.motion.dynamics(known, "liver")
