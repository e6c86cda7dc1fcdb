"""Ranks within groups."""

import numpy as np


def ranks_within(groups: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Each item's place in its own group, from 0 for the lowest score."""
    order = np.lexsort((scores, groups))
    ranks = np.empty(len(order), int)
    ranks[order] = np.arange(len(order)) - np.searchsorted(groups[order], groups[order])
    return ranks
