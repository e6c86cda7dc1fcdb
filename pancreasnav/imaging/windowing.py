"""Choosing the grey values to show, on a scan whose scale is unknown."""

import numpy as np

from pancreasnav.geometry import Grid, Image
from pancreasnav.imaging.resampling import values_at

_REACH_MM, _STEP_MM = 40.0, 4.0


def soft_tissue_window(image: Image, centre: np.ndarray) -> tuple[float, float]:
    """The values for black and for white that show fat against soft tissue round an RAS point (3,)."""
    points = Grid.around(centre + _REACH_MM * np.array([[-1], [1]]), _STEP_MM).centres()
    low, middle, high = np.nanpercentile(values_at(image, points), (30, 55, 80))
    half_width = 2.5 * max(min(high - middle, middle - low), 0.25 * (high - low), 1e-6)
    return float(middle - 2 * half_width), float(middle + 2 * half_width)
