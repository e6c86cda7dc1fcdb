"""Measuring one fit, and saying in words why it should be looked at."""

import numpy as np

from pancreasnav.geometry.metrics import surface_distances
from pancreasnav.geometry.surface import Surface
from pancreasnav.motion.model import FitQuality
from pancreasnav.shape import folded_triangles

Pair = tuple[Surface, Surface]
"""A fit and its target."""

_FEWEST_SAMPLES = 1000
_MOST_VOLUME_CHANGE = 0.25
_MOST_MOTION_MM = 50.0


def judge(patient: int, fraction: float, name: str, pair: Pair, first: Pair | None) -> FitQuality:
    """`first` is the patient's first phase, unless this is that phase."""
    fit, target = pair
    distances = surface_distances(fit, target, max(len(fit.vertices) // 2, _FEWEST_SAMPLES))
    folded, spacing = folded_triangles(fit), np.sqrt(fit.area / len(fit.vertices))
    flags = {
        "poor fit": distances.md_mm > max(0.3, 0.08 * spacing) or distances.hd95_mm > max(1.5, 0.3 * spacing),
        "misses a part": distances.hd_mm > max(8.0, 1.5 * spacing),
        "folded": folded > 0,
        "cut off": target.cut.any(),
    }
    if first is not None:
        reference = first[0]
        flags["a copy of the first phase"] = np.array_equal(target.vertices, first[1].vertices)
        motion = np.linalg.norm(fit.vertices - reference.vertices, axis=1).mean()
        change = fit.volume / reference.volume - 1
        flags[f"volume differs by {change:+.0%} from the first phase"] = abs(change) > _MOST_VOLUME_CHANGE
        flags[f"moves {motion:.0f} mm"] = motion > _MOST_MOTION_MM
    return FitQuality(
        patient,
        fraction,
        name,
        distances.md_mm,
        distances.hd95_mm,
        distances.hd_mm,
        folded,
        fit.volume / 1000,
        tuple(reason for reason, applies in flags.items() if applies),
    )
