"""DICOM SEG, binary, fractional or label map, decoded a frame at a time."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from pydicom import Dataset
from pydicom.pixels import iter_pixels

from pancreasnav.anatomy import Segment
from pancreasnav.errors import InputError
from pancreasnav.geometry import Grid, Mask
from pancreasnav.io.contents import Contents
from pancreasnav.io.dicom.dataset import plane_affine, slice_step
from pancreasnav.io.dicom.rois import series_uid
from pancreasnav.io.files import check_affine, check_grid_size
from pancreasnav.io.identifiers import anonymous
from pancreasnav.io.terminology import term_words
from pancreasnav.io.voxels.runs import Runs, find_runs


def read_seg(dataset: Dataset, path: Path) -> Contents:
    groups = list(dataset.PerFrameFunctionalGroupsSequence)
    if (count := int(dataset.get("NumberOfFrames") or 1)) != len(groups):
        raise InputError(f"{path} describes {len(groups)} frames but holds {count}. Export it again.")
    grid, slices = seg_grid(dataset, path)
    label_map = dataset.SegmentationType == "LABELMAP"
    half = (dataset.get("MaximumFractionalValue") or 1) / 2
    found = defaultdict(list)
    for group, index, frame in zip(groups, slices, _frames(dataset, count), strict=True):
        number = (
            0 if label_map else _item(dataset, group, "SegmentIdentificationSequence").ReferencedSegmentNumber
        )
        # A label map's values move up by one, since its segment 0 need not be the background.
        values = frame.astype(np.int32) + 1 if label_map else (frame >= half).view(np.uint8)
        runs = find_runs([values.ravel()], grid, path)
        found[number].append((index, runs.starts + index * frame.size, runs.lengths, runs.labels))
    segments = []
    for item in dataset.SegmentSequence:
        term = _term(item)
        if label_map and (item.SegmentNumber == dataset.get("PixelPaddingValue") or term == "Background"):
            continue
        mask = _mask(
            found[0 if label_map else item.SegmentNumber], item.SegmentNumber + 1 if label_map else 1, grid
        )
        segments.append(Segment(str(item.get("SegmentLabel") or f"Segment {item.SegmentNumber}"), mask, term))
    frame_uid = anonymous(dataset.get("FrameOfReferenceUID"))
    return Contents(segments, grid, frame_of_reference=frame_uid, image_id=anonymous(series_uid(dataset)))


def seg_grid(dataset: Dataset, path: Path) -> tuple[Grid, np.ndarray]:
    """The grid that holds all frames, and each frame's slice in it. Empty frames are usually left out."""
    groups = dataset.PerFrameFunctionalGroupsSequence
    planes = np.array([_affine(dataset, group) for group in groups])
    check_affine(path, planes[0])
    if not np.allclose(planes[:, :3, :3], planes[0, :3, :3], atol=1e-3):
        raise InputError(
            f"The frames of {path} differ in spacing or direction. Export it on one scan's slices."
        )
    heights = planes[:, :3, 3] @ planes[0, :3, 2]
    measures = _item(dataset, groups[0], "PixelMeasuresSequence")
    stated = abs(float(measures.get("SpacingBetweenSlices") or 0)) or None
    step = slice_step(heights, path, stated) or float(measures.get("SliceThickness") or 1)
    slices = np.rint((heights - heights.min()) / step).astype(int)
    affine = planes[heights.argmin()].copy()
    reach = planes[heights.argmax(), :3, 3] - affine[:3, 3]
    affine[:3, 2] = reach / slices.max() if slices.max() else affine[:3, 2] * step
    grid = Grid((int(dataset.Columns), int(dataset.Rows), int(slices.max()) + 1), affine)
    check_grid_size(path, grid.shape)
    if np.abs(grid.to_index(planes[:, :3, 3])[:, :2]).max() > 0.5:
        raise InputError(
            f"The frames of {path} are shifted against each other. Export it on one scan's slices."
        )
    return grid, slices


def _frames(dataset: Dataset, count: int) -> Iterator[np.ndarray]:
    if dataset.BitsAllocated != 1 or dataset.file_meta.TransferSyntaxUID.is_compressed:
        yield from iter_pixels(dataset)
        return
    # pydicom 3.0 misplaces one-bit frames that do not start on a whole byte.
    packed, size = np.frombuffer(dataset.PixelData, np.uint8), dataset.Rows * dataset.Columns
    for start in range(0, count * size, size):
        bits = np.unpackbits(packed[start // 8 : (start + size + 7) // 8], bitorder="little")
        yield bits[start % 8 : start % 8 + size].reshape(dataset.Rows, dataset.Columns)


def _mask(frames: list[tuple[int, np.ndarray, np.ndarray, np.ndarray]], value: int, grid: Grid) -> Mask:
    ordered = [parts for _, parts in sorted({index: parts for index, *parts in frames}.items())]
    starts, lengths, labels = map(np.concatenate, zip([np.empty(0, int)] * 3, *ordered, strict=True))
    return Runs(grid, starts, lengths, labels).mask([value])


def _item(dataset: Dataset, group: Dataset, keyword: str) -> Dataset:
    """A functional group is either the frame's own or shared by all."""
    return (group.get(keyword) or dataset.SharedFunctionalGroupsSequence[0][keyword].value)[0]


def _affine(dataset: Dataset, group: Dataset) -> np.ndarray:
    return plane_affine(
        _item(dataset, group, "PlaneOrientationSequence").ImageOrientationPatient,
        _item(dataset, group, "PixelMeasuresSequence").PixelSpacing,
        _item(dataset, group, "PlanePositionSequence").ImagePositionPatient,
    )


def _term(segment: Dataset) -> str | None:
    def first(owner: Dataset, keyword: str) -> Dataset:
        return (owner.get(keyword) or [Dataset()])[0]

    kind = first(segment, "SegmentedPropertyTypeCodeSequence")
    codes = (
        kind,
        first(kind, "SegmentedPropertyTypeModifierCodeSequence"),
        first(segment, "AnatomicRegionSequence"),
    )
    return term_words(*(str(code.get("CodeMeaning", "")) for code in codes))
