"""A table of ultrasound landmarks: structure, x and y, and perhaps the frame and its pose."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pancreasnav.errors import InputError
from pancreasnav.io.files import reading
from pancreasnav.io.rows import column_key, find_column, number, split_rows
from pancreasnav.io.transform import parse_matrix

_STRUCTURE = ("structure", "structures", "organ", "label", "name", "landmark")
_POSITIONS = {  # the two headings, and whether they are pixels; None leaves that to the options
    ("xmm", "ymm"): False,
    ("column", "row"): True,
    ("col", "row"): True,
    ("xpx", "ypx"): True,
    ("xpixel", "ypixel"): True,
    ("xpixels", "ypixels"): True,
    ("u", "v"): True,
    ("x", "y"): None,
    ("r", "a"): False,  # Slicer's own tables, in RAS
    ("l", "p"): False,  # and in LPS
}
_EXAMPLE = "Give the headings structure,x,y and then a line for each landmark, such as aorta,-12.5,30."


@dataclass(frozen=True, eq=False)
class Click:
    structure: str
    x: float
    y: float
    frame: int | None = None
    pose: np.ndarray | None = None


class UnitsError(InputError):
    """The file is in pixels where millimetres were expected, or the other way round."""


def read_clicks(text: str, path: Path, in_pixels: bool) -> list[Click]:
    with reading(path, "a table of landmarks"):
        headings, rows = _headings_and_rows(text.splitlines(), path)
        axes = _axes(headings, path, in_pixels)
        defined = find_column(headings, "defined")  # Slicer lists points that were never placed
        placed = [row for row in rows if row != headings and (defined is None or row[defined] != "0")]
        return [_click(headings, row, axes, path) for row in placed]


def _headings_and_rows(lines: list[str], path: Path) -> tuple[list[str], list[list[str]]]:
    """A title may stand above the headings. Without any, the columns are structure, x and y."""
    for start, line in enumerate(lines[:20]):
        uncommented = line.lstrip("# ")
        for cells in split_rows([uncommented]):
            if len(cells) > 2 and find_column(cells, *_STRUCTURE) is not None and _offered(cells):
                headings, *rows = split_rows([uncommented, *lines[start + 1 :]])
                return headings, rows
    rows = split_rows(lines)
    if not rows or len(rows[0]) != 3 or not all(any(map(str.isdigit, cell)) for cell in rows[0][1:]):
        raise InputError(f"{path} has no headings for a structure and a position. {_EXAMPLE}")
    return ["structure", "x", "y"], rows


def _offered(headings: list[str]) -> list[tuple[str, str]]:
    keys = set(map(column_key, headings))
    return [pair for pair in _POSITIONS if keys.issuperset(pair)]


def _axes(headings: list[str], path: Path, in_pixels: bool) -> tuple[str, str]:
    for pair in _offered(headings):
        if _POSITIONS[pair] in (in_pixels, None):
            if max(map([column_key(heading) for heading in headings].count, pair)) > 1:
                raise InputError(f"{path} has two columns called {pair[0]} or {pair[1]}. Keep one of each.")
            return pair
    if in_pixels:
        raise UnitsError(f"{path} is in millimetres already. Leave out the picture and its calibration.")
    raise UnitsError(
        f"{path} is in pixels. Give the picture's calibration: --tip, with --image or with --pixel-mm and "
        "--transducer."
    )


def _click(headings: list[str], row: list[str], axes: tuple[str, str], path: Path) -> Click:
    def cell(*keys: str) -> str:
        column = find_column(headings, *keys)
        return row[column] if column is not None and column < len(row) else ""

    where = f"{path}, at {','.join(row)[:60]!r}"
    if any(row[len(headings) :]):
        raise InputError(f"{where}: there are more cells than headings. Use decimal points, or semicolons.")
    try:
        x, y = (number(cell(axis)) * (-1 if axes == ("l", "p") else 1) for axis in axes)
        z = number(cell("z", "zmm", *["s"] * (axes in (("r", "a"), ("l", "p")))) or "0")
        numbered = find_column(headings, "frame", "framenumber", "frameindex") is not None
        frame = number(cell("frame", "framenumber", "frameindex")) if numbered else None
    except ValueError:
        raise InputError(f"{where}: a position or frame is not a number. {_EXAMPLE}") from None
    if not math.isfinite(x + y + z) or not (frame is None or frame.is_integer()):
        raise InputError(
            f"{where}: a position or frame is not a usable number. Place it again, or remove it."
        )
    if abs(z) > 1:
        raise InputError(
            f"{where}: z is not 0, so this is not a point of the image. Give x and y in the image."
        )
    if column_key(unit := cell("unit", "units")) in ("cm", "m", "in", "inch"):
        raise InputError(f"{where}: the position is in {unit}. Give millimetres.")
    if not (structure := cell(*_STRUCTURE).removeprefix("'")):
        raise InputError(f"{where}: the landmark names no structure. {_EXAMPLE}")
    pose = parse_matrix(cell("pose"), f"{where}: the pose") if cell("pose") else None
    return Click(structure, x, y, None if frame is None else int(frame), pose)
