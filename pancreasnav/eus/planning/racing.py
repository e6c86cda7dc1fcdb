"""Ranking candidates by the tail of their errors, and giving more tries only to those still in the running."""

from collections.abc import Callable, Sequence

import numpy as np

FAILURE_MM = 150.0
"""What a failed try counts as while ranking: lost in the abdomen."""

Draw = Callable[[np.ndarray, int], np.ndarray]
"""The errors (candidates, tries) of new tries at the candidates with these numbers."""


def p90(errors: np.ndarray) -> np.ndarray:
    """The 90th percentile along the last axis; infinite if more than a tenth of the tries failed."""
    return np.quantile(errors, 0.9, axis=-1, method="inverted_cdf")


def tail(errors: np.ndarray) -> np.ndarray:
    """A steadier stand-in for the P90: a mean of the errors ranked near it, over more ranks the fewer the tries."""
    tries = errors.shape[-1]
    weights = np.exp(-0.5 * tries * ((np.arange(tries) + 0.5) / tries - 0.9) ** 2 / 0.6**2)
    return np.exp(np.log(np.sort(errors, axis=-1).clip(1e-3, FAILURE_MM)) @ (weights / weights.sum()))


def ranks_within(groups: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Each candidate's place in its own group, from 0 for the lowest score."""
    order = np.lexsort((scores, groups))
    ranks = np.empty(len(order), int)
    ranks[order] = np.arange(len(order)) - np.searchsorted(groups[order], groups[order])
    return ranks


def race(
    draw: Draw,
    runners: np.ndarray,
    rounds: Sequence[tuple[int, int]],
    choose: Callable[[np.ndarray, np.ndarray, int], np.ndarray] | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Successive halving. Each round adds its tries and then keeps its number of runners.

    Returns the survivors, best first, and all their errors. `choose(runners, scores, count)` gives the
    places of those to keep, by default the lowest scores.
    """
    errors = np.empty((len(runners), 0), np.float32)
    for tries, count in rounds:
        errors = np.hstack([errors, draw(runners, tries)])
        scores = tail(errors)
        kept = np.argsort(scores, kind="stable")[:count] if choose is None else choose(runners, scores, count)
        runners, errors = runners[kept], errors[kept]
    return runners, errors
