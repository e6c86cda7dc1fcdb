"""A series of DICOM image slices."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from pathlib import Path

import numpy as np
from pydicom import Dataset

from pancreasnav.errors import InputError
from pancreasnav.geometry import Grid, Image
from pancreasnav.io.dicom.dataset import SAME_PLANE_MM, parsing, plane_affine, read_start, slice_step
from pancreasnav.io.files import check_affine, check_grid_size, entries_of, existing, is_dicom, reading

_MOST_FILES = 20_000
_MOST_NEIGHBOURS = 200
_SAMPLED_FILES = 3


@dataclass(frozen=True, eq=False)
class Slice:
    path: Path
    header: Dataset


class Series:
    """Parallel slices of one size, in order along their normal."""

    def __init__(self, slices: Sequence[Slice]) -> None:
        self.folder = slices[0].path.parent
        with parsing(slices[0].path):
            distinct = list({each.header.SOPInstanceUID: each for each in slices}.values())
            planes = np.array([_affine(each.header) for each in distinct])
            sizes = {(each.header.Columns, each.header.Rows) for each in distinct}
        check_affine(slices[0].path, planes[0])
        if len(sizes) > 1 or not np.allclose(planes[:, :3, :3], planes[0, :3, :3], atol=1e-3):
            raise InputError(
                f"The slices in {self.folder} differ in size or direction. Give one scan's only."
            )
        heights = planes[:, :3, 3] @ planes[0, :3, 2]
        order = np.argsort(heights)
        if (np.diff(heights[order]) <= SAME_PLANE_MM).any():
            raise InputError(f"Several slices in {self.folder} lie at one position. Give one phase only.")
        self.slices = [distinct[index] for index in order]
        self.size, self._planes, self._heights = sizes.pop(), planes[order], heights[order]

    @property
    def header(self) -> Dataset:
        return self.slices[0].header

    @property
    def positions(self) -> np.ndarray:
        """Each slice's first pixel, in RAS."""
        return self._planes[:, :3, 3]

    @cached_property
    def grid(self) -> Grid:
        """It has a slice wherever the series has one, and is skewed if the gantry was tilted."""
        affine, length = self._planes[0].copy(), float(np.ptp(self._heights))
        step = slice_step(self._heights, self.folder) or float(self.header.get("SliceThickness") or 1)
        steps = round(length / step)
        affine[:3, 2] = (self.positions[-1] - self.positions[0]) / steps if steps else affine[:3, 2] * step
        check_grid_size(self.folder, (*self.size, steps + 1))
        return Grid((*self.size, steps + 1), affine)

    def image(self) -> Image:
        """Gaps between unevenly spaced slices are filled by linear interpolation."""
        import SimpleITK as sitk

        values = np.empty(self.grid.shape, np.float32, order="F")
        indices = np.rint(self.grid.to_index(self.positions)[:, 2]).astype(int)
        for index, each in zip(indices, self.slices, strict=True):
            with reading(each.path, "a DICOM image"):
                picture = sitk.ReadImage(str(each.path), imageIO="GDCMImageIO")
                values[:, :, index] = sitk.GetArrayViewFromImage(picture).reshape(self.size[::-1]).T
        for below, above in pairwise(indices):
            between = np.linspace(values[:, :, below], values[:, :, above], above - below + 1, axis=2)
            values[:, :, below + 1 : above] = between[:, :, 1:-1]
        return Image(values, self.grid.affine)


def dicom_files(paths: Iterable[Path]) -> list[Path]:
    """The DICOM files among these files, and directly in these folders."""
    files = [file for path in paths for file in (entries_of(path) if existing(path).is_dir() else [path])]
    if len(files) > _MOST_FILES:
        raise InputError(f"There are {len(files)} files, and the limit is {_MOST_FILES}. Give one scan's.")
    return [file for file in files if file.is_file() and is_dicom(file)]


def series_in(files: Iterable[Path], skip_damaged: bool = False) -> dict[str, list[Slice]]:
    """The image slices of each series, by its UID."""
    found = defaultdict(list)
    for file in files:
        with suppress(*[InputError] * skip_damaged):
            if _is_slice(header := read_start(file)):
                found[str(header.SeriesInstanceUID)].append(Slice(file, header))
    return found


def only_series(paths: Sequence[Path]) -> Series:
    found = series_in(dicom_files(paths))
    if len(found) != 1:
        raise InputError(
            f"{paths[0]} holds {len(found) or 'no'} DICOM image series. Give a folder of one scan, "
            "or a NIfTI, NRRD or MetaImage file."
        )
    return Series(*found.values())


def find_series(uid: str | None, near: Path) -> Series | None:
    """The series with this UID, if it is in the file's folder, in one within it or in one beside it."""
    if not uid:
        return None
    home = near.absolute().parent
    beside = _folders_in(home.parent) if len(home.parents) > 1 else []
    for folder in dict.fromkeys([home, *_folders_in(home), *beside]):
        with suppress(InputError):  # these files were not asked for, so their faults do not count
            entries = entries_of(folder)[:_MOST_FILES]
            if folder == home or uid in series_in(
                dicom_files(filter(Path.is_file, entries[:_SAMPLED_FILES]))
            ):
                found = series_in(dicom_files(filter(Path.is_file, entries)), skip_damaged=True)
                if uid in found:
                    return Series(found[uid])
    return None


def _folders_in(folder: Path) -> list[Path]:
    with suppress(InputError):
        folders = [entry for entry in entries_of(folder) if entry.is_dir()]
        return folders if len(folders) <= _MOST_NEIGHBOURS else []
    return []


def _is_slice(header: Dataset) -> bool:
    needed = ("ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing", "SeriesInstanceUID")
    return (
        all(key in header for key in needed)
        and (header.get("NumberOfFrames") or 1) == 1
        and "LOCALIZER" not in (header.get("ImageType") or ())
        and header.get("Modality") != "RTDOSE"
    )


def _affine(header: Dataset) -> np.ndarray:
    return plane_affine(header.ImageOrientationPatient, header.PixelSpacing, header.ImagePositionPatient)
