"""The first code that runs inside Slicer. An empty verdict means that all went well."""

import os
import traceback
from importlib import import_module
from pathlib import Path

import slicer

_LEVEL_COLUMN, _ERRORS = 2, ("Error", "Critical", "Fatal")


def run(module_name, folder, arguments):
    os.chdir(folder)
    log = slicer.app.errorLogModel()
    faults = []
    try:
        import_module(module_name).main(*arguments)
    except Exception:
        faults.append(traceback.format_exc())
    slicer.app.processEvents()
    faults += [
        f"In Slicer's log: {log.logEntryDescription(row)}"
        for row in range(log.logEntryCount())
        if log.data(log.index(row, _LEVEL_COLUMN)) in _ERRORS and log.logEntryDescription(row).strip()
    ]
    Path(folder, "verdict.txt").write_text("\n".join(faults), encoding="utf-8")
