"""Hidden folders for outputs that are not finished, and the removal of those whose writer was killed."""

import os
import platform
import re
import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

PREFIX = ".partial-"
LOCK = ".lock"

_NAME = re.compile(rf"{re.escape(PREFIX)}[0-9a-f]{{8}}")
_MAX_IDLE_SECONDS = 2 * 24 * 3600


@contextmanager
def staging_folder(folder: Path) -> Iterator[Path]:
    """A new hidden folder in `folder`, which is locked during the block and removed after it."""
    _remove_abandoned(folder)
    # On Windows, files made in one of tempfile's folders would stay unreadable to other users.
    staging = folder / f"{PREFIX}{os.urandom(4).hex()}"
    try:
        staging.mkdir(parents=True)
        with (staging / LOCK).open("wb", buffering=0) as lock:
            if _acquire(lock):
                lock.write(platform.node().encode())
            yield staging
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def _remove_abandoned(folder: Path) -> None:
    with suppress(OSError):
        for entry in folder.iterdir():
            with suppress(OSError):
                if _NAME.fullmatch(entry.name) and _is_abandoned(entry):
                    shutil.rmtree(entry)


def _is_abandoned(staging: Path) -> bool:
    """The system frees a lock however its process ends. Another machine's lock may not show here."""
    if (staging / LOCK).exists():
        with (staging / LOCK).open("r+b", buffering=0) as lock:
            writer = lock.read()
            if writer and not _acquire(lock):
                return False
            if writer and writer == platform.node().encode():
                return True
    return time.time() - staging.stat().st_mtime > _MAX_IDLE_SECONDS


def _acquire(file: BinaryIO) -> bool:
    """Lock the file until it is closed, unless it is locked already or its file system has no locks."""
    try:
        if sys.platform == "win32":
            import msvcrt

            file.seek(0)
            msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        return False
    return True
