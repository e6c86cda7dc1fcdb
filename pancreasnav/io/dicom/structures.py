"""Finding and opening DICOM segmentations of either kind."""

from pathlib import Path

from pancreasnav.errors import InputError
from pancreasnav.io.contents import Contents
from pancreasnav.io.dicom.dataset import parsing, read_dataset, read_start
from pancreasnav.io.dicom.rtstruct import read_rtstruct
from pancreasnav.io.dicom.seg import read_seg
from pancreasnav.io.dicom.series import dicom_files
from pancreasnav.io.files import entries_of

_READERS = {"RTSTRUCT": read_rtstruct, "SEG": read_seg}


def read_dicom_structures(path: Path) -> Contents:
    with parsing(path):
        dataset = read_dataset(path)
        if (modality := dataset.get("Modality")) not in _READERS:
            raise InputError(
                f"{path} is DICOM {modality or 'of no modality'}, not a segmentation. Give RTSTRUCT or SEG."
            )
        return _READERS[modality](dataset, path)


def holds_structures(path: Path) -> bool:
    """A file too damaged to tell counts, so that reading it says what is wrong."""
    try:
        return read_start(path).get("Modality", "RTSTRUCT") in _READERS and path.name != "DICOMDIR"
    except InputError:
        return True


def find_structure_files(folder: Path) -> list[Path]:
    """Those in the folder, or else those in its sub-folders."""
    for places in ([folder], [entry for entry in entries_of(folder) if entry.is_dir()]):
        if found := list(filter(holds_structures, dicom_files(places))):
            return found
    return []
