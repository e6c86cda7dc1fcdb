"""Where the public test data lies. None of it is part of the project."""

import os
from pathlib import Path

_BESIDE_CHECKOUT = Path(__file__).resolve().parents[2]

REAL_DATA = Path(os.environ.get("PANCREASNAV_DATA", _BESIDE_CHECKOUT / "shared" / "data"))
LARGER_SETS = Path(os.environ.get("PANCREASNAV_BENCHMARK_DATA", _BESIDE_CHECKOUT / "bench"))
