"""Ranking candidates by the tail of their errors, with more tries for those still in the running."""

from collections.abc import Callable, Sequence

import numpy as np

FAILURE_MM = 150.0
"""What a failed try counts as while ranking: lost in the abdomen."""

Draw = Callable[[np.ndarray, int], np.ndarray]
"""The errors (candidates, tries, ...) of new tries at the candidates with these numbers."""

Choice = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""Given the runners and their scores, the places of those that stay."""


def p90(errors: np.ndarray) -> np.ndarray:
    """The 90th percentile along the last axis; infinite if more than a tenth of the tries failed."""
    return np.quantile(errors, 0.9, axis=-1, method="inverted_cdf")


def tail(errors: np.ndarray) -> np.ndarray:
    """A steadier P90: a mean of the errors ranked near it, over more ranks the fewer the tries."""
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
    rounds: Sequence[tuple[int, Choice]],
    score: Callable[[np.ndarray], np.ndarray] = tail,
) -> tuple[np.ndarray, np.ndarray]:
    """Successive halving: each round adds tries, then chooses. Returns the survivors and their errors."""
    earlier: list[np.ndarray] = []
    for tries, choose in rounds:
        errors = np.hstack([*earlier, draw(runners, tries)])
        kept = choose(runners, score(errors))
        runners, earlier = runners[kept], [errors[kept]]
    return runners, earlier[0]
