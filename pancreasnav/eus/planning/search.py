"""The default search: survey, screen by the linearised error, race by simulation, and simulate afresh."""

from typing import NamedTuple

import numpy as np

from pancreasnav.eus.planning.charting import Chart
from pancreasnav.eus.planning.correcting import corrected_estimates
from pancreasnav.eus.planning.promising import promised_pairs, promised_views, ranked
from pancreasnav.eus.planning.results import ErrorMap, Pair, Status, View
from pancreasnav.eus.planning.screening import Screened, screen_pairs, screen_views
from pancreasnav.eus.planning.survey import survey, too_few_landmarks
from pancreasnav.eus.planning.tournament import PAIRS, VIEWS, tournament
from pancreasnav.eus.planning.trials import Trials
from pancreasnav.eus.planning.variety import CLEARLY_DIFFERENT_MM, SIMILAR_MM, distinct, footprints, positions


class Found(NamedTuple):
    views: tuple[View, ...]
    pairs: tuple[Pair, ...]
    map: ErrorMap


def default_search(trials: Trials, status: np.ndarray) -> Found:
    settings = trials.settings
    screened = screen_views(trials, survey(trials, status))
    chart = Chart(trials.simulator, status)
    estimates = corrected_estimates(trials, screened)
    order = np.argsort(estimates, kind="stable")
    chart.record(screened.aims[order], estimates[order], Status.ESTIMATED)
    chart.calibrate(trials)

    finalists, scores = tournament(
        trials, _entrants(trials, screened.aims, order), status, VIEWS, settings.views, "Racing views"
    )
    chart.record(finalists, scores, Status.ESTIMATED)
    singles = _clearly_different(trials, finalists, settings.views)
    chart.record(singles, np.full(len(singles), np.inf), Status.SIMULATED)  # unless `ranked` keeps them
    singles, figures = ranked(trials, singles)
    if not figures:
        raise too_few_landmarks(trials.simulator.names)
    views = promised_views(trials, singles, figures)
    chart.record(singles, np.array([view.p90_mm for view in views]), Status.SIMULATED)
    chart.no_estimate_below(views[0].p90_mm)

    pairs = promised_pairs(trials, *ranked(trials, _best_pairs(trials, screened, finalists, status)))
    return Found(tuple(views), tuple(pairs), chart.finished("target"))


def _entrants(trials: Trials, aims: np.ndarray, corrected_order: np.ndarray) -> np.ndarray:
    """The best by either estimate, without near copies, and enough places apart to fill the plan."""
    simulator, settings = trials.simulator, trials.settings
    aims = aims[np.column_stack([corrected_order, np.arange(len(aims))]).ravel()]
    best = distinct(footprints(simulator, aims), SIMILAR_MM, settings.scaled(VIEWS.entrants))
    return aims[
        np.union1d(best, distinct(positions(simulator, aims), CLEARLY_DIFFERENT_MM, 3 * settings.views))
    ]


def _best_pairs(trials: Trials, screened: Screened, proven: np.ndarray, status: np.ndarray) -> np.ndarray:
    wanted = trials.settings.pairs
    count = trials.settings.scaled(PAIRS.entrants, 4 * wanted)
    entrants = screen_pairs(trials, screened, proven, count) if wanted else proven[:0]
    if not len(entrants):
        return entrants
    return _clearly_different(
        trials, tournament(trials, entrants, status, PAIRS, wanted, "Racing pairs")[0], wanted
    )


def _clearly_different(trials: Trials, aims: np.ndarray, count: int) -> np.ndarray:
    return aims[distinct(positions(trials.simulator, aims), CLEARLY_DIFFERENT_MM, count)]
