from dataclasses import replace
from itertools import combinations
from types import SimpleNamespace

import numpy as np
import pytest

import pancreasnav as pn
from pancreasnav.eus import PlanSettings, Status
from pancreasnav.eus.planning.planner import prepare
from pancreasnav.eus.planning.promising import ranked
from pancreasnav.eus.planning.racing import p90, race
from pancreasnav.eus.planning.simulator import TARGET
from pancreasnav.parallel import no_progress
from Testing.benchmarks.replay import Replay


def error_at_pancreas(anatomy, pose, truth):
    return pn.eus.target_tre(pose, truth, pn.eus.target_points(anatomy, "pancreas"))


def test_register_recovers_the_best_view_and_the_best_pair(phantom, plan):
    view, pair = plan.views[0], plan.pairs[0]
    assert (
        error_at_pancreas(phantom, pn.eus.register(phantom, [view.landmarks]).pose, view.pose)
        < view.p90_mm
        < 12
    )
    assert (
        error_at_pancreas(phantom, pn.eus.register(phantom, pair.frames).pose, pair.views[0].pose)
        < pair.p90_mm
        < 5
    )


def test_the_promise_holds_when_independent_code_replays_the_view(phantom):
    anatomy = phantom.without("portal_confluence", "ampulla", "pancreatic_duct")
    plan = pn.eus.plan(anatomy, settings=replace(pn.eus.PRESETS["quick"], views=1, pairs=0, simulations=200))
    assert 0.6 < Replay(anatomy).p90(plan.views, 60) / plan.views[0].p90_mm < 1.4


def test_views_are_ranked_apart_within_reach_and_without_the_touched_wall(plan):
    wall = plan.map.wall
    assert [view.p90_mm for view in plan.views] == sorted(view.p90_mm for view in plan.views)
    assert len(plan.views) == plan.settings.views
    assert all(np.linalg.norm((a.pose - b.pose)[:3, 3]) >= 15 for a, b in combinations(plan.views, 2))
    for view in (*plan.views, *plan.pairs[0].views):
        vertex = wall.nearest(view.pose[:3, 3])
        assert view.station in ("stomach", "bulb", "descending")
        assert wall.degrees_off_lumen(vertex, view.pose) <= 60
        assert len(view.landmarks) >= 3 and wall.organs[vertex] not in view.landmarks.structures
        assert len(view.directions) == 1 + len(view.landmarks)


def test_every_offer_has_a_harder_day_that_is_clearly_worse(plan):
    for offer in (*plan.views, *plan.pairs):
        assert offer.harder_day.p90_mm >= offer.p90_mm
        assert offer.harder_day.median_mm > 1.2 * offer.accuracy.median_mm
    assert plan.stressed == (plan.views[0].harder_day, plan.pairs[0].harder_day)
    assert (pn.eus.PRESETS["paper"].harder.hand_mm, pn.eus.PRESETS["paper"].harder.hand_degrees) == (2, 5)


def test_the_first_of_equal_views_is_not_flattered_by_its_luck():
    rng = np.random.default_rng(0)
    trials = SimpleNamespace(
        settings=PlanSettings(simulations=100),
        errors=lambda aims, tries, *_, **__: rng.rayleigh(1.0, (len(aims), tries, 2)),
    )
    stated = np.array([[each.p90_mm for each in ranked(trials, np.zeros((4, 1, 4)))[1]] for _ in range(300)])
    assert (np.diff(stated) >= 0).all()
    assert stated[:, 0].mean() == pytest.approx(np.sqrt(-2 * np.log(0.1)), rel=0.025)


def test_the_map_has_values_only_where_a_view_is_usable(plan, scanner):
    chart = plan.map
    assert (np.isfinite(chart.p90_mm) == (chart.status >= Status.ESTIMATED)).all()
    assert set(chart.status) == set(Status) - {Status.RULED_OUT}
    assert (chart.status[chart.wall.stations == "distal"] == Status.UNREACHABLE).all()
    values, status = chart.triangle_values()
    assert (np.isfinite(values) == (status >= Status.ESTIMATED)).all()
    assert chart.check.spearman > 0.4
    assert plan.view_at(chart.surface.vertices[chart.status == Status.UNUSABLE][0]) is None
    guess = plan.view_at(chart.surface.vertices[chart.status == Status.ESTIMATED][0])
    assert not guess.simulated and guess.landmarks.structures == scanner.landmarks(guess.pose).structures
    best = plan.view_at(plan.views[0].pose[:3, 3])
    assert best.simulated and best.p90_mm == plan.views[0].p90_mm
    np.testing.assert_allclose(best.pose, plan.views[0].pose, atol=1e-6)


def test_ruled_out_wall_is_not_used_and_a_point_can_be_the_target(phantom, plan, tiny):
    centre, tumour = plan.views[0].pose[:3, 3], phantom["gtv"].centroid
    settings = replace(tiny, stations=["stomach"], avoid=[(*centre, 30), "spleen"], pairs=1)
    other = pn.eus.plan(phantom, tumour, settings=settings)
    for view in (*other.views, *other.pairs[0].views):
        assert view.station == "stomach" and np.linalg.norm(view.pose[:3, 3] - centre) > 30
    assert other.map.status_at(centre) <= Status.RULED_OUT
    assert (other.map.status[other.map.wall.stations == "bulb"] <= Status.RULED_OUT).all()
    np.testing.assert_allclose(other.target_centre, tumour)


@pytest.fixture(scope="module")
def tries_at_best_view(phantom, plan):
    trials, _ = prepare(phantom, "pancreas", 0, plan.settings, None, no_progress)
    vertex = plan.map.wall.nearest(plan.views[0].pose[:3, 3])
    aims = np.array([[[vertex, *plan.map.degrees[vertex]]]])
    return lambda **changes: trials.errors(aims, 60, "", 0.01, settings=replace(plan.settings, **changes))[
        0, :, TARGET
    ]


@pytest.mark.parametrize(
    "trouble", [{"tissue_motion_mm": 4.0}, {"segmentation_mm": 5.0}, {"hand_mm": 10.0, "hand_degrees": 30.0}]
)
def test_each_source_of_error_makes_a_view_worse(tries_at_best_view, trouble):
    assert p90(tries_at_best_view(**trouble)) > 1.4 * p90(tries_at_best_view())


def test_a_try_with_too_few_landmarks_is_a_failure_and_is_not_dropped(tries_at_best_view):
    errors = tries_at_best_view(missed_rate=0.75)
    assert len(errors) == 60 and 0.2 < np.isinf(errors).mean() < 1
    assert p90(errors) == np.inf


def test_racing_finds_the_lowest_tail_rather_than_the_lowest_median():
    rng = np.random.default_rng(0)

    def draw(runners, tries):
        errors = rng.rayleigh(np.where(runners == 7, 3.0, 2.0)[:, None], (len(runners), tries))
        return np.where((runners != 7)[:, None] & (rng.random(errors.shape) < 0.25), np.inf, errors)

    rounds = [
        (tries, lambda _, scores, n=count: np.argsort(scores)[:n]) for tries, count in ((16, 10), (100, 1))
    ]
    assert race(draw, np.arange(30), rounds)[0].tolist() == [7]


def test_workers_and_the_order_of_labels_change_nothing(phantom, tiny):
    alone = pn.eus.plan(phantom, seed=3, settings=tiny)
    with pn.local_workers(2) as executor:
        shuffled = phantom.with_structures(list(phantom.values())[::-1])
        shared = pn.eus.plan(shuffled, seed=3, settings=tiny, executor=executor)
    np.testing.assert_array_equal(shared.map.p90_mm, alone.map.p90_mm)
    np.testing.assert_array_equal(shared.views[0].accuracy.target_mm, alone.views[0].accuracy.target_mm)


def test_progress_can_cancel(phantom, tiny):
    def cancel(stage, done, total):
        if stage == "Estimating errors":
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        pn.eus.plan(phantom, settings=tiny, progress=cancel)


@pytest.mark.parametrize(
    ("kept", "options", "message"),
    [
        (["pancreas", "liver", "aorta"], {}, "no stomach or duodenum"),
        (["stomach", "pancreas", "spleen"], {}, "Segment more"),
        (["stomach", "liver", "aorta"], {}, "no 'pancreas'"),
        (["stomach", "pancreas"], {"target": (900, 0, 0)}, "beyond any scope's reach"),
        (["stomach", "pancreas"], {"target": (np.nan, 0, 0)}, "target must be"),
        (
            ["stomach", "pancreas"],
            {"settings": PlanSettings(spacing_mm=2, step_degrees=10, range_degrees=90)},
            "limits",
        ),
        (["stomach", "pancreas"], {"seed": -1}, "seed"),
        (["stomach", "pancreas"], {"settings": "fast"}, "default, quick, paper"),
        (["stomach", "pancreas"], {"settings": PlanSettings(stations="bulb")}, "No wall is left"),
    ],
)
def test_refusals_say_what_to_do(phantom, tiny, kept, options, message):
    with pytest.raises(pn.InputError, match=message):
        pn.eus.plan(phantom.only(kept), **{"settings": tiny} | options)


@pytest.mark.parametrize(
    "bad",
    [
        {"hand_mm": -1},
        {"views": 1.5},
        {"spacing_mm": np.nan},
        {"stations": ["colon"]},
        {"avoid": [(1, 2, 3)]},
        {"probe": 120},
    ],
)
def test_bad_settings_are_refused(bad):
    with pytest.raises(pn.InputError):
        PlanSettings(**bad)
