"""Finding damage that ITK and VTK overlook, print about, or crash on. A check raises as a parser would."""

import os
import re
import zlib
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from pancreasnav.io.files import MalformedError

_CHUNK_BYTES = 2**20
_ZLIB_OR_GZIP = 32 + zlib.MAX_WBITS
_DATA_FILE = re.compile(rb"(?im)^[ \t]*(?:ElementDataFile\s*=(?!\s*LOCAL\s*$)|data ?file:)(.*)")
_FILE_A_SLICE = re.compile(rb"^\s*LIST|%\d*d")
_PLY_BYTES = {"char": 1, "short": 2, "int": 4, "float": 4, "double": 8}


def header_of(path: Path) -> bytes:
    """The text that an NRRD or MetaImage file starts with."""
    with path.open("rb") as file:
        if path.suffix.lower() == ".nhdr":
            return file.read(_CHUNK_BYTES)
        return _header(file, rb"\r?\n" if path.suffix.lower() == ".nrrd" else rb"\s*ElementDataFile")


def check_metaimage_header(path: Path) -> None:
    if b"NDims" not in (header := header_of(path)) or b"DimSize" not in header:
        raise MalformedError("it has no MetaImage header")


def detached_files(path: Path) -> list[Path]:
    """The files that may hold the voxels of an NRRD or MetaImage header."""
    if not (detached := _DATA_FILE.search(header_of(path))):
        return []
    if _FILE_A_SLICE.search(detached[1]):
        return sorted(filter(Path.is_file, path.parent.iterdir()))
    return [path.parent / os.fsdecode(detached[1].strip())]


def check_voxels(path: Path, voxel_bytes: int) -> None:
    """ITK stops reading before a compressed stream's checksum, and so takes corrupt voxels for good ones."""
    header = header_of(path)
    detached = _DATA_FILE.search(header)
    if detached and _FILE_A_SLICE.search(detached[1]):
        return
    source = path.parent / os.fsdecode(detached[1].strip()) if detached else path
    with source.open("rb") as file:
        left = source.stat().st_size - file.seek(0 if detached else len(header))
        if re.search(rb"(?i)\nencoding: gz|\ncompresseddata\s*=\s*true", header):
            left = inflated_size(file, voxel_bytes, _ZLIB_OR_GZIP)
        elif not re.search(rb"(?i)\nencoding: raw|\nbinarydata\s*=\s*true", header):
            return
    if left < voxel_bytes:
        raise EOFError("its voxels end too early")


def inflated_size(file: BinaryIO, most_bytes: int, wbits: int) -> int:
    """The size of the compressed stream that comes next; counting stops soon after `most_bytes`."""
    stream, size = zlib.decompressobj(wbits), 0
    while not stream.eof and size <= most_bytes + _CHUNK_BYTES:
        packed = stream.unconsumed_tail or file.read(2**14)
        inflated = len(stream.decompress(packed, _CHUNK_BYTES))
        if not packed and not inflated:
            raise EOFError("it ends too early")
        size += inflated
    return size


def check_stl(path: Path, start: bytes) -> None:
    binary = not (start.lstrip().startswith(b"solid") and b"facet" in start)
    if binary and path.stat().st_size < 84 + 50 * int.from_bytes(start[80:84], "little"):
        raise EOFError("it holds fewer triangles than its header says")


def is_whole_ply(path: Path) -> bool:
    """VTK neither reads a short one safely, nor notices that it has written one."""
    with path.open("rb") as file, suppress(EOFError):
        header = _header(file, rb"end_header").decode("latin-1")
        elements = re.findall(r"(?m)^element \w+ (\d+)((?:\s+(?:property|comment) .*)*)", header)
        if "format ascii" in header:
            return sum(bool(line.strip()) for line in file) >= sum(int(count) for count, _ in elements)
        for count, properties in elements:
            start = file.tell()
            file.seek(start + int(count) * _ply_record_bytes(file, properties))
        return file.tell() <= path.stat().st_size
    return False


def _ply_record_bytes(file: BinaryIO, properties: str) -> int:
    """The size of the record that comes next, taking each list to be a triangle's or empty."""
    start = file.tell()
    for counter, kind in re.findall(r"property (?:list (\w+) )?(\w+)", properties):
        count = min(max(file.read(_ply_bytes(counter)), default=3), 3) if counter else 1
        file.seek(count * _ply_bytes(kind), 1)
    return file.tell() - start


def _ply_bytes(kind: str) -> int:
    bits = re.search(r"\d+", kind)
    return int(bits[0]) // 8 if bits else _PLY_BYTES[kind.removeprefix("u")]


def _header(file: BinaryIO, last_line: bytes) -> bytes:
    lines = []
    for line in file:
        lines.append(line)
        if re.match(last_line, line):
            return b"".join(lines)
    raise EOFError("its header has no end")
