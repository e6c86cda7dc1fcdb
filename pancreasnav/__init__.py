"""Find the pancreas when imaging cannot. Positions are millimetres in RAS; poses are 4×4 arrays."""

from importlib import import_module
from typing import Any

from pancreasnav.errors import InputError

__version__ = "0.1.0"

_PACKAGES = ("anatomy", "eus", "geometry", "imaging", "io", "motion", "phantom", "report", "shape")
_HOMES = {
    "Anatomy": "anatomy",
    "Structure": "anatomy",
    "Surface": "geometry",
    "local_workers": "parallel",
    "read_anatomy": "io.segmentation",
    "read_cohort": "io.cohort",
    "read_model": "io.model",
    "write_model": "io.model",
}
__all__ = ["InputError"]


def __getattr__(name: str) -> Any:
    # Loading on first use keeps numpy, VTK and ITK out of `--help` and Slicer's start.
    if name in _PACKAGES:
        return import_module(f"{__name__}.{name}")
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted([*__all__, *_PACKAGES, *_HOMES])
