"""The tutorials' pictures: `python -m Testing.desktop.screenshots [multi_organ_deform] [eus_planner]`."""

import sys
import tempfile

from Testing.desktop.application import run_in_slicer, why_unavailable

if reason := why_unavailable():
    sys.exit(f"This {reason}.")
for name in sys.argv[1:] or ("multi_organ_deform", "eus_planner"):
    with tempfile.TemporaryDirectory() as folder:
        run_in_slicer(f"Testing.desktop.screenshots.{name}", folder)
