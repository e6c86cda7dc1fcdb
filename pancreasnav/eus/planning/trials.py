"""Running a simulator's tries in batches, here or on workers, with the same result either way."""

import pickle
import zlib
from collections.abc import Callable
from concurrent.futures import Executor
from functools import lru_cache, partial
from typing import Any

import numpy as np

from pancreasnav.eus.planning.simulator import Simulator
from pancreasnav.parallel import Progress, run_tasks

_ESTIMATES_A_TASK, _ICP_RUNS_A_TASK, _EFFORT_A_TASK = 10_000, 50_000, 12.0


class Trials:
    """Every call draws new random numbers, so no figure shares any with the choice that preceded it."""

    def __init__(
        self, simulator: Simulator, seed: int, executor: Executor | None, progress: Progress
    ) -> None:
        self.simulator, self.settings = simulator, simulator.settings
        self._executor, self._progress = executor, progress
        self._seeds = np.random.SeedSequence(seed)
        self.rng = np.random.default_rng(self._seeds.spawn(1)[0])
        self._parcel = simulator if executor is None else zlib.compress(pickle.dumps(simulator), 1)

    def map(self, function: Callable[..., Any], arguments: list[tuple], stage: str) -> list[Any]:
        """`function(simulator, *argument, rng)` for each argument."""
        seeds = self._seeds.spawn(len(arguments))
        tasks = [(function, self._parcel, given, seed) for given, seed in zip(arguments, seeds, strict=True)]
        return run_tasks(_run, tasks, stage, self._executor, self._progress)

    def counts(self, aims: np.ndarray, stage: str) -> np.ndarray:
        return self._repeated(Simulator.counts, aims, 1, _ESTIMATES_A_TASK, stage)[:, 0]

    def information(self, aims: np.ndarray, tries: int, stage: str) -> np.ndarray:
        return self._repeated(Simulator.information, aims, tries, _ESTIMATES_A_TASK, stage)

    def estimates(self, aims: np.ndarray, tries: int, stage: str) -> np.ndarray:
        return self._repeated(Simulator.estimates, aims, tries, _ESTIMATES_A_TASK, stage)

    def errors(
        self, aims: np.ndarray, tries: int, stage: str, effort: float = 1.0, **changes: Any
    ) -> np.ndarray:
        """(candidates, tries, kinds of error), as `Simulator.errors` gives them."""
        size = _ICP_RUNS_A_TASK if self.settings.method == "paper" else round(_EFFORT_A_TASK / effort)
        return self._repeated(partial(Simulator.errors, effort=effort, **changes), aims, tries, size, stage)

    def _repeated(
        self, function: Callable[..., np.ndarray], aims: np.ndarray, tries: int, size: int, stage: str
    ) -> np.ndarray:
        total = len(aims) * tries
        batches = np.array_split(np.arange(total) // tries, -(-total // size))
        arguments = [(aims[which[0] : which[-1] + 1], which - which[0]) for which in batches]
        results = np.concatenate(self.map(function, arguments, stage))
        return results.reshape(len(aims), tries, *results.shape[1:])


def _run(task: tuple[Callable[..., Any], Simulator | bytes, tuple, np.random.SeedSequence]) -> Any:
    function, parcel, arguments, seed = task
    return function(
        _unpacked(parcel) if isinstance(parcel, bytes) else parcel, *arguments, np.random.default_rng(seed)
    )


@lru_cache(maxsize=1)
def _unpacked(parcel: bytes) -> Simulator:
    """A worker unpacks a patient once, however many of its tasks it gets."""
    return pickle.loads(zlib.decompress(parcel))
