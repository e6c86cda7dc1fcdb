"""Weighted samples of the posterior, by importance sampling from bumps laid over what the search found."""

from dataclasses import dataclass

import numpy as np

from pancreasnav.eus import twists
from pancreasnav.eus.centring import centring_weights
from pancreasnav.eus.likelihood import Likelihood
from pancreasnav.eus.search import descend, fittest, pick, resample, scaled, search

_FREEDOM = 6  # of each bump's Student distribution
BUMPS = 160
DRAWS = 32
CUTS = 1500
ROUNDS = 2
HEAT2 = 0.5
WIDE = 1.0
TEMPER = 0.7
_PAIRS_AT_ONCE = 32_000


@dataclass(frozen=True, eq=False)
class Bumps:
    """Student distributions of twists about `centres` (7, tries, m), with these Cholesky factors of precision."""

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
            # With w the first image, the Student density is (w² / |images|²)⁶, and the uniform one w⁶.
            size = twists.dot(images, images)
            root = np.maximum(np.abs(images[0]) / size, 1e-5)
            cube = root * root * root
            sums.append(heights @ (cube * cube))
        return np.concatenate(sums, axis=-1)[:, 0]


def sample(likelihood: Likelihood, effort: float, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Poses (7, tries, n), and their weights (tries, n), which sum to one for each try."""
    found, log_density = search(likelihood, effort, rng)
    count = scaled(BUMPS, effort**0.5)
    draws = scaled(DRAWS, effort**0.3)
    centres = pick(found, fittest(log_density * HEAT2, min(count, found.shape[-1]), rng))
    rounds = []
    poses = np.zeros((*centres.shape[:2], 0), np.float32)
    log_density = proposed = poses[0]
    for number in range(ROUNDS):
        _, gradient, information = likelihood.linearise(centres)
        factors = twists.cholesky(information)
        bumps = Bumps(twists.moved(centres, twists.solve(factors, gradient)), factors / WIDE)
        drawn = bumps.draw(draws, rng)
        earlier = sum((old.density(drawn) for old in rounds), np.zeros(drawn.shape[1:], np.float32))
        poses = np.concatenate([poses, drawn], axis=-1)
        proposed = np.hstack([proposed, earlier]) + bumps.density(poses)
        log_density = np.hstack([log_density, likelihood.log_density(drawn)])
        rounds.append(bumps)
        log_weights = log_density - np.log(proposed)
        weights = np.exp(np.maximum(log_weights - log_weights.max(axis=1, keepdims=True), -60))
        centres = pick(poses, resample(weights**TEMPER, count, rng))
    weights = np.minimum(weights, weights.mean(axis=1, keepdims=True) * weights.shape[1] ** 0.5)
    poses = pick(poses, resample(weights, scaled(CUTS, effort**0.75), rng))
    weights = centring_weights(likelihood, poses).astype(np.float32)
    return poses, weights / weights.sum(axis=1, keepdims=True)
