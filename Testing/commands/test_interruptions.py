"""What a real process leaves behind when it is stopped."""

import os
import signal
import subprocess
import sys
import time

import psutil
import pytest

pytestmark = pytest.mark.skipif(os.name != "posix", reason="sends POSIX signals")


@pytest.fixture
def running(build_command, tmp_path):
    """A build over an earlier model, once its two workers are at work."""
    earlier = tmp_path / "model.smdm"
    earlier.write_text("earlier")
    command = [sys.executable, "-m", "pancreasnav", *build_command, "--out", earlier, "--workers", "2"]
    command.append("--overwrite")
    # Tests that a script runs in the background would otherwise pass on that they ignore Ctrl-C.
    heeding = {"start_new_session": True, "preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}
    with psutil.Popen(command, stderr=subprocess.PIPE, text=True, **heeding) as build:
        while len(workers := [one for one in build.children() if one.cpu_times().user > 0.3]) < 2:
            assert build.poll() is None
            time.sleep(0.02)
        family = build.children()
        yield build, workers
    assert all(one.status() == psutil.STATUS_ZOMBIE for one in psutil.wait_procs(family, timeout=0)[1])
    assert earlier.read_text() == "earlier"


def last_words(build):
    words = build.communicate(timeout=60)[1]
    time.sleep(0.3)
    return words.splitlines()


def test_ctrl_c_gives_one_line_and_leaves_nothing(running, tmp_path):
    build, _ = running
    os.killpg(build.pid, 2)
    assert last_words(build) == ["pancreasnav: Interrupted. Earlier outputs are unchanged."]
    assert build.returncode == 130
    assert [file.name for file in tmp_path.iterdir()] == ["model.smdm"]


@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_a_scheduler_s_termination_or_a_closed_terminal_leaves_nothing(running, tmp_path, name):
    build, _ = running
    build.send_signal(getattr(signal, name))
    assert len(last_words(build)) == 1
    assert [file.name for file in tmp_path.iterdir()] == ["model.smdm"]


def test_a_killed_worker_gives_one_line_and_leaves_nothing(running, tmp_path):
    build, workers = running
    workers[0].kill()
    [message] = last_words(build)
    assert "worker process was killed" in message
    assert build.returncode == 1
    assert [file.name for file in tmp_path.iterdir()] == ["model.smdm"]


def test_workers_do_not_outlive_a_killed_command(running):
    build, workers = running
    build.kill()
    last_words(build)  # the pipe closes only once every worker has gone
    assert all(not one.is_running() or one.status() == psutil.STATUS_ZOMBIE for one in workers)
