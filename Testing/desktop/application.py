"""Running a script inside the desktop Slicer that is on the PATH or named by SLICER."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
MODULES = ("MultiOrganDeform", "EUSPlanner")
SLICER = os.environ.get("SLICER") or shutil.which("Slicer")
_NEEDS_A_SCREEN = sys.platform == "linux" and not os.environ.get("DISPLAY")


def why_unavailable():
    if not SLICER:
        return "needs desktop Slicer: put it on the PATH or set SLICER"
    if _NEEDS_A_SCREEN and not shutil.which("xvfb-run"):
        return "needs a display or xvfb-run"
    return None


def run_in_slicer(module_name, folder, *arguments, modules=None):
    """Call `main(*arguments)` of a module of this repository, working in `folder`; return Slicer's output.

    `modules`, or else SLICER_MODULE_PATHS, names other module folders than the clone's, such as a build's.
    """
    paths = modules or os.environ.get("SLICER_MODULE_PATHS", "").split(os.pathsep)
    paths = list(filter(None, paths)) or [str(ROOT / name) for name in MODULES]
    call = ascii((module_name, str(folder), [str(argument) for argument in arguments]))
    code = f"import sys; sys.path.append({str(ROOT)!a}); "
    code += f"from Testing.desktop.inside.session import run; run(*{call})"
    command = [SLICER, "--no-splash", "--testing", "--disable-settings", "--ignore-slicerrc"]
    command += ["--additional-module-paths", *paths, "--python-code", code]
    if _NEEDS_A_SCREEN:
        command = ["xvfb-run", "--auto-servernum", "--server-args=-screen 0 1600x1100x24", *command]
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
    environment["SLICER_BACKGROUND_THREAD_PRIORITY"] = "0"  # or Slicer gives way to every other test
    ended = subprocess.run(
        command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, timeout=1500
    )
    output = ended.stdout.decode(errors="replace")
    # Slicer exits with 0 when it never ran the code, and can lose the start of its output.
    verdict = Path(folder, "verdict.txt")
    assert verdict.exists(), f"Slicer did not finish:\n{output}"
    faults = verdict.read_text(encoding="utf-8")
    assert not faults and ended.returncode == 0, f"{faults}\n{output}"
    return output
