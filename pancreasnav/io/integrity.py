"""Finding damage that ITK and VTK overlook, print about, or crash on. A check raises as a parser would."""

import binascii
import os
import re
import zlib
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import numpy as np

from pancreasnav.errors import InputError
from pancreasnav.io.files import MalformedError

_CHUNK_BYTES = 2**20
_ZLIB_OR_GZIP = 32 + zlib.MAX_WBITS
_DATA_FILE = re.compile(rb"(?im)^[ \t]*(?:ElementDataFile\s*=(?!\s*LOCAL\s*$)|data ?file:)(.*)")
_FILE_A_SLICE = re.compile(rb"^\s*LIST|%\d*d")
_METAIMAGE_FIELD = re.compile(rb"\s*+([^=:\0]{1,200}?)\s*+[=:](.{0,30000})")
_METAIMAGE_TYPE = re.compile(rb"MET_(U?(CHAR|SHORT|INT|LONG|LONG_LONG)|FLOAT|DOUBLE)(_ARRAY)?")
_PER_AXIS = {
    **dict.fromkeys(b"DimSize ElementSpacing ElementSize Offset Origin Position CenterOfRotation".split(), 1),
    **dict.fromkeys(b"TransformMatrix Rotation Orientation".split(), 2),
}
_INLINE_ARRAY = rb'format="binary"[^>]*+(?<!/)>\s*+(?:(?s:<InformationKey.*?</InformationKey>)\s*+)*+(?!<)'
_MAX_BLOCK_BYTES = 2**29
_PLY_TYPE = r"(u?(char|short|int|int8|int16|int32)|float(32|64)?|double)"
_PLY_HEADER = re.compile(
    r"ply\nformat (ascii|binary_(little|big)_endian) [\d.]+\n"
    rf"(element \S+ \d+\n(property (list {_PLY_TYPE} )?{_PLY_TYPE} \S+\n)*)+end_header\n"
)
_PLY_BYTES = {"char": 1, "short": 2, "int": 4, "float": 4, "double": 8}


def header_of(path: Path) -> bytes:
    """The text that an NRRD or MetaImage file starts with."""
    with path.open("rb") as file:
        if path.suffix.lower() == ".nhdr":
            return file.read(_CHUNK_BYTES)
        return _header(file, rb"\r?\n" if path.suffix.lower() == ".nrrd" else rb"\s*ElementDataFile")


def check_metaimage_header(path: Path) -> None:
    """MetaIO sizes its buffers by NDims, and trusts the fields that follow."""
    lines = [line for line in header_of(path).splitlines() if line.strip()]
    entries = [_METAIMAGE_FIELD.fullmatch(line) for line in lines]
    fields = {entry[1]: entry[2].split() for entry in entries if entry}
    if not all(entries) or not fields.keys() >= {b"NDims", b"DimSize", b"ElementType"}:
        raise MalformedError("it has no MetaImage header")
    if fields[b"NDims"] not in ([b"2"], [b"3"], [b"4"]) or not _METAIMAGE_TYPE.fullmatch(
        b"".join(fields[b"ElementType"])
    ):
        raise MalformedError("its NDims or ElementType is not an image's")
    axes, keys = int(fields[b"NDims"][0]), list(fields)
    for key, power in _PER_AXIS.items():
        if key in fields and (len(fields[key]) < axes**power or keys.index(key) < keys.index(b"NDims")):
            raise MalformedError(f"its {key.decode()} does not go with its NDims")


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


def check_vtp(path: Path) -> None:
    """VTK allocates what a compressed array's table of blocks claims, and aborts if it cannot."""
    data = path.read_bytes()
    if b"compressor=" not in (start := data[:1000]):
        return
    word = np.dtype(
        (">" if b"BigEndian" in start else "<") + ("u8" if b'header_type="UInt64"' in start else "u4")
    )
    appended = re.search(rb'<AppendedData\s+encoding="(\w+)"\s*>\s*_', data)
    markup = data[: appended.start()] if appended else data
    arrays = [(found.end(), False) for found in re.finditer(_INLINE_ARRAY, markup)]
    if appended:
        offsets = re.findall(rb'\soffset="\s*(\d*)', markup)
        arrays += [(appended.end() + int(offset or 0), appended[1] == b"raw") for offset in offsets]

    def words(at: int, raw: bool, count: int) -> list[int]:
        size = count * word.itemsize
        plain = data[at : at + size] if raw else binascii.a2b_base64(data[at : at + 4 * -(-size // 3)])
        return np.frombuffer(plain[:size], word, count).tolist()

    for at, raw in arrays:
        try:
            count = words(at, raw, 3)[0]
            _, block, last, *sizes = words(at, raw, 3 + min(count, len(data)))
        except ValueError as error:
            raise MalformedError("an array's table of blocks is incomplete") from error
        if sum(sizes) > len(data) or max(block, last) > _MAX_BLOCK_BYTES:
            raise MalformedError("an array claims more than the file holds")


def check_ply_header(path: Path) -> None:
    """VTK reads a property that is missing, or of an unknown type, from nowhere."""
    with path.open("rb") as file:
        lines = [line.split() for line in _header(file, rb"end_header").decode("latin-1").splitlines()]
    lines = [words for words in lines if words and words[0] not in ("comment", "obj_info")]
    header = "".join(" ".join(words) + "\n" for words in lines)
    if not _PLY_HEADER.fullmatch(header):
        raise MalformedError("it has no PLY header")
    wanted = [("vertex", rf"\w+ {axis}") for axis in "xyz"] + [("face", r"list \w+ \w+ vertex_ind(ex|ices)")]
    if not all(
        re.search(rf"element {name} \d+\n(property .*\n)*?property {own}\n", header) for name, own in wanted
    ):
        raise InputError(f"{path} does not list vertices and faces. Export the organ's surface as a mesh.")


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
