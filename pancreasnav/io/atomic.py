"""Outputs that appear whole or not at all, and never in place of an input."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pancreasnav.errors import InputError

PathLike = str | os.PathLike[str]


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
    created = [place for place in (folder, *folder.parents) if not place.exists()]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".partial-", dir=folder) as staging:
            yield Path(staging)
            files = [file for file in Path(staging).rglob("*") if file.is_file()]
            moves = {file: folder / file.relative_to(staging) for file in files}
            for destination in moves.values():
                _check_replaceable(destination, inputs)
            for file, destination in moves.items():
                destination.parent.mkdir(parents=True, exist_ok=True)
                file.replace(destination)
    except BaseException as error:
        for place in created:
            with suppress(OSError):
                place.rmdir()
        if isinstance(error, OSError):
            cause = error.strerror or error
            raise InputError(
                f"Cannot write in {folder}: {cause}. Free some space or choose another folder."
            ) from error
        raise


def _check_replaceable(path: Path, inputs: list[PathLike | None]) -> None:
    if not path.exists():
        return
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give the name of a file to write.")
    for source in (Path(source) for source in inputs if source is not None):
        if source.exists() and (path.samefile(source) or source.resolve() in path.resolve().parents):
            raise InputError(f"Writing {path} would overwrite an input. Choose another name or folder.")
