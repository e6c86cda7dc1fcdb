"""Weighted samples of the posterior, by importance sampling from bumps laid over what the search found."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pancreasnav.eus.registration import twists
from pancreasnav.eus.registration.centring import centring_weights
from pancreasnav.eus.registration.drawing import pick, resample, thin
from pancreasnav.eus.registration.likelihood import Likelihood
from pancreasnav.eus.registration.search import descend, search

_FREEDOM = 6  # of each bump's Student distribution
_ROUNDS, _BUMPS, _DRAWS = 3, 100, 30
_TEMPER = 0.7
_KEPT = 1600
_PAIRS_AT_ONCE = 32_000


@dataclass(frozen=True, eq=False)
class Bumps:
    """Student distributions of twists about `centres` (7, tries, m), with Cholesky factors of precision."""

    centres: np.ndarray
    factors: np.ndarray

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """This many poses from each bump."""
        shape = (1, count, self.centres.shape[2])
        noise = rng.standard_normal((6, *shape), np.float32)
        noise /= np.sqrt(rng.standard_gamma(_FREEDOM / 2, shape, np.float32) * (2 / _FREEDOM))
        drawn = twists.moved(self.centres[:, :, None], twists.solve_upper(self.factors[:, :, :, None], noise))
        return drawn.reshape(*drawn.shape[:2], -1)

    def density(self, poses: np.ndarray) -> np.ndarray:
        """The sum of the bumps at each pose (tries, n), against a uniform measure and up to a constant."""
        charts = twists.charts(self.centres)
        charts[..., 1:, :] = self.factors.transpose(2, 3, 0, 1) @ charts[..., 1:, :] / _FREEDOM**0.5
        charts = np.ascontiguousarray(charts.transpose(2, 0, 1, 3))
        heights = np.diagonal(self.factors).prod(axis=-1)[:, None]
        duals = twists.dual_quaternions(poses).transpose(1, 0, 2)
        step = max(64, _PAIRS_AT_ONCE // heights.size)
        sums = []
        for start in range(0, duals.shape[-1], step):
            images = charts @ duals[..., start : start + step]
            # With w the first image, the Student density is (w² / |images|²)⁶ in twists, of which
            # a uniform measure of poses holds a density w⁶.
            size = twists.dot(images, images)
            root = np.maximum(np.abs(images[0]) / size, 1e-5)
            cube = root * root * root
            sums.append(heights @ (cube * cube))
        return np.concatenate(sums, axis=-1)[:, 0]


class Samples(NamedTuple):
    """Poses (7, tries, n), and their weights (tries, n), which sum to one for each try.

    `log_evidence` (tries) is how likely the clicks are under all poses together, up to a constant that is
    the same for any clicks on the same structures, and for any effort.
    """

    poses: np.ndarray
    weights: np.ndarray
    log_evidence: np.ndarray


def sample(likelihood: Likelihood, rng: np.random.Generator) -> Samples:
    settings = likelihood.settings
    count, draws = round(_BUMPS * settings.effort**0.55), round(_DRAWS * settings.effort**0.3)
    poses, weights, log_evidence = _adaptive_sample(likelihood, search(likelihood, count, rng), draws, rng)
    kept, weights = thin(weights, round(_KEPT * settings.effort**0.7), rng)
    poses = pick(poses, kept)
    weights = weights / weights.sum(axis=1, keepdims=True)
    if settings.centring:
        weights = weights * centring_weights(likelihood, poses)
    totals = weights.sum(axis=1)
    return Samples(poses, (weights / totals[:, None]).astype(np.float32), log_evidence + np.log(totals))


def _adaptive_sample(
    likelihood: Likelihood, centres: np.ndarray, draws: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each round lays its bumps where earlier ones found weight; every pose is weighed against them all."""
    rounds: list[Bumps] = []
    poses = np.zeros((*centres.shape[:2], 0), np.float32)
    log_density = proposed = poses[0]
    for _ in range(_ROUNDS):
        bumps = Bumps(*descend(likelihood, centres))
        drawn = bumps.draw(draws, rng)
        earlier = sum((old.density(drawn) for old in rounds), np.zeros_like(drawn[0]))
        rounds.append(bumps)
        poses = np.concatenate([poses, drawn], axis=-1)
        proposed = np.hstack([proposed, earlier]) + bumps.density(poses)
        log_density = np.hstack([log_density, likelihood.log_density(drawn)])
        log_weights = log_density - np.log(proposed)
        weights = np.exp(np.maximum(log_weights - log_weights.max(axis=1, keepdims=True), -60))
        centres = pick(poses, resample(weights**_TEMPER, centres.shape[-1], rng))
    # Truncation keeps one lucky draw in a bump's tail from taking all the weight.
    weights = np.minimum(weights, weights.mean(axis=1, keepdims=True) * weights.shape[1] ** 0.5)
    return poses, weights, log_weights.max(axis=1) + np.log(weights.sum(axis=1) / draws)
