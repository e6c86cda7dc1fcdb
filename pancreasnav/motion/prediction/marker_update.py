"""Conditioning an estimate on markers, without those that have migrated."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pancreasnav.motion.evidence.markers import Marker
from pancreasnav.motion.prediction.estimate import Estimate
from pancreasnav.motion.prediction.patterns import closeness
from pancreasnav.motion.prediction.uncertainty import DISAGREEING_MARKER, MARKERS, with_readings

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

    result, kept, migrated = list(markers), list(range(len(markers))), []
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
        migrated.append(index := kept.pop(int(surprise.argmax())))
        fault = f"lies {result[index].miss_mm:.0f} mm from where the rest puts it, and may have migrated"
        result[index] = replace(result[index], fault=fault)
    if any(not markers[index].is_stent for index in kept) or not migrated:
        return updated(kept), result
    # With no marker on its side, the other evidence may as well be what is wrong.
    doubted = [index for index in migrated if not markers[index].is_stent]
    readings = estimate.positions + misses.reshape(-1, 1, 3)[doubted]
    return with_readings(updated(kept), DISAGREEING_MARKER, readings) if doubted else updated(kept), result


def _rows(markers: list[int]) -> np.ndarray:
    return (3 * np.array(markers, dtype=int)[:, None] + np.arange(3)).ravel()
