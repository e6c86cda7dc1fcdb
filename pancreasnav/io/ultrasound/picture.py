"""Ultrasound pictures, and the way from their pixels to the image frame."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from pancreasnav.errors import InputError
from pancreasnav.geometry.rigid import pose
from pancreasnav.io.atomic import PathLike
from pancreasnav.io.files import MOST_VOXELS_ALONG_AN_AXIS, existing, is_dicom, reading

Pair = tuple[float, float]

_PIXEL_MM = (0.005, 2.0)


@dataclass(frozen=True)
class Calibration:
    """From pixels (column, row), counted from 0 at the centre of the top left one, to the image frame.

    That frame has the `transducer` at its origin, +y along the beam and +x towards the scope's tip. `tip` is
    the picture's side towards the tip, and `beam` the way that the beam runs. `pixel_mm` is width, height.
    """

    pixel_mm: Pair
    transducer: Pair
    tip: str
    beam: str = "down"

    def __post_init__(self) -> None:
        if self.tip not in ("left", "right"):
            raise InputError(
                "Say which side of the picture is towards the scope's tip, left or right (--tip). A mirrored "
                "picture fits equally well, and would reverse every direction out of its plane."
            )
        if self.beam not in ("down", "up"):
            raise InputError(f"The beam runs down or up the picture, not {self.beam!r}.")
        sizes = _pair(self.pixel_mm, "The pixel size", one_for_both=True)
        if not _PIXEL_MM[0] <= min(sizes) <= max(sizes) <= _PIXEL_MM[1]:
            raise InputError(
                f"A pixel of {sizes[0]:.3g} × {sizes[1]:.3g} mm is not an ultrasound's. Give its size "
                f"in millimetres, from {_PIXEL_MM[0]} to {_PIXEL_MM[1]:g}."
            )
        object.__setattr__(self, "pixel_mm", sizes)
        object.__setattr__(self, "transducer", _pair(self.transducer, "The transducer's pixel"))

    @property
    def matrix(self) -> np.ndarray:
        """The 4×4 form, from (column, row, 0); it may turn the picture over, but never mirrors space."""
        across, along = self._steps
        steps = np.array([across, along, np.sign(across * along)])
        return pose(np.diag(steps), -steps * (*self.transducer, 0))

    def to_image(self, pixels: ArrayLike) -> np.ndarray:
        return (np.asarray(pixels, dtype=float) - self.transducer) * self._steps

    @property
    def _steps(self) -> np.ndarray:
        return np.multiply(
            self.pixel_mm, (1 if self.tip == "right" else -1, 1 if self.beam == "down" else -1)
        )


@dataclass(frozen=True, eq=False)
class UltrasoundImage:
    """Grey `pixels` [row, column] of 8 bits, with their size, the transducer and the depth if known.

    It is one of the file's `frame_count` pictures.
    """

    pixels: np.ndarray
    pixel_mm: Pair | None = None
    transducer: Pair | None = None
    depth_mm: float | None = None
    frame_count: int = 1

    def calibration(
        self,
        tip: str,
        pixel_mm: float | Pair | None = None,
        depth_mm: float | None = None,
        transducer: Pair | None = None,
    ) -> Calibration:
        """What is given overrides the file. `depth_mm` runs from the transducer to the picture's far edge."""
        transducer = self.transducer if transducer is None else _pair(transducer, "The transducer's pixel")
        if transducer is None:
            raise InputError("The file does not say where the transducer is. Give its pixel (--transducer).")
        if pixel_mm is not None and depth_mm is not None:
            raise InputError("Give the pixel size or the depth, not both.")
        rows = len(self.pixels)
        # A radial scope's transducer is near the middle, and its beam is taken to run down.
        beam = "up" if transducer[1] > 2 * rows / 3 else "down"
        if depth_mm is not None:
            pixel_mm = depth_mm / (transducer[1] + 0.5 if beam == "up" else rows - 0.5 - transducer[1])
        sizes = self.pixel_mm if pixel_mm is None else _pair(pixel_mm, "The pixel size", one_for_both=True)
        if sizes is None:
            raise InputError(
                "The file gives no scale. Give the pixel size (--pixel-mm) or depth (--depth-mm)."
            )
        return Calibration(sizes, transducer, tip, beam)


def read_ultrasound(path: PathLike, index: int = 0) -> UltrasoundImage:
    """A PNG or JPEG, or one frame of a DICOM ultrasound file with its region calibration."""
    path = existing(path)
    if is_dicom(path):
        from pancreasnav.io.dicom.ultrasound import read_dicom_ultrasound

        return read_dicom_ultrasound(path, index)
    check_frame(path, index, 1)
    return UltrasoundImage(_read_picture(path))


def check_frame(path: Path, index: int, count: int) -> None:
    if not 0 <= index < count:
        raise InputError(f"{path} has no frame {index}. Its frames are numbered from 0 to {count - 1}.")


def grey_bytes(pixels: np.ndarray) -> np.ndarray:
    grey = pixels[..., :3].mean(axis=-1) if pixels.ndim == 3 else pixels
    return np.rint(grey.clip(0) * (255 / max(255, grey.max()))).astype(np.uint8)


def _read_picture(path: Path) -> np.ndarray:
    from PIL import Image, ImageOps

    with reading(path, "a picture"), Image.open(path, formats=["PNG", "JPEG", "BMP", "TIFF"]) as picture:
        if max(picture.size) > MOST_VOXELS_ALONG_AN_AXIS:
            raise InputError(
                f"{path} is {picture.width}×{picture.height} pixels, and the limit is "
                f"{MOST_VOXELS_ALONG_AN_AXIS} a side. Give the ultrasound picture alone."
            )
        upright = ImageOps.exif_transpose(picture)  # as any viewer showed it to whoever clicked
        return grey_bytes(np.asarray(upright if upright.mode.startswith("I") else upright.convert("L")))


def _pair(given: ArrayLike, what: str, one_for_both: bool = False) -> Pair:
    values = np.atleast_1d(np.asarray(given, dtype=float))
    if values.shape not in ((2,), (1,) if one_for_both else (2,)) or not np.isfinite(values).all():
        raise InputError(f"{what} must be two numbers, across the picture and down it, not {given!r}.")
    return float(values[0]), float(values[-1])
