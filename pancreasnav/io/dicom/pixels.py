"""The stored values of DICOM frames, through whichever library can decode them."""

import math
from collections.abc import Iterator
from copy import copy
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from pydicom import Dataset
from pydicom.dataset import FileMetaDataset
from pydicom.encaps import encapsulate, generate_frames, get_frame
from pydicom.pixels import get_decoder, iter_pixels
from pydicom.uid import RLELossless, SecondaryCaptureImageStorage, generate_uid

from pancreasnav.errors import InputError
from pancreasnav.io.files import MalformedError, utf8_name

_PIXEL_MODULE = "Rows Columns SamplesPerPixel BitsStored HighBit PixelRepresentation PlanarConfiguration"
_RLE_HEADER_BYTES = 64


def decoded_frames(dataset: Dataset, path: Path, index: int | None = None) -> Iterator[np.ndarray]:
    """Every frame, or the one of this index, as [row, column] or [row, column, RGB], without rescaling."""
    syntax, count = dataset.file_meta.TransferSyntaxUID, int(dataset.get("NumberOfFrames") or 1)
    if "PixelData" not in dataset:
        raise EOFError("it has no pixels")
    one_bit = dataset.BitsAllocated == 1
    if not syntax.is_compressed and one_bit:
        yield from _packed_frames(dataset, count, index)
    elif not syntax.is_compressed or _pydicom_decodes(dataset):
        yield from iter_pixels(dataset, indices=None if index is None else [index])
    else:
        data = dataset.PixelData
        chosen = None if index is None else [get_frame(data, index, number_of_frames=count)]
        for frame in chosen or generate_frames(data, number_of_frames=count):
            yield _rle_bits(dataset, frame) if syntax == RLELossless else _through_gdcm(dataset, frame, path)


def _pydicom_decodes(dataset: Dataset) -> bool:
    """It has no RLE of one bit, and its usual plug-in, Pillow, no JPEG of more than eight."""
    syntax = dataset.file_meta.TransferSyntaxUID
    if syntax == RLELossless:
        return dataset.BitsAllocated > 1
    try:
        return get_decoder(syntax).is_available and not ("Extended" in syntax.name and dataset.BitsStored > 8)
    except NotImplementedError:
        return False


def _packed_frames(dataset: Dataset, count: int, index: int | None) -> Iterator[np.ndarray]:
    """pydicom 3.0 misplaces one-bit frames that do not start on a whole byte (PS3.5 8.1.1)."""
    packed, size = np.frombuffer(dataset.PixelData, np.uint8), dataset.Rows * dataset.Columns
    if 8 * len(packed) < count * size:
        raise EOFError("its pixels end too early")
    if size % 8 and len(packed) > 2 * math.ceil(count * size / 16):
        raise MalformedError("its frames are padded, which the standard forbids")
    for start in range(0, count * size, size) if index is None else [index * size]:
        bits = np.unpackbits(packed[start // 8 : (start + size + 7) // 8], bitorder="little")
        yield bits[start % 8 : start % 8 + size].reshape(dataset.Rows, dataset.Columns)


def _rle_bits(dataset: Dataset, frame: bytes) -> np.ndarray:
    """Neither library decodes one-bit RLE (PS3.5 G.3.2). Writers pack eight pixels in a byte, or just one."""
    size, position, plain = dataset.Rows * dataset.Columns, _RLE_HEADER_BYTES, bytearray()
    while position + 1 < len(frame) and len(plain) <= size:
        if (control := frame[position]) < 128:
            plain += frame[position + 1 : position + control + 2]
            position += control + 1
        elif control > 128:
            plain += frame[position + 1 : position + 2] * (257 - control)
            position += 1
        position += 1
    values = np.frombuffer(plain, np.uint8)
    if len(values) - math.ceil(size / 8) in (0, 1):
        values = np.unpackbits(values, bitorder="little")
    elif len(values) - size not in (0, 1):
        raise MalformedError("a compressed frame has the wrong number of pixels")
    return values[:size].reshape(dataset.Rows, dataset.Columns)


def _through_gdcm(dataset: Dataset, frame: bytes, path: Path) -> np.ndarray:
    """ITK reads only whole files, and applies their palette and rescaling, so it gets the frame alone."""
    import SimpleITK as sitk

    alone, syntax = Dataset(), dataset.file_meta.TransferSyntaxUID
    for keyword in filter(dataset.__contains__, _PIXEL_MODULE.split()):
        alone.add(copy(dataset[keyword]))
    if dataset.BitsAllocated == 1:
        alone.BitsStored, alone.HighBit = 8, 7
    alone.BitsAllocated = max(dataset.BitsAllocated, 8)
    is_grey = dataset.SamplesPerPixel == 1
    alone.PhotometricInterpretation = "MONOCHROME2" if is_grey else dataset.PhotometricInterpretation
    alone.SOPClassUID, alone.SOPInstanceUID = SecondaryCaptureImageStorage, generate_uid()
    alone.PixelData = encapsulate([frame])
    alone.file_meta = FileMetaDataset()
    alone.file_meta.TransferSyntaxUID = syntax
    with TemporaryDirectory() as folder:
        alone.save_as(file := Path(folder, "frame.dcm"), enforce_file_format=True)
        try:
            return sitk.GetArrayFromImage(sitk.ReadImage(utf8_name(file), imageIO="GDCMImageIO"))[0]
        except RuntimeError as error:
            raise InputError(
                f"{path} is compressed as {syntax.name}, and could not be decoded. Export it uncompressed."
            ) from error
