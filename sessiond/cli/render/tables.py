"""Lays out a table for a terminal. No I/O.

rich measures and wraps the text. Its own Table is not used: it takes longer to import and render
than the rest of `thread list` together, and crops columns that do not fit.
"""

import re
from collections.abc import Sequence

from rich.cells import cell_len, chop_cells

_GAP = "  "
_NARROWEST_LAST_COLUMN = 16
_NUMBER = re.compile(r"-|\$?[0-9][0-9,.]*[%+*]?")


def lay_out(headings: Sequence[str], rows: Sequence[Sequence[str]], width: int) -> list[str]:
    """Lay out a table as lines, with numbers aligned to the right.

    The last column wraps or, with no room left, goes below its row.
    """
    columns = list(zip(headings, *rows, strict=True))[:-1]
    widths = [max(map(cell_len, column)) for column in columns]
    numeric = [bool(rows) and all(map(_NUMBER.fullmatch, column[1:])) for column in columns]
    indent = sum(widths) + len(_GAP) * len(widths)
    longest = max(cell_len(row[-1]) for row in (headings, *rows))
    below = width - indent < min(longest, _NARROWEST_LAST_COLUMN)
    if below:
        indent = 2 * len(_GAP)
    lines = []
    for number, (*cells, last) in enumerate((headings, *rows)):
        start = "".join(map(_padded, cells, widths, numeric))
        if not below:
            rest = wrapped(last, width - indent)
        elif number and last != "-":
            rest = wrapped(f"{headings[-1]}: {last}".removeprefix(": "), width - indent)
        else:
            rest = []
        lines.append((start + (rest.pop(0) if rest and not below else "")).rstrip())
        lines += [" " * indent + line for line in rest]
    return lines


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


def wrapped(text: str, width: int) -> list[str]:
    """Wrap text, at spaces where there are any. There is always at least one line."""
    width = max(width, 2)
    if cell_len(text) <= width:
        return [text]
    lines = [""]
    for word in text.split():
        if lines[-1] and cell_len(lines[-1]) + 1 + cell_len(word) <= width:
            lines[-1] += f" {word}"
        else:
            lines[len(lines) - (not lines[-1]) :] = chop_cells(word, width)
    return lines


def _padded(text: str, width: int, to_the_right: bool) -> str:
    space = " " * (width - cell_len(text))
    return (space + text if to_the_right else text + space) + _GAP
