"""Outputs that appear whole or not at all, and never in place of an input."""

import errno
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pancreasnav.errors import InputError

PathLike = str | os.PathLike[str]

_STAGING = ".partial-"
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def replacing_file(path: PathLike, inputs: Iterable[PathLike | None] = ()) -> Iterator[Path]:
    """A scratch path of the same name, moved into place if the block succeeds.

    Enter it before long work: it finds an unwritable folder or a clash with an input at once.
    """
    path, inputs = Path(path), list(inputs)
    _check_replaceable(path, inputs)
    with replacing_in(path.parent, inputs) as staging:
        yield staging / path.name


@contextmanager
def replacing_in(folder: PathLike, inputs: Iterable[PathLike | None] = ()) -> Iterator[Path]:
    """A scratch folder whose files move into `folder` if the block succeeds. Other files there stay."""
    folder, inputs = Path(folder), list(inputs)
    created = [place for place in (folder, *folder.parents) if not os.path.exists(place)]
    # On Windows, files made in one of tempfile's folders would stay unreadable to other users.
    staging = folder / f"{_STAGING}{os.urandom(4).hex()}"
    try:
        with _writing_in(folder):
            staging.mkdir(parents=True)
        with _writing_in(folder, only=staging):
            yield staging
        with _writing_in(folder):
            _move_files(staging, folder, inputs)
        created = []
    finally:
        shutil.rmtree(staging, ignore_errors=True)
        for place in created:
            with suppress(OSError):
                place.rmdir()


@contextmanager
def _writing_in(folder: Path, only: Path | None = None) -> Iterator[None]:
    """With `only`, the block does other work too, whose faults must not be blamed on the folder."""
    try:
        yield
    except OSError as error:
        if only and error.errno not in _NO_ROOM and only.name not in str(error.filename):
            raise InputError(f"The work failed, and nothing was written: {error}") from error
        shown = Path(*(part for part in folder.parts if not part.startswith(_STAGING)))
        remedy = "Free some space or choose" if error.errno in (*_NO_ROOM, errno.EIO) else "Choose"
        raise InputError(
            f"Cannot write in {shown}: {error.strerror or error}. {remedy} another folder."
        ) from error


def _move_files(staging: Path, folder: Path, inputs: list[PathLike | None]) -> None:
    moves = {file: folder / file.relative_to(staging) for file in staging.rglob("*") if file.is_file()}
    for destination in moves.values():
        _check_replaceable(destination, inputs)
        destination.parent.mkdir(parents=True, exist_ok=True)
    for file, destination in moves.items():
        file.replace(destination)


def _check_replaceable(path: Path, inputs: list[PathLike | None]) -> None:
    if not os.path.exists(path):
        return
    if not path.is_file():
        raise InputError(f"{path} is a folder or a device. Give the name of a file to write.")
    for source in (Path(source) for source in inputs if source is not None and os.path.exists(source)):
        if path.samefile(source) or source.resolve() in path.resolve().parents:
            raise InputError(f"Writing {path} would overwrite an input. Choose another name or folder.")
    try:
        path.open("r+b").close()  # Windows would refuse only halfway through the moves
    except OSError as error:
        raise InputError(
            f"Cannot write {path}: it is read-only, or open in another program. "
            "Close it, or choose another name."
        ) from error
