"""Long work in a child process, so that the views stay live and Cancel is prompt."""

import json
import logging
import os
import pickle
import signal
import sys
import tempfile
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import qt
import slicer
from slicer.i18n import tr as _

from pancreasnav.errors import InputError
from pancreasnav.parallel import Progress
from pancreasnav.scene.jobs.child import MARK, OUTCOME_FILE, TASK_FILE, cause_of_stop, main

_PATIENCE_MS = 300
_BOOTSTRAP = f"import sys; sys.path[:0] = sys.argv[2:]; from {main.__module__} import main; main(sys.argv[1])"


class Cancelled(Exception):
    """The job was cancelled, or the scene closed, before it finished."""


class Job:
    """Runs `task()` in a child process, then `then(result)` here. It starts at once.

    The task is a top-level function, or a `partial` of one, from a module that needs neither Slicer nor
    Qt. It is given `progress` and `executor` if it has such parameters.
    """

    def __init__(self, task: Callable[..., Any], then: Callable[[Any], Any] = lambda result: result) -> None:
        self.on_progress: list[Progress] = []
        self.on_end: list[Callable[[], object]] = []
        self.running = True
        self.pid: int | None = None
        self._then, self._value = then, None
        self._error: Exception | None = None
        self._output = b""
        self._folder = tempfile.TemporaryDirectory(prefix="pancreasnav-", ignore_cleanup_errors=True)
        Path(self._folder.name, TASK_FILE).write_bytes(pickle.dumps(task, pickle.HIGHEST_PROTOCOL))
        self._process = qt.QProcess()
        self._process.connect("readyReadStandardOutput()", self._read)
        self._process.connect("finished(int,QProcess::ExitStatus)", self._finish)
        self._process.start(sys.executable, ["-c", _BOOTSTRAP, self._folder.name, *_import_paths(task)])
        if not self._process.waitForStarted():
            raise RuntimeError(f"{sys.executable} did not start: {self._process.errorString()}")
        _cancel_with_scene_and_application()
        _running.append(self)

    def wait(self) -> Any:
        """What `then` returned. The views stay live meanwhile."""
        if self.running:
            loop = qt.QEventLoop()
            self.on_end.append(loop.quit)
            try:
                loop.exec_()
            finally:
                self.cancel()  # the loop also ends when the application quits
        if self._error is not None:
            raise self._error
        return self._value

    def cancel(self) -> None:
        """End the child and its workers, and add nothing to the scene."""
        if not self.running or self._error is not None:
            return
        self._error = Cancelled(_("Cancelled."))
        # Killing the QProcess would end only Slicer's launcher, and leave its Python running.
        self._process.closeWriteChannel()
        if not self._process.waitForFinished(_PATIENCE_MS) and self.running:
            with suppress(OSError):
                if self.pid is not None:
                    os.kill(self.pid, signal.SIGTERM)
            if not self._process.waitForFinished(_PATIENCE_MS):
                self._process.kill()
                self._process.waitForFinished(_PATIENCE_MS)

    def _read(self) -> None:
        *lines, self._output = (self._output + self._process.readAllStandardOutput().data()).split(b"\n")
        for line in lines:
            if line.startswith(MARK.encode()):
                message = json.loads(line[len(MARK) :])
                self.pid = message.get("pid", self.pid)
                for listener in self.on_progress if "progress" in message else ():
                    listener(*message["progress"])

    def _finish(self, *_status: object) -> None:
        _running.remove(self)
        try:
            if self._error is None:
                self._value = self._then(self._result())
        except Exception as error:
            self._error = error
        self.running = False
        self._folder.cleanup()
        # Qt is still inside this process's signal, so it must outlive the call.
        qt.QTimer.singleShot(0, self._release)
        with ExitStack() as listeners:  # one that raises must not leave `wait` waiting
            for listener in reversed(self.on_end):
                listeners.callback(listener)

    def _release(self) -> None:
        self._process.disconnect("readyReadStandardOutput()", self._read)
        self._process.disconnect("finished(int,QProcess::ExitStatus)", self._finish)

    def _result(self) -> Any:
        outcome = Path(self._folder.name, OUTCOME_FILE)
        if self._process.exitCode() != 0 or not outcome.exists():
            errors = self._process.readAllStandardError().data().decode(errors="replace")
            logging.warning(errors)
            cause = cause_of_stop(self._process.exitCode(), errors)
            raise InputError(_("The computation stopped before it finished.") + " " + cause)
        kind, value = pickle.loads(outcome.read_bytes())
        if kind == "result":
            return value
        raise InputError(value) if kind == "refusal" else RuntimeError(value)


def start_writing(replacing: AbstractContextManager[Path], task: Callable[..., Any]) -> Job:
    """Run `task(staged_path)` inside one of `io.atomic`'s blocks.

    The block is held here, since a cancelled child cannot clear up after itself.
    """

    def commit(result: Any) -> Any:
        block.close()
        return result

    with ExitStack() as entering:
        job = Job(partial(task, entering.enter_context(replacing)), then=commit)
        block = entering.pop_all()
    job.on_end.append(lambda: block.__exit__(Cancelled, Cancelled(), None))
    return job


_running: list[Job] = []


def cancel_all(*_event: object) -> None:
    for job in list(_running):
        job.cancel()


@cache
def _cancel_with_scene_and_application() -> None:
    slicer.mrmlScene.AddObserver(slicer.mrmlScene.StartCloseEvent, cancel_all)
    slicer.app.connect("aboutToQuit()", cancel_all)


def _import_paths(task: Any) -> list[str]:
    """The child inherits no module paths: it needs the library's, and those of the task's own package."""
    packages = {"pancreasnav", getattr(task, "func", task).__module__.partition(".")[0]}
    folders = (folder for name in packages for folder in getattr(sys.modules[name], "__path__", ()))
    return sorted({str(Path(folder).parent) for folder in folders})
