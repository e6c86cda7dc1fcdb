"""Opening DICOM files, and the geometry that all their kinds share."""

import warnings
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike
from pydicom import Dataset, filereader
from pydicom.dataelem import RawDataElement
from pydicom.uid import DeflatedExplicitVRLittleEndian, ImplicitVRLittleEndian

from pancreasnav.errors import InputError
from pancreasnav.geometry.rigid import pose, unit
from pancreasnav.io.files import LPS_TO_RAS, MOST_FILE_BYTES, reading
from pancreasnav.io.integrity import inflated_size

SAME_PLANE_MM = 0.1

_MOST_INFLATED_BYTES = 2**30
_PIXEL_SPACING, _PIXEL_DATA = 0x00280030, 0x7FE00010
_UNDEFINED_LENGTH = 0xFFFFFFFF
_THINNEST_SLICE_MM = 0.2


@contextmanager
def parsing(path: Path) -> Iterator[None]:
    """pydicom parses a value when it is first used, and warns of every small breach of the standard."""
    with reading(path, "DICOM", MOST_FILE_BYTES), warnings.catch_warnings(action="ignore"):
        yield


def read_start(path: Path) -> Dataset:
    """A file's identifiers and geometry, without the bulk that follows them."""
    with parsing(path):
        return _read(path, lambda tag, *_: int(tag) > _PIXEL_SPACING)


def read_dataset(path: Path, pixels: bool = True) -> Dataset:
    dataset = _read(path, None if pixels else lambda tag, *_: int(tag) >= _PIXEL_DATA)
    if "SOPClassUID" not in dataset and "DirectoryRecordSequence" not in dataset:
        raise ValueError("it has no SOP class")
    last = dataset.get_item(max(dataset.keys()))
    if isinstance(last, RawDataElement) and _UNDEFINED_LENGTH != last.length > len(last.value or b""):
        raise EOFError("it ends inside a value")
    if "TransferSyntaxUID" not in dataset.file_meta:
        dataset.file_meta.TransferSyntaxUID = ImplicitVRLittleEndian
    return dataset


def plane_affine(orientation: ArrayLike, pixel_spacing: ArrayLike, position: ArrayLike) -> np.ndarray:
    """From (column, row, millimetres along the normal) to RAS. DICOM gives the rows' spacing first."""
    along_row, down_column = np.asarray(orientation, dtype=float).reshape(2, 3)
    between_rows, between_columns = np.asarray(pixel_spacing, dtype=float)
    axes = [along_row * between_columns, down_column * between_rows, unit(np.cross(along_row, down_column))]
    return LPS_TO_RAS @ pose(np.column_stack(axes), np.asarray(position, dtype=float))


def distinct_heights(heights: np.ndarray) -> np.ndarray:
    ordered = np.sort(heights)
    return ordered[np.diff(ordered, prepend=-np.inf) > SAME_PLANE_MM]


def slice_step(heights: np.ndarray, source: object, stated: float | None = None) -> float | None:
    """The widest even spacing that has a slice at each of these heights; None for a single plane.

    Unevenly spaced planes so keep their own positions, and the slices between them count as skipped.
    """
    heights = distinct_heights(heights)
    if len(heights) < 2:
        return stated
    gaps, offsets = np.diff(heights), heights - heights[0]
    finer = gaps.min() / np.arange(1, int(gaps.min() / _THINNEST_SLICE_MM) + 2)
    usual = gaps[gaps < 1.5 * gaps.min()].mean()  # positions may have been rounded to a tenth
    for guess in [*([stated] if stated else []), usual, *finer]:
        counts = np.concatenate([[0], np.cumsum(np.rint(gaps / guess))])
        step = offsets[-1] / max(counts[-1], 1)
        if abs(step / guess - 1) < 0.1 and np.abs(offsets - counts * step).max() <= SAME_PLANE_MM * 1.001:
            return float(step)
    raise InputError(f"The slices of {source} lie at no usable spacing. Export it again.")


def _read(path: Path, stop_when: Callable[..., bool] | None) -> Dataset:
    """pydicom inflates a deflated file in one piece, however little of it is wanted (PS3.5 A.5)."""
    with path.open("rb") as file:
        filereader.read_preamble(file, force=True)  # old exports have none
        meta = filereader.read_dataset(file, False, True, stop_when=lambda tag, *_: tag.group != 2)
        deflated = meta.get("TransferSyntaxUID") == DeflatedExplicitVRLittleEndian
        if deflated and inflated_size(file, _MOST_INFLATED_BYTES, -zlib.MAX_WBITS) > _MOST_INFLATED_BYTES:
            raise InputError(
                f"{path} is deflated, and the limit is {_MOST_INFLATED_BYTES >> 30} GiB once expanded. "
                "Export only the structures needed."
            )
        file.seek(0)
        return filereader.read_partial(file, stop_when, force=True)
