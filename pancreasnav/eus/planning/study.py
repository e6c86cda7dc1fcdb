"""The experiments of Bonmati et al., on one case or many."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor

import numpy as np

from pancreasnav.anatomy import Anatomy
from pancreasnav.errors import InputError
from pancreasnav.eus.planning.findings import CaseStudy, Study
from pancreasnav.eus.planning.paper import paper_search, simulate_planes
from pancreasnav.eus.planning.planner import assemble, prepare
from pancreasnav.eus.planning.results import Accuracy
from pancreasnav.eus.planning.settings import PlanSettings, settings_of
from pancreasnav.eus.planning.simulator import PLANE, TARGET
from pancreasnav.eus.planning.survey import survey
from pancreasnav.eus.planning.trials import Trials
from pancreasnav.eus.tre import Target
from pancreasnav.parallel import Progress, no_progress, run_tasks

Case = Anatomy | Callable[[], Anatomy]
"""An anatomy, or a picklable function that reads one."""


def study(
    cases: Anatomy | Sequence[Case],
    target: Target = "pancreas",
    seed: int = 0,
    *,
    settings: PlanSettings | str = "paper",
    executor: Executor | None = None,
    progress: Progress = no_progress,
) -> Study:
    """Plan each case as the paper does, and compare its best view with others and with its best pair."""
    settings = settings_of(settings)
    if settings.method != "paper" or not settings.pairs:
        raise InputError("The study needs the paper's method and a pair. Start from PRESETS['paper'].")
    given = [cases] if isinstance(cases, Anatomy) else cases
    tasks = [(number, case, target, seed, settings) for number, case in enumerate(given, start=1)]
    if not tasks:
        raise InputError("The study has no cases. Give at least one segmentation.")
    if len(tasks) == 1:
        return Study((_study_case(tasks[0], executor, progress),))
    return Study(tuple(run_tasks(_study_case, tasks, "Studying cases", executor, progress)))


def _study_case(
    task: tuple[int, Case, Target, int, PlanSettings],
    executor: Executor | None = None,
    progress: Progress = no_progress,
) -> CaseStudy:
    number, case, target, seed, settings = task
    try:
        anatomy = case if isinstance(case, Anatomy) else case()
        trials, status = prepare(anatomy, target, seed, settings, executor, progress)
        planes = simulate_planes(trials, survey(trials, status))
    except InputError as error:
        raise InputError(f"Case {number}: {error}") from error
    plan = assemble(anatomy, target, seed, trials, paper_search(trials, status, planes))
    shown = plan.views[0].landmarks.structures
    organs = sum(trials.simulator.cutter.is_organ[plan.map.names.index(name)] for name in shown)
    alike = (planes.organs == organs) & (planes.vessels == len(shown) - organs)
    best = planes.leaders
    return CaseStudy(
        plan,
        anatomy.simulated,
        len(planes.aims),
        _drawn_at_random(trials, planes.aims),
        _drawn_at_random(trials, planes.aims[alike]),
        np.column_stack([planes.vessels[best], planes.organs[best], planes.p90_mm[best]]),
    )


def _drawn_at_random(trials: Trials, aims: np.ndarray) -> Accuracy:
    """One try at each of many views, which is what a choice made blindly among them would give."""
    drawn = aims[trials.rng.integers(len(aims), size=trials.settings.simulations)]
    errors = trials.errors(drawn, 1, "Simulating random views")[:, 0].astype(float)
    return Accuracy(errors[:, TARGET], errors[:, PLANE])
