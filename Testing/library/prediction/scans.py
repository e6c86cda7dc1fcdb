"""A CT and a CBCT of the phantom whose organs have moved by a known way against the spine."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

import pancreasnav as pn
from pancreasnav.geometry import Grid, Image
from pancreasnav.geometry.rigid import pose
from pancreasnav.phantom.breathing import carrier_of, moved

BREATH = np.array([1.0, -3.0, -11.0])
FRAME = pose(translation=(120.0, -250.0, 610.0))


def daily_anatomy(phantom):
    """In the planning frame. The aorta stays, and the phantom's spine with it."""
    return moved(phantom, lambda name, _: BREATH * (carrier_of(name) != "aorta"))


def cbct_of(anatomy, centre):
    """130 mm long, in the planning frame. The gland is as dense as in life, and its tumour does not show."""
    grid = Grid.around(centre + np.array([[-190, -130, -65], [150, 130, 65]]), (1.6, 1.6, 2.5))
    image = pn.phantom.cbct(anatomy, grid)
    gland = ndimage.gaussian_filter(anatomy["pancreas"].mask_on(grid).on(grid).voxels * 110.0, 1.0)
    return Image(np.float32(image.values + gland), image.affine)


def elsewhere(image, frame=FRAME):
    return replace(image, affine=frame @ image.affine)


def with_metal(image, points, radius_mm=2.2):
    values, centres = image.values.astype(np.float32), image.grid.centres()
    for point in points:
        near = (np.abs(centres - point) < 3 * radius_mm).all(axis=-1)
        values[near] += 3500 * np.exp(-(((centres[near] - point) / radius_mm) ** 2).sum(axis=1))
    return replace(image, values=values)
