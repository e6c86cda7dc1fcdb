"""Grey-value volumes."""

from collections.abc import Sequence
from pathlib import Path

from pancreasnav.errors import InputError
from pancreasnav.geometry import Grid, Image
from pancreasnav.io.atomic import PathLike, replacing_file
from pancreasnav.io.files import existing, suffix_of
from pancreasnav.io.voxels import itk, nifti

_WRITTEN = (*nifti.SUFFIXES, ".nrrd", ".mha")


def read_image(path: PathLike) -> Image:
    """A NIfTI, NRRD or MetaImage file, or a folder that holds one DICOM series."""
    path = existing(path)
    if suffix_of(path) in nifti.SUFFIXES:
        return nifti.open_nifti(path).image()
    if suffix_of(path) in itk.SUFFIXES:
        file = itk.open_itk(path)
        if len(layers := file.layers()) > 1:
            raise InputError(f"{path} has {len(layers)} values a voxel. Give a volume of grey values.")
        return Image(layers[0].copy(order="K"), file.grid.affine)
    from pancreasnav.io.dicom.series import only_series

    return only_series([path]).image()


def read_grid(paths: Sequence[Path]) -> Grid:
    """An image's grid, from its header alone."""
    if suffix_of(existing(paths[0])) in nifti.SUFFIXES:
        return nifti.open_nifti(paths[0]).grid
    if suffix_of(paths[0]) in itk.SUFFIXES:
        return itk.open_itk(paths[0]).grid
    from pancreasnav.io.dicom.scan import read_scan

    return read_scan(paths).grid


def write_image(image: Image, path: PathLike) -> None:
    suffix = suffix_of(Path(path))
    if suffix not in _WRITTEN:
        raise InputError(f"Cannot write an image as {Path(path).name}. End it in {', '.join(_WRITTEN)}.")
    with replacing_file(path) as staged:
        if suffix in nifti.SUFFIXES:
            nifti.write_nifti(image, staged)
        else:
            itk.write_itk(image.values[None], image.affine, staged)
