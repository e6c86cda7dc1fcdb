"""The types of voxel that image files hold."""

import numpy as np

from pancreasnav.errors import InputError


def storable(values: np.ndarray) -> np.ndarray:
    """The same values in this machine's byte order, as integers or as floats of four or eight bytes."""
    kind, size = values.dtype.kind, values.dtype.itemsize
    if kind not in "biuf":
        raise InputError(f"An image of {values.dtype} cannot be written. Give real numbers.")
    if kind == "b":
        return values.view(np.uint8)
    return values.astype(f"{kind}{min(max(size, 4), 8) if kind == 'f' else size}", copy=False)
