"""The views and pairs that a plan offers, with errors from tries that played no part in choosing them."""

import numpy as np

from pancreasnav.eus.planning.results import Accuracy, Pair, View, make_view
from pancreasnav.eus.planning.settings import PlanSettings
from pancreasnav.eus.planning.simulator import PLANE, TARGET
from pancreasnav.eus.planning.trials import Trials

_PROMISE_EFFORT = 0.05  # of `register`'s search, which overstates its error by a few per cent
_SHARE_FOR_ASIDES = 0.3


def accuracies(
    trials: Trials, aims: np.ndarray, aside: bool = False, settings: PlanSettings | None = None
) -> list[Accuracy]:
    """An `aside` is a figure that nobody chooses by, and gets fewer tries."""
    tries = round(trials.settings.simulations * (_SHARE_FOR_ASIDES if aside else 1))
    errors = trials.errors(aims, tries, "Simulating the chosen views", _PROMISE_EFFORT, settings=settings)
    return [Accuracy(each[:, TARGET].astype(float), each[:, PLANE].astype(float)) for each in errors]


def promised_views(trials: Trials, aims: np.ndarray) -> list[View]:
    return [
        _view(trials, aim[0], accuracy) for aim, accuracy in zip(aims, accuracies(trials, aims), strict=True)
    ]


def promised_pairs(trials: Trials, aims: np.ndarray) -> list[Pair]:
    if not len(aims):
        return []
    alone = iter(accuracies(trials, aims.reshape(-1, 1, 4), aside=True))
    pairs = []
    for both, accuracy in zip(aims, accuracies(trials, aims), strict=True):
        poses = trials.simulator.poses(both)
        tracked = np.linalg.inv(poses[0]) @ poses
        first, second = (_view(trials, both[frame], next(alone), tracked[frame]) for frame in (0, 1))
        pairs.append(Pair((first, second), accuracy))
    return pairs


def _view(trials: Trials, aim: np.ndarray, accuracy: Accuracy, tracked: np.ndarray | None = None) -> View:
    simulator = trials.simulator
    frame = simulator.landmarks(aim).frame(simulator.names, tracked)
    return make_view(simulator.wall, int(aim[0]), aim[1:], frame, accuracy.p90_mm, True, accuracy)
