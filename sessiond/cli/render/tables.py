"""Lays out a table for a terminal. No I/O.

rich measures the text. Its own Table is not used: it takes longer to import and render
than the rest of `thread list` together, and crops columns that do not fit.
"""

import re
from collections.abc import Sequence

from rich.cells import cell_len

from sessiond.cli.render.wrapping import Span, plain, rows_of, wrapped

_GAP = "  "
_BELOW = "    "
_NARROWEST_LAST_COLUMN = 16
_NUMBER = re.compile(r"-|\$?[0-9][0-9,.]*[%+*]?")


def lay_out(headings: Sequence[str], rows: Sequence[Sequence[str]], width: int) -> list[str]:
    """Lay out a table as lines, with numbers aligned to the right.

    The last column wraps. Columns for which there is no room go below their row, with their names.
    """
    columns = list(zip(headings, *rows, strict=True))
    widths = [max(map(cell_len, column)) for column in columns]
    numeric = [bool(rows) and all(map(_NUMBER.fullmatch, column[1:])) for column in columns]
    needs = [*widths[:-1], min(widths[-1], _NARROWEST_LAST_COLUMN)]
    beside = len(columns)
    while beside > 1 and sum(needs[:beside]) + len(_GAP) * (beside - 1) > width:
        beside -= 1
    fixed = min(beside, len(columns) - 1)
    lines = []
    for number, row in enumerate((headings, *rows)):
        start = "".join(map(_padded, row[:fixed], widths, numeric))
        if beside == len(columns):
            lines += _with_last_cell(start, row[-1], width)
            continue
        lines += wrapped(start.rstrip(), width)
        named = zip(headings[fixed:], row[fixed:], strict=True)
        rest = [f"{name}: {cell}".removeprefix(": ") for name, cell in named if cell.strip("-")]
        if number and rest:
            lines += _below(_GAP.join(rest), width)
    return lines


def _with_last_cell(start: str, cell: str, width: int) -> list[str]:
    """Finish a row. A cell with a word that is too wide for its column goes below."""
    room = max(width - cell_len(start), 1)
    first, *rest = parts = [plain(part) for part in rows_of([Span(cell)], room)]
    if max(map(cell_len, parts)) > room:
        return [start.rstrip(), *_below(cell, width)]
    return [(start + first).rstrip(), *(" " * cell_len(start) + part for part in rest)]


def _below(text: str, width: int) -> list[str]:
    return wrapped(_BELOW + text, width)


def side_by_side(left: Sequence[str], right: Sequence[str], width: int) -> list[str]:
    """Lay out two lists of paragraphs as two columns."""
    half = (width - 3) // 2
    sides = [[line for text in side for line in wrapped(text, half)] for side in (left, right)]
    for side in sides:
        side += [""] * (max(map(len, sides)) - len(side))
    return [
        f"{one}{' ' * (half - cell_len(one))} │ {other}".rstrip()
        for one, other in zip(*sides, strict=True)
    ]


def _padded(text: str, width: int, to_the_right: bool) -> str:
    space = " " * (width - cell_len(text))
    return (space + text if to_the_right else text + space) + _GAP
