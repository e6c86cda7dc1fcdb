"""A module's start, its self-tests, and the examples on its page of the manual."""

import re
import sys
import unittest
from io import StringIO
from pathlib import Path

import slicer

_ALLOWED_AT_START = {"pancreasnav", "pancreasnav.errors", "pancreasnav.scene", "pancreasnav.scene.entry"}


def main(name, page):
    loaded = {module for module in sys.modules if module.partition(".")[0] == "pancreasnav"}
    assert loaded == _ALLOWED_AT_START, f"Slicer's start imported {sorted(loaded ^ _ALLOWED_AT_START)[:9]}"
    slicer.util.mainWindow().resize(1500, 1000)
    report = StringIO()
    result = unittest.TextTestRunner(report).run(unittest.defaultTestLoader.loadTestsFromName(name))
    assert result.testsRun and result.wasSuccessful(), report.getvalue()

    slicer.mrmlScene.Clear()
    examples = re.findall(r"^```python\n(.*?)^```", Path(page).read_text(encoding="utf-8"), re.M | re.S)
    assert examples, f"{page} has no examples"
    names = {"slicer": slicer}
    for code in examples:
        exec(compile(code, page, "exec"), names)
    return names
