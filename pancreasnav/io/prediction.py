"""Writing a prediction's volumes as a segmentation of the daily image."""

from collections.abc import Iterable
from pathlib import Path

from pancreasnav.anatomy import Anatomy, Structure
from pancreasnav.io.atomic import PathLike, replacing_in
from pancreasnav.io.export import Reference, write_anatomy
from pancreasnav.io.files import suffix_of
from pancreasnav.io.voxels import nifti
from pancreasnav.motion.prediction.result import Prediction


def write_prediction(
    prediction: Prediction,
    path: PathLike,
    daily: Anatomy,
    reference: Reference | None = None,
) -> tuple[list[Path], list[str]]:
    """Write `.seg.nrrd`, NIfTI or an RTSTRUCT; return the files and what the user should be told of them.

    NIfTI cannot overlap labels, so there `path` holds the target alone, and the envelope and the ITV go
    into files beside it. `reference` is as for `write_anatomy`.
    """
    path, suffix = Path(path), suffix_of(Path(path))
    volumes = daily.with_structures(Structure(name, shape) for name, shape in prediction.shapes().items())
    volumes.simulated = daily.simulated or prediction.simulated_model
    files = {path.name: volumes}
    if suffix in nifti.SUFFIXES:
        names = [path.name, _beside(path, "_envelope").name, _beside(path, "_itv").name]
        files = {
            file: volumes.with_structures([one]) for file, one in zip(names, volumes.values(), strict=False)
        }
    with replacing_in(path.parent) as staging:
        notes = [
            note for name, part in files.items() for note in write_anatomy(part, staging / name, reference)
        ]
    remove_stale_itv(prediction, path)
    return [path.with_name(name) for name in files], list(dict.fromkeys(notes))


def remove_stale_itv(prediction: Prediction, path: Path, inputs: Iterable[Path | None] = ()) -> None:
    """An earlier day's ITV beside this NIfTI file would pass for part of this prediction."""
    if prediction.itv is None and suffix_of(path) in nifti.SUFFIXES:
        stale = _beside(path, "_itv")
        if stale.is_file() and not any(source and stale.samefile(source) for source in inputs):
            stale.unlink()


def _beside(path: Path, part: str) -> Path:
    suffix = suffix_of(path)
    return path.with_name(f"{path.name[: -len(suffix)]}{part}{suffix}")
