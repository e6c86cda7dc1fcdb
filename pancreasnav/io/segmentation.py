"""Reading a segmentation, whatever holds it."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor

from pancreasnav.anatomy import Anatomy, Corrections
from pancreasnav.io import labelmap
from pancreasnav.io.atomic import PathLike
from pancreasnav.io.contents import Contents
from pancreasnav.io.files import entries_of, existing, suffix_of
from pancreasnav.io.labels import Labels, read_labels


def read_anatomy(
    path: PathLike,
    labels: Labels | None = None,
    *,
    names: Mapping[str, str | None] | None = None,
    scale: float | tuple[float, float, float] = 1.0,
    flip: str | None = None,
    trust_geometry: bool = False,
) -> Anatomy:
    corrections = Corrections(names or {}, scale, flip, trust_geometry)
    path, table = existing(path), None if labels is None else read_labels(labels)
    if not path.is_dir():
        return labelmap.read_voxel_file(path, table).assembled(corrections)
    files = [file for file in entries_of(path) if suffix_of(file) in labelmap.SUFFIXES]
    with ThreadPoolExecutor(2) as threads:
        parts = list(threads.map(lambda file: labelmap.read_voxel_file(file, table, True), files))
    return Contents([s for part in parts for s in part.segments], parts[0].grid).assembled(corrections)
