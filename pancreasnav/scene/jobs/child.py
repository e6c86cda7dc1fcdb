"""The process that does a `Job`'s work. It ends, with its workers, when its standard input closes."""

import faulthandler
import inspect
import json
import multiprocessing
import os
import pickle
import re
import threading
import traceback
from concurrent.futures import BrokenExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from pancreasnav.errors import InputError
from pancreasnav.parallel import THREAD_LIMITS, local_workers

TASK_FILE, OUTCOME_FILE, MARK = "task.pickle", "outcome.pickle", "@pancreasnav "


def main(folder: str) -> None:
    """The folder is private to the job, so that nobody else can have written its pickles."""
    os.environ.update(dict.fromkeys(THREAD_LIMITS, "1"))  # before the task loads numpy
    # On Windows a thread that waits on the real standard input blocks libraries that touch it as they load.
    leash = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    threading.Thread(target=_exit_when_closed, args=(leash,), daemon=True).start()
    faulthandler.enable()
    _tell(pid=os.getpid())
    try:
        outcome = "result", _run(pickle.loads(Path(folder, TASK_FILE).read_bytes()))
    except InputError as error:
        outcome = "refusal", str(error)
    except MemoryError:
        outcome = "refusal", "There is not enough memory. Free some, or crop the input."
    except BrokenExecutor:
        outcome = "refusal", "A worker process crashed or was killed, perhaps for lack of memory."
    except Exception:
        outcome = "fault", traceback.format_exc()
    Path(folder, OUTCOME_FILE).write_bytes(pickle.dumps(outcome, pickle.HIGHEST_PROTOCOL))


def cause_of_stop(exit_code: int, errors: str) -> str:
    """Why a child left no outcome, as far as its exit code and its standard error show."""
    if crash := re.search(r"(?:Fatal Python error|Windows fatal exception): (.*)", errors):
        return f"It crashed ({crash[1].strip()}). Please report this, with Slicer's error log."
    if "Traceback (most recent call last)" in errors and (
        raised := re.findall(r"(?m)^[\w.]+Error\b.*", errors)
    ):
        return f"It failed with {raised[-1].strip()[:200]}. Slicer's error log has the details."
    return (
        f"It ended with exit code {exit_code} and gave no cause. If the system ended it for lack of memory, "
        "free some and retry."
    )


def _run(task: Any) -> Any:
    wanted = inspect.signature(task).parameters
    extras: dict[str, Any] = {"progress": _progress} if "progress" in wanted else {}
    with ExitStack() as stack:
        if "executor" in wanted:
            extras["executor"] = stack.enter_context(local_workers())
        return task(**extras)


def _progress(stage: str, done: int, total: int) -> None:
    _tell(progress=[stage, int(done), int(total)])


def _tell(**message: object) -> None:
    print(f"\n{MARK}{json.dumps(message)}", flush=True)


def _exit_when_closed(leash: int) -> None:
    os.read(leash, 1)
    for worker in multiprocessing.active_children():
        worker.kill()
    os._exit(1)
