"""Files in and out. LPS coordinates exist only in here."""

from importlib import import_module
from typing import Any

_EXPORTS = {
    "cohort": ("cohort_naming", "read_cohort", "read_phases", "write_cohort", "write_phases"),
    "export": ("write_anatomy",),
    "image": ("read_image", "write_image"),
    "voxels.labels": ("read_labels",),
    "ultrasound.landmarks": ("read_frames", "write_frames"),
    "markups": ("read_markups", "write_markups"),
    "mesh": ("read_mesh", "write_mesh"),
    "phases": ("order_phases",),
    "priors": ("read_priors",),
    "segmentation": ("read_anatomy", "read_naming"),
    "terminology": ("terminology_words",),
    "ultrasound.tracking": ("read_image_to_probe", "read_sequence"),
    "transform": ("read_transform", "write_transform"),
    "ultrasound.picture": ("Calibration", "read_ultrasound"),
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(_HOMES)
