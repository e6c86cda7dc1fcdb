"""Drawing columns by weight from each row of a table (tries, n)."""

import numpy as np


def fittest(log_weights: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Columns drawn by weight, without replacement."""
    keys = np.log(rng.standard_exponential(log_weights.shape[1], np.float32) + 1e-30) - log_weights
    return np.sort(np.argpartition(keys, count - 1, axis=1)[:, :count], axis=1)


def resample(weights: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Columns drawn at even steps through the weights."""
    totals = np.cumsum(weights, axis=1, dtype=float)
    copies = np.diff(np.floor(totals / totals[:, -1:] * count + rng.random()).astype(int), axis=1, prepend=0)
    return np.repeat(np.arange(weights.size), copies.ravel()).reshape(-1, count) % weights.shape[1]


def thin(weights: np.ndarray, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Fewer columns, with weights that stand for all. A heavy column is kept once rather than repeated."""
    chances = weights
    for _ in range(3):
        chances = np.minimum(weights, chances.sum(axis=1, keepdims=True) / count)
    columns = resample(chances, count, rng)
    return columns, pick(weights / chances, columns)


def pick(values: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Each try's own columns of values (..., tries, n)."""
    flat = columns + values.shape[-1] * np.arange(len(columns))[:, None]
    return values.reshape(*values.shape[:-2], -1).take(flat, axis=-1)
