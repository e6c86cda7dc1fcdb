"""What an RTSTRUCT says, as arrays: its regions' contours and the scan that they were drawn on."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pydicom import Dataset

from pancreasnav.errors import InputError
from pancreasnav.geometry import Grid
from pancreasnav.io.dicom.planes import plane_affine
from pancreasnav.io.files import LPS_TO_RAS, MOST_STRUCTURES, check_affine, check_grid_size

_CONTOUR_DATA = 0x30060050
_OPEN = ("OPEN_PLANAR", "OPEN_NONPLANAR")
_CLOSED = ("CLOSED_PLANAR", "CLOSEDPLANAR_XOR")


@dataclass(frozen=True, eq=False)
class Roi:
    """`polygons` are the closed contours in RAS; `others` counts the points and open lines.

    A region with open lines has no polygons: its closed contours are only a part of it.
    """

    name: str
    polygons: list[np.ndarray]
    exclusive: bool = False
    others: int = 0
    frame: str | None = None


def read_rois(dataset: Dataset, path: Path) -> list[Roi]:
    if len(dataset.StructureSetROISequence) > MOST_STRUCTURES:
        raise InputError(f"{path} has more than {MOST_STRUCTURES} structures. Export only those needed.")
    drawn: dict[int, list[Dataset]] = {}
    for item in dataset.ROIContourSequence:
        drawn.setdefault(item.ReferencedROINumber, []).extend(item.get("ContourSequence") or [])
    rois = []
    for item in dataset.StructureSetROISequence:
        contours = drawn.get(item.ROINumber, [])
        kinds = [contour.ContourGeometricType for contour in contours]
        closed = [
            points_of(contour) for contour, kind in zip(contours, kinds, strict=True) if kind in _CLOSED
        ]
        is_open = any(c.ContourGeometricType in _OPEN and len(points_of(c)) > 2 for c in contours)
        polygons = [points for points in closed if len(points) > 2 and not is_open]
        name = str(item.get("ROIName") or f"ROI {item.ROINumber}")
        frame = item.get("ReferencedFrameOfReferenceUID")
        rois.append(Roi(name, polygons, _CLOSED[1] in kinds, len(contours) - len(polygons), frame))
    return rois


def points_of(contour: Dataset) -> np.ndarray:
    """Straight from the file's text, since pydicom would make an object of every number."""
    stored = contour.get_item(_CONTOUR_DATA)
    value = stored.value if stored is not None and stored.value else []
    points = np.array(value.strip(b" \0").split(b"\\") if isinstance(value, bytes) else value, dtype=float)
    if not np.isfinite(points).all():
        raise ValueError("a contour's point is not a number")
    # Retired in 2020, and void without a thickness (PS3.3 2020a C.8.8.6.2).
    offset = contour.get("ContourSlabThickness") and contour.get("ContourOffsetVector")
    return (points.reshape(-1, 3) + np.array(offset or 0, dtype=float)) * LPS_TO_RAS.diagonal()[:3]


def listed_images(dataset: Dataset, frame: str | None) -> list[Dataset]:
    series = _referenced_series(dataset, frame)
    return [image for each in series for image in each.get("ContourImageSequence") or []]


def series_uid(dataset: Dataset, frame: str | None) -> str | None:
    """The image series that an RTSTRUCT or a SEG belongs to, if it names just one in this frame."""
    named = _referenced_series(dataset, frame) or dataset.get("ReferencedSeriesSequence") or []
    uids = {str(series.SeriesInstanceUID) for series in named if series.get("SeriesInstanceUID")}
    return uids.pop() if len(uids) == 1 else None


def frame_uid(dataset: Dataset, rois: list[Roi], path: Path) -> str | None:
    frames = {str(roi.frame) for roi in rois if roi.frame and roi.polygons}
    if len(frames) > 1:
        raise InputError(
            f"The structures of {path} lie in {len(frames)} frames of reference, which cannot be "
            "compared. Export one scan's structures."
        )
    return frames.pop() if frames else dataset.get("FrameOfReferenceUID")


def source_grid(dataset: Dataset, frame: str | None, path: Path) -> Grid | None:
    """The scan's voxels, if stated. A region may state any other planes instead (PS3.3 C.8.8.6.4)."""
    count = len(listed_images(dataset, frame))
    for item in dataset.ROIContourSequence:
        for planes in item.get("SourcePixelPlanesCharacteristicsSequence") or []:
            if planes.NumberOfFrames != count:
                continue
            affine = plane_affine(
                planes.ImageOrientationPatient, planes.PixelSpacing, planes.ImagePositionPatient
            )
            affine[:3, 2] *= float(planes.SpacingBetweenSlices)
            shape = (int(planes.Columns), int(planes.Rows), int(planes.NumberOfFrames))
            check_affine(path, affine)
            check_grid_size(path, shape)
            return Grid(shape, affine)
    return None


def _referenced_series(dataset: Dataset, frame: str | None) -> list[Dataset]:
    """A structure set may list scans in other frames of reference too (PS3.3 C.8.8.5.1)."""
    return [
        series
        for listed in dataset.get("ReferencedFrameOfReferenceSequence") or []
        if frame in (None, listed.get("FrameOfReferenceUID"))
        for study in listed.get("RTReferencedStudySequence") or []
        for series in study.get("RTReferencedSeriesSequence") or []
    ]
