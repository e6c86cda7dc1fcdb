"""Writing a prediction's volumes as a segmentation of the daily image."""

from pathlib import Path

from pancreasnav.anatomy import Anatomy, Structure
from pancreasnav.io.atomic import PathLike, replacing_in
from pancreasnav.io.export import Reference, write_anatomy
from pancreasnav.io.files import suffix_of
from pancreasnav.io.voxels import nifti
from pancreasnav.motion.prediction.result import Prediction

_BESIDE = ("_envelope", "_itv")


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
        stem = path.name[: -len(suffix)]
        names = [path.name, *(f"{stem}{part}{suffix}" for part in _BESIDE)]
        files = {
            file: volumes.with_structures([one]) for file, one in zip(names, volumes.values(), strict=False)
        }
    with replacing_in(path.parent) as staging:
        notes = [
            note for name, part in files.items() for note in write_anatomy(part, staging / name, reference)
        ]
    return [path.with_name(name) for name in files], list(dict.fromkeys(notes))
