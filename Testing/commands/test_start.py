import subprocess
import sys

import pytest

from pancreasnav.cli.main import COMMANDS

SHOW_HELP = """
import contextlib, sys
from pancreasnav.cli.main import main
with contextlib.suppress(SystemExit):
    main(sys.argv[1:])
print({"numpy", "scipy", "vtkmodules", "SimpleITK", "pydicom", "matplotlib"} & set(sys.modules))
"""


@pytest.mark.parametrize("command", [[], *([name] for name in COMMANDS)], ids=str)
def test_help_loads_no_heavy_library(command):
    lines = subprocess.check_output(
        [sys.executable, "-c", SHOW_HELP, *command, "--help"], text=True
    ).splitlines()
    assert lines[0].startswith("usage: pancreasnav")
    assert lines[-1] == "set()"
