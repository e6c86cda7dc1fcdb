"""Results in forms that a report, a spreadsheet and a panel can all show."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np


class Table(NamedTuple):
    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[object]]


class Curves(NamedTuple):
    title: str
    x_label: str
    y_label: str
    x: np.ndarray
    series: Mapping[str, np.ndarray]
    log_x: bool = False
