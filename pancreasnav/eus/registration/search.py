"""The global search: many starts on the wall, thinned as they descend to the poses that fit."""

import numpy as np

from pancreasnav.eus.registration import twists
from pancreasnav.eus.registration.drawing import fittest, pick, resample
from pancreasnav.eus.registration.likelihood import Likelihood

_STARTS, _FIRST_BLUR_MM = 30_000, 9.0
_STAGES = ((3000, (7.0, 4.0)), (1200, (2.5,)))  # the poses kept, and the blur of each of their steps
_WIDEST_BEAM_COSINE = 0.35
_SITE_SLACK_MM = 4.0
_MISTAKE_COST = 4.0


def search(likelihood: Likelihood, count: int, rng: np.random.Generator) -> np.ndarray:
    """At most this many poses (7, tries, n), spread over everything that nearly fits each try."""
    effort = likelihood.settings.effort
    starts = _on_the_wall if likelihood.rows.contacts else _anywhere
    poses, blur_mm = starts(likelihood, round(_STARTS * effort), rng), _FIRST_BLUR_MM
    for kept, blurs in _STAGES:
        poses = pick(poses, fittest(likelihood.log_density(poses, blur_mm), round(kept * effort), rng))
        for blur_mm in blurs:
            poses = descend(likelihood, poses, blur_mm)[0]
    tempered = likelihood.log_density(poses) / 2
    return pick(poses, fittest(tempered, min(count, poses.shape[-1]), rng))


def descend(likelihood: Likelihood, poses: np.ndarray, blur_mm: float = 0.0) -> tuple[np.ndarray, np.ndarray]:
    """The poses after one damped Gauss–Newton step, and the Cholesky factors of their information."""
    gradient, information = likelihood.linearise(poses, blur_mm)
    factors = twists.cholesky(information)
    return twists.moved(poses, twists.solve(factors, gradient)), factors


def _on_the_wall(likelihood: Likelihood, count: int, rng: np.random.Generator) -> np.ndarray:
    """Starts at the sites from which the clicked structures are no further than their clicks."""
    atlas, rows = likelihood.atlas, likelihood.rows
    depths = np.linalg.norm(rows.points, axis=-1, keepdims=True)
    shortfall = np.maximum(atlas.site_distances[rows.structures] - depths, 0)
    costs = np.square(shortfall) / (2 * (likelihood.variances + _SITE_SLACK_MM**2))
    cost = np.minimum(costs, _MISTAKE_COST).sum(axis=1)
    sites = atlas.sites.take(resample(np.exp(cost.min(axis=1, keepdims=True) - cost), count, rng), axis=1)
    sites[:4] = twists.product(sites[:4], _even_turns(count, _WIDEST_BEAM_COSINE, rng)[:, None])
    return sites


def _anywhere(likelihood: Likelihood, count: int, rng: np.random.Generator) -> np.ndarray:
    """Starts that each put one click on its structure."""
    grids, rows = likelihood.atlas.grids, likelihood.rows
    anchors = rng.integers(rows.structures.shape[1], size=count)
    structures = rows.structures[:, anchors]
    places = grids.samples[:3, grids.firsts[structures] + rng.integers(grids.counts[structures])]
    turns = _even_turns(count, -1.0, rng)[:, None].repeat(len(structures), axis=1)
    arms = np.einsum("adbn,bna->dbn", twists.axes(turns), rows.points[:, anchors])
    return np.concatenate([turns, places - arms])


def _even_turns(count: int, least_cosine: float, rng: np.random.Generator) -> np.ndarray:
    """Quaternions that leave the y axis within a cone; any run of them covers those turns evenly."""
    steps = 1.2207440846 ** -np.arange(1.0, 4.0)  # the golden ratio's analogue in three dimensions
    shares = np.modf(rng.random((3, 1)) + steps[:, None] * np.arange(count))[0].astype(np.float32)
    sine = np.sqrt(shares[0] * (1 - least_cosine) / 2)
    lengths, angles = np.stack([np.sqrt(1 - sine * sine), sine]), 2 * np.pi * shares[1:]
    return np.concatenate([lengths * np.cos(angles), lengths * np.sin(angles)])
