"""A table as aligned text."""

from collections.abc import Sequence


def columns(rows: Sequence[Sequence[object]]) -> str:
    """Control characters in a name, which a terminal would obey, become spaces."""
    cells = [["".join(c if c.isprintable() else " " for c in str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)
