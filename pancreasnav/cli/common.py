"""What several commands share: their outcome, progress, and the options for reading and for workers."""

import argparse
import sys
from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any, NamedTuple

from pancreasnav.cli.values import numbers
from pancreasnav.parallel import Progress, cluster_workers, local_workers, no_progress


class Outcome(NamedTuple):
    """What a command prints: `text` for people, or `data` under --json."""

    text: str
    data: dict[str, Any]


def add_reading_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("reading segmentations")
    group.add_argument("--labels", type=Path, metavar="FILE", help="the names of a label map's values")
    group.add_argument(
        "--name",
        action="append",
        default=[],
        type=_renaming,
        metavar="NAME=STRUCTURE",
        help="take the file's NAME as this structure; NAME= leaves it out; may be repeated",
    )
    group.add_argument(
        "--scale",
        type=_scale,
        default=1.0,
        metavar="FACTOR",
        help="correct wrong units: one factor, or R,A,S",
    )
    group.add_argument("--flip", choices=("lr", "ap", "si"), help="correct a mirrored header")
    group.add_argument("--trust-geometry", action="store_true", help="accept anatomy that looks impossible")


def reading_options(options: argparse.Namespace) -> dict[str, Any]:
    """The keyword arguments of `read_anatomy` and `read_cohort`."""
    return {
        "labels": options.labels,
        "names": dict(options.name),
        "scale": options.scale,
        "flip": options.flip,
        "trust_geometry": options.trust_geometry,
    }


def add_worker_arguments(parser: argparse.ArgumentParser, cluster: bool = False) -> None:
    group = parser.add_mutually_exclusive_group()
    group.add_argument(
        "--workers", type=int, metavar="N", help="local processes (default: one a core, up to 8)"
    )
    parser.set_defaults(scheduler=None)
    if cluster:
        group.add_argument("--scheduler", metavar="ADDRESS", help="run on this Dask scheduler's workers")


def workers(options: argparse.Namespace) -> AbstractContextManager[Executor | None]:
    if options.scheduler:
        return cluster_workers(options.scheduler)
    return nullcontext() if options.workers == 1 else local_workers(options.workers)


@contextmanager
def terminal_progress() -> Iterator[Progress]:
    """A progress bar on standard error, if that is a terminal."""
    if not sys.stderr.isatty():
        yield no_progress
        return
    from tqdm import tqdm

    with tqdm(leave=False, bar_format="{desc} {percentage:3.0f}%|{bar}| {elapsed}<{remaining}") as bar:

        def show(stage: str, done: int, total: int) -> None:
            if (stage, total) != (bar.desc, bar.total):
                bar.desc = stage
                bar.reset(total)
            bar.update(done - bar.n)

        yield show


def _renaming(text: str) -> tuple[str, str | None]:
    name, equals, structure = text.rpartition("=")
    if not equals or not name.strip():
        raise argparse.ArgumentTypeError(f"write {text!r} as NAME=STRUCTURE, such as GTVp=gtv")
    return name.strip(), structure.strip() or None


def _scale(text: str) -> float | tuple[float, ...]:
    factors = numbers(text)
    return factors[0] if len(factors) == 1 else factors
