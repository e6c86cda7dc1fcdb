"""Conditioning an estimate on markers, without those that have migrated."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import softmax

from pancreasnav.motion.evidence.markers import Marker
from pancreasnav.motion.prediction.estimate import Estimate
from pancreasnav.motion.prediction.patterns import closeness
from pancreasnav.motion.prediction.priors import Priors
from pancreasnav.motion.prediction.uncertainty import MARKERS, MIGRATION, with_chance

_CHI_SQUARED = 14.2  # which a sound marker passes 3 times in 1,000


def with_markers(
    estimate: Estimate, nodes: np.ndarray, markers: Sequence[Marker]
) -> tuple[Estimate, list[Marker]]:
    """The Kalman update of every part of the error, and the markers with their misses and faults.

    `nodes` (n, 3) are the target's in the plan. All the markers were seen on the day, and one that all
    the other evidence contradicts has migrated.
    """
    priors = estimate.field.priors
    sizes = [
        np.hypot(priors.stent_mm if one.is_stent else priors.marker_mm, priors.marker_strain * one.outside_mm)
        for one in markers
    ]
    noise = np.repeat(sizes, 3) ** 2
    points = np.array([one.planned for one in markers])
    misses = (np.array([one.daily for one in markers]) - estimate.tissue_at(points)).ravel()
    observes = np.kron(closeness(points, nodes), np.eye(3))
    covariance = observes @ estimate.covariance @ observes.T + np.diag(noise)

    def updated(kept: list[int]) -> Estimate:
        rows = _rows(kept)
        gain = estimate.covariance @ observes[rows].T @ np.linalg.inv(covariance[np.ix_(rows, rows)])
        left = np.eye(len(gain)) - gain @ observes[rows]
        parts = {name: left @ part @ left.T for name, part in estimate.parts.items()}
        moved = replace(
            estimate, positions=estimate.positions + (gain @ misses[rows]).reshape(-1, 3), parts=parts
        )
        return moved.with_part(MARKERS, (gain * noise[rows]) @ gain.T)

    result, kept = list(markers), list(range(len(markers)))
    while kept:
        rows = _rows(kept)
        precision = np.linalg.inv(covariance[np.ix_(rows, rows)])
        pulls = (precision @ misses[rows]).reshape(-1, 3)
        own = np.einsum("aiaj->aij", precision.reshape(len(kept), 3, len(kept), 3))
        left_out = np.linalg.solve(own, pulls[..., None])[..., 0]  # each one's miss, given all the others
        lengths = np.linalg.norm(left_out, axis=1)
        for index, length in zip(kept, lengths.tolist(), strict=True):
            result[index] = replace(markers[index], miss_mm=length)
        surprise = np.vecdot(left_out, pulls) * (lengths > priors.migration_mm)
        if surprise.max() < _CHI_SQUARED:
            break
        index = kept.pop(int(surprise.argmax()))
        fault = f"lies {result[index].miss_mm:.0f} mm from where the rest puts it, and may have migrated"
        result[index] = replace(result[index], fault=fault)
    final, metal = updated(kept), [index for index, one in enumerate(markers) if not one.is_stent]
    sound = [index for index in metal if index in kept]
    # Unless two markers vouch for each other, either a marker or the other evidence may be what is wrong.
    for index in sound if len(sound) == 1 else [] if sound else metal:
        rows = _rows([index])
        has_migrated = _migration_probability(misses[rows], covariance[np.ix_(rows, rows)], priors)
        other = (
            updated([one for one in kept if one != index]).positions
            if sound
            else estimate.positions + misses[rows]
        )
        final = with_chance(final, MIGRATION, other, has_migrated if sound else 1 - has_migrated)
    return final, result


def _migration_probability(miss: np.ndarray, covariance: np.ndarray, priors: Priors) -> float:
    """Against a sound marker, with the other evidence as good as it says or, now and then, far worse."""
    causes = (
        (priors.migration_chance, covariance + priors.migration_size_mm**2 * np.eye(3)),
        (1.0, covariance),
        (priors.failure_chance, priors.failure_factor**2 * covariance),
    )
    logs = [
        np.log(chance) - (miss @ np.linalg.solve(spread, miss) + np.linalg.slogdet(spread)[1]) / 2
        for chance, spread in causes
    ]
    return float(softmax(logs)[0])


def _rows(markers: list[int]) -> np.ndarray:
    return (3 * np.array(markers, dtype=int)[:, None] + np.arange(3)).ravel()
