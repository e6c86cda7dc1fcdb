"""Tables as spreadsheets and people save them."""

import csv
import re
from collections.abc import Sequence


def split_rows(lines: Sequence[str]) -> list[list[str]]:
    """The cells of each line that is not blank or a comment. The first such line shows the separator."""
    lines = [line for line in lines if line.strip(' \t,;"') and not line.lstrip().startswith("#")]
    if lines and re.fullmatch(r'"?sep=."?', lines[0].strip(" "), re.IGNORECASE):
        lines = lines[1:]
    unquoted = re.sub(r'"[^"]*"', "", lines[0]).strip() if lines else ""
    separator = next((mark for mark in "\t;,|" if mark in unquoted), " ")
    rows = csv.reader((line.rstrip() for line in lines), delimiter=separator, skipinitialspace=True)
    return [[cell.strip() for cell in row] for row in rows]


def column_key(heading: str) -> str:
    """A heading without case, spaces or punctuation."""
    return re.sub(r"[\W_]", "", heading.casefold())


def find_column(headings: Sequence[str], *keys: str) -> int | None:
    """The column with the first of these keys that any has."""
    present = [column_key(heading) for heading in headings]
    return next((present.index(key) for key in keys if key in present), None)


def number(cell: str) -> float:
    """A number with a decimal point or comma, and perhaps a typeset minus sign."""
    return float(re.sub("[\u2212\u2013]", "-", cell.replace(",", ".")))
