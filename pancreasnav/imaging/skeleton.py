"""Which parts of a planning CT stay with the skeleton, and which are free to slide against it."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from pancreasnav.geometry import Image
from pancreasnav.imaging.preprocessing import Body
from pancreasnav.imaging.resampling import binned, local_mean, smoothed

_BONE_HU = 170.0
_VERTEBRAL_BODY_MM, _POSTERIOR_ELEMENTS_MM = (24.0, 28.0), (45.0, 55.0)  # half-widths along R and A
_RIB_DEPTH_MM = 35.0
_FROM_BONE_MM, _FROM_SKIN_MM = (3.0, 17.0), (12.0, 32.0)  # over which mobility rises from 0 to 1


class Skeleton(NamedTuple):
    """Two maps on 4 mm voxels: `spine` is 1 in the vertebrae, and `mobility` is 1 among the viscera."""

    spine: Image
    mobility: Image


def find_skeleton(body: Body) -> Skeleton:
    """Contrast makes vessels and kidneys as bright as bone, so bone is told by its place as well."""
    ct = binned(body.image, 2)
    inside, step = binned(Image(body.inside, body.image.affine), 2).values > 0.5, ct.grid.spacing[0]
    right, front = _from_spine(ct.values, inside, step)
    widths = [
        np.where(front > 0, *both) for both in zip(_VERTEBRAL_BODY_MM, _POSTERIOR_ELEMENTS_MM, strict=True)
    ]
    column = inside & (np.hypot(right / widths[0], front / widths[1]) < 1)
    framed = np.pad(inside, ((1, 1), (1, 1), (0, 0)))
    depth = np.stack([ndimage.distance_transform_edt(each, step) for each in framed.T]).T[1:-1, 1:-1]
    bone = inside & (ct.values > _BONE_HU) & (column | (depth < _RIB_DEPTH_MM))
    density = smoothed(bone, 5.0 / step)
    # The back's muscles lie behind a line that gives way to the kidneys on either side.
    back = front < -8 - 0.6 * np.clip(np.abs(right) - 15, 0, 30)
    from_bone = ndimage.distance_transform_edt(~(bone | back | (column & (density > 0.3))), step)
    mobility = np.interp(from_bone, _FROM_BONE_MM, (0, 1)) * np.interp(depth, _FROM_SKIN_MM, (0, 1))
    spine = (column & (density > 0.1)).astype(np.float32)
    return Skeleton(Image(spine, ct.affine), Image(local_mean(mobility, inside, 0.7) * inside, ct.affine))


def _from_spine(values: np.ndarray, inside: np.ndarray, step: float) -> tuple[np.ndarray, np.ndarray]:
    """Each voxel's way along R and along A from the densest column in the back's midline."""
    x, y = (step * axis.astype(np.float32) for axis in np.ogrid[: values.shape[0], : values.shape[1], :1][:2])
    area = inside.sum(axis=2, keepdims=True) / np.count_nonzero(inside)
    middle_x, middle_y = (area * x).sum(), (area * y).sum()
    thickness = np.sqrt((area * (y - middle_y) ** 2).sum())
    expected = np.exp(-0.5 * ((x - middle_x) / 40) ** 2 - 0.5 * ((y - middle_y) / thickness / 0.8 + 0.9) ** 2)
    density = smoothed(np.clip(values - 120, 0, 130) * inside, np.array([12.0, 16.0, 40.0]) / step)
    weights = (density * expected + 1e-3 * expected) ** 4
    weights /= weights.sum(axis=(0, 1))
    return x - (weights * x).sum(axis=(0, 1)), y - (weights * y).sum(axis=(0, 1))
