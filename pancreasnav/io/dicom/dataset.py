"""Opening DICOM files, and the geometry that all their kinds share."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike
from pydicom import Dataset, dcmread
from pydicom.dataelem import RawDataElement
from pydicom.uid import ImplicitVRLittleEndian

from pancreasnav.errors import InputError
from pancreasnav.geometry.rigid import pose, unit
from pancreasnav.io.files import LPS_TO_RAS, MOST_FILE_BYTES, reading

SAME_PLANE_MM = 0.1

_UNDEFINED_LENGTH = 0xFFFFFFFF
_THINNEST_SLICE_MM = 0.2


@contextmanager
def parsing(path: Path) -> Iterator[None]:
    """pydicom parses a value when it is first used, and warns of every small breach of the standard."""
    with reading(path, "DICOM", MOST_FILE_BYTES), warnings.catch_warnings(action="ignore"):
        yield


def read_dataset(path: Path, pixels: bool = True) -> Dataset:
    dataset = dcmread(path, force=True, stop_before_pixels=not pixels)  # old exports have no preamble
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
