"""The global search: many starts on the wall, thinned as they descend to the poses that fit."""

import numpy as np

from pancreasnav.eus import twists
from pancreasnav.eus.likelihood import Likelihood

STARTS = 40_000
FIRST_BLUR = 9.0
STAGES = ((4000, (7.0, 4.0)), (1500, (2.5, 0.0)))
HEAT = 0.7
SLACK = 4.0
_WIDEST_BEAM_COSINE = 0.35


def search(likelihood: Likelihood, effort: float, rng: np.random.Generator) -> np.ndarray:
    """Poses (7, tries, n) spread over everything that nearly fits each try."""
    count = scaled(STARTS, effort)
    poses = (_on_the_wall if likelihood.contacts else _anywhere)(likelihood, count, rng)
    log_density = likelihood.log_density(poses, FIRST_BLUR)
    for count, blurs in STAGES:
        poses = pick(poses, fittest(log_density * HEAT, scaled(count, effort), rng))
        for blur_mm in blurs:
            poses = descend(likelihood, poses, blur_mm)
        log_density = likelihood.log_density(poses, blurs[-1])
    return poses, log_density


def descend(likelihood: Likelihood, poses: np.ndarray, blur_mm: float = 0.0) -> np.ndarray:
    """One damped Gauss–Newton step."""
    _, gradient, information = likelihood.linearise(poses, blur_mm)
    return twists.moved(poses, twists.solve(twists.cholesky(information), gradient))


def scaled(count: int, effort: float) -> int:
    return max(8, round(count * effort))


def fittest(log_weights: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Columns drawn by weight from each row, without replacement."""
    keys = np.log(rng.standard_exponential(log_weights.shape[1], np.float32) + 1e-30) - log_weights
    return np.sort(np.argpartition(keys, count - 1, axis=1)[:, :count], axis=1)


def resample(weights: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Columns drawn by weight from each row, at even steps through the weights."""
    totals = np.cumsum(weights, axis=1, dtype=float)
    copies = np.diff(np.floor(totals / totals[:, -1:] * count + rng.random()).astype(int), axis=1, prepend=0)
    return np.repeat(np.arange(weights.size), copies.ravel()).reshape(-1, count) % weights.shape[1]


def pick(values: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Each try's own columns of values (..., tries, n)."""
    flat = columns + values.shape[-1] * np.arange(len(columns))[:, None]
    return values.reshape(*values.shape[:-2], -1).take(flat, axis=-1)


def _on_the_wall(likelihood: Likelihood, count: int, rng: np.random.Generator) -> np.ndarray:
    """Starts at the sites from which the clicked structures are no further than their clicks."""
    atlas = likelihood.atlas
    depths = np.linalg.norm(likelihood.points, axis=-1, keepdims=True)
    shortfall = np.maximum(atlas.site_distances[likelihood.structures] - depths, 0)
    cost = np.minimum(np.square(shortfall) / (2 * (likelihood.variances + SLACK**2)), 4).sum(axis=1)
    sites = atlas.sites.take(resample(np.exp(cost.min(axis=1, keepdims=True) - cost), count, rng), axis=1)
    sites[:4] = twists.product(sites[:4], _even_turns(count, _WIDEST_BEAM_COSINE, rng)[:, None])
    return sites


def _anywhere(likelihood: Likelihood, count: int, rng: np.random.Generator) -> np.ndarray:
    """Starts that each put one click on its structure."""
    grids = likelihood.atlas.grids
    anchors = np.arange(count) % likelihood.structures.shape[1]
    structures = likelihood.structures[:, anchors]
    places = grids.samples[:3, grids.firsts[structures] + rng.integers(grids.counts[structures])]
    turns = _even_turns(count, -1.0, rng)[:, None].repeat(len(structures), axis=1)
    arms = np.einsum("adbn,bna->dbn", twists.axes(turns), likelihood.points[:, anchors])
    return np.concatenate([turns, places - arms])


def _even_turns(count: int, least_cosine: float, rng: np.random.Generator) -> np.ndarray:
    """Quaternions that leave the y axis within a cone; any run of them covers those turns evenly."""
    steps = 1.2207440846 ** -np.arange(1.0, 4.0)  # the golden ratio's analogue in three dimensions
    cone, first, second = np.modf(rng.random((3, 1)) + steps[:, None] * np.arange(count))[0].astype("f4")
    sine = np.sqrt(cone * (1 - least_cosine) / 2)
    cosine = np.sqrt(1 - sine * sine)
    first, second = 2 * np.pi * first, 2 * np.pi * second
    return np.stack(
        [cosine * np.cos(first), sine * np.cos(second), cosine * np.sin(first), sine * np.sin(second)]
    )
