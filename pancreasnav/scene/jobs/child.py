"""The process that does a `Job`'s work. It ends, with its workers, when its standard input closes."""

import inspect
import json
import multiprocessing
import os
import pickle
import threading
import traceback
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
    _tell(pid=os.getpid())
    try:
        outcome = "result", _run(pickle.loads(Path(folder, TASK_FILE).read_bytes()))
    except InputError as error:
        outcome = "refusal", str(error)
    except Exception:
        outcome = "fault", traceback.format_exc()
    Path(folder, OUTCOME_FILE).write_bytes(pickle.dumps(outcome, pickle.HIGHEST_PROTOCOL))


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
