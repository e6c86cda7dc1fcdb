"""Slicer's labelled points: `.mrk.json` and `.fcsv`."""

import csv
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from pancreasnav.anatomy import Anatomy
from pancreasnav.errors import InputError
from pancreasnav.geometry.rigid import transform_points
from pancreasnav.io.atomic import PathLike, replacing_file
from pancreasnav.io.files import LPS_TO_RAS, read_text, reading, suffix_of
from pancreasnav.io.tables import write_json

SUFFIXES = (".mrk.json", ".json", ".fcsv")

_SCHEMA = (
    "https://raw.githubusercontent.com/slicer/slicer/master/Modules/Loadable/Markups/Resources/Schema/"
    "markups-schema-v1.0.3.json#"
)
_TO_RAS = {"RAS": np.eye(4), "0": np.eye(4), "LPS": LPS_TO_RAS, "1": LPS_TO_RAS}
_MILLIMETRES = {"mm": 1.0, "um": 1e-3, "cm": 10.0, "m": 1e3}
_FCSV_COLUMNS = "id,x,y,z,ow,ox,oy,oz,vis,sel,lock,label"
_FAR_MM = 30.0

_Point = tuple[str, np.ndarray]


@dataclass(frozen=True, eq=False)
class Markups:
    """The placed points (n, 3) in RAS, and their labels."""

    points: np.ndarray
    labels: tuple[str, ...]
    notes: tuple[str, ...] = ()


def read_markups(path: PathLike, near: Anatomy | None = None) -> Markups:
    """With `near`, a note tells if the points would fit that anatomy only in the other system."""
    path = Path(path)
    text = read_text(path)
    with reading(path, "Slicer markups"):
        found = _fcsv_points(text, path) if suffix_of(path) == ".fcsv" else _json_points(text, path)
        points = np.array([point for _, point in found]).reshape(-1, 3)
    for label, point in found:
        if not np.isfinite(point).all():
            raise InputError(f"{path}: the point {label!r} has no position. Place it again, or remove it.")
    notes = []
    if near and found and _gap(transform_points(LPS_TO_RAS, points), near) < _gap(points, near) - _FAR_MM:
        notes.append(
            f"The points lie {_gap(points, near):.0f} mm from the anatomy, but fit with x and y negated. "
            "Check whether the file is RAS or LPS."
        )
    return Markups(points, tuple(label for label, _ in found), tuple(notes))


def write_markups(
    points: ArrayLike, labels: Sequence[str], path: PathLike, *, overwrite: bool = False
) -> None:
    """Write a Slicer point list.

    Parameters
    ----------
    points : (n, 3) array
        In RAS millimetres.
    labels
        One for each point.
    path
        A `.mrk.json` file.
    overwrite
        Whether to replace a file that PancreasNav did not write.
    """
    if suffix_of(Path(path)) != ".mrk.json":
        raise InputError(f"Cannot write points as {Path(path).name}. End it in .mrk.json.")
    in_lps = transform_points(LPS_TO_RAS, np.reshape(points, (-1, 3))) + 0.0
    control_points = [
        {"id": str(number), "label": label, "position": position, "positionStatus": "defined"}
        for number, (label, position) in enumerate(zip(labels, in_lps, strict=True), start=1)
    ]
    markup = {"type": "Fiducial", "coordinateSystem": "LPS", "coordinateUnits": "mm"}
    with replacing_file(path, overwrite=overwrite) as staged:
        write_json(staged, {"@schema": _SCHEMA, "markups": [{**markup, "controlPoints": control_points}]})


def _json_points(text: str, path: Path) -> list[_Point]:
    found = []
    for markup in json.loads(text)["markups"]:
        to_ras = _to_ras(markup.get("coordinateSystem", "LPS"), path)
        unit = markup.get("coordinateUnits", "mm")
        scale = _MILLIMETRES[unit if isinstance(unit, str) else unit[0]]
        for point in markup.get("controlPoints", []):
            if point.get("positionStatus", "defined") == "defined":
                position = transform_points(to_ras, np.array(point["position"], dtype=float) * scale)
                found.append((str(point.get("label", "")), position))
    return found


def _fcsv_points(text: str, path: Path) -> list[_Point]:
    header = {key.casefold(): value for key, value in re.findall(r'(?m)^"?#\s*(\w+)\s*=\s*([^"\r\n]*)', text)}
    unstated = "LPS" if "Markups fiducial file version" in text else "RAS"  # as Slicer takes them
    to_ras = _to_ras(header.get("coordinatesystem", unstated).strip(" ,"), path)
    columns = [column.strip() for column in header.get("columns", _FCSV_COLUMNS).split(",")]
    found = []
    for row in csv.reader(line for line in text.splitlines() if line.strip(" ,") and "#" not in line[:2]):
        # Slicer adds a point's status in a fifteenth column that it does not name; 2 means placed.
        if len(row) < 15 or row[14].strip() in ("", "2"):
            position = np.array([row[columns.index(axis)] for axis in "xyz"], dtype=float)
            found.append((row[columns.index("label")].strip(), transform_points(to_ras, position)))
    return found


def _to_ras(system: object, path: Path) -> np.ndarray:
    if str(system).upper() not in _TO_RAS:
        raise InputError(f"{path} is in the coordinate system {system!r}. Save it as LPS or RAS.")
    return _TO_RAS[str(system).upper()]


def _gap(points: np.ndarray, anatomy: Anatomy) -> float:
    """The points' median distance from the box round the anatomy."""
    vertices = np.vstack([structure.surface.vertices for structure in anatomy.values()])
    inside = np.clip(points, vertices.min(axis=0), vertices.max(axis=0))
    return float(np.median(np.linalg.norm(points - inside, axis=1)))
