"""Lays out a Markdown table so that it fits the screen, and no cell is cropped."""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import zip_longest

from rich.cells import cell_len

from sessiond.cli.markdown.inline import BOLD, DIM
from sessiond.cli.render.wrapping import Span, Wrapper, plain, rows_of

_BAR = re.compile(r"(?<!\\)\|")
_DASHES = re.compile(r":?-+:?")
_BETWEEN = Span(" │ ", DIM)

_Cell = list[list[Span]]
"""Its lines."""
_EMPTY: _Cell = [[]]


def is_divider(line: str) -> bool:
    """Whether a line is the row of dashes under a table's headings."""
    return all(map(_DASHES.fullmatch, _split(line)))


class Table:
    """Collects rows, and lays them out in batches, since the columns' widths depend on them."""

    def __init__(self, headings: str, divider: str, read: Callable[[str, str], list[Span]]) -> None:
        """`read` styles a cell's text, on top of the style that it is given."""
        self.rows: list[list[_Cell]] = []
        self._read = read
        self._headings = self._cells(headings, BOLD)
        self._dashes = _split(divider)
        self._widths: list[int] = []
        self._is_begun = False

    def add(self, line: str) -> None:
        self.rows.append(self._cells(line, ""))

    def flush(self, out: Wrapper) -> None:
        """Lay out the rows so far. If the columns had to move, the headings are repeated."""
        rows, self.rows = self.rows, []
        if self._is_begun and not rows:
            return
        self._is_begun = True
        columns: list[tuple[_Cell, ...]] = list(
            zip_longest(self._headings, *rows, fillvalue=_EMPTY)
        )
        least = [max(_widest(cell, 2) for cell in column) or 1 for column in columns]
        most = [max(_widest(cell, 10**6) for cell in column) or 1 for column in columns]
        room = out.width - len(_BETWEEN.text) * (len(columns) - 1)
        if sum(least) > room:
            self._widths = []
            self._as_records(rows or [[_EMPTY] * len(columns)], out)
            return
        if len(self._widths) == len(most):
            most = list(map(max, most, self._widths))
        if (widths := _shared_out(room, least, most)) != self._widths:
            if self._widths:
                out.add_row([])
            self._widths = widths
            self._as_grid(self._headings, out)
            out.add_row([Span("─┼─".join("─" * width for width in widths), DIM)])
        for row in rows:
            self._as_grid(row, out)

    def _cells(self, line: str, style: str) -> list[_Cell]:
        texts = (text.replace("<br/>", "<br>").replace("<br />", "<br>") for text in _split(line))
        return [[self._read(part.strip(), style) for part in text.split("<br>")] for text in texts]

    def _as_grid(self, cells: Sequence[_Cell], out: Wrapper) -> None:
        columns = [
            [row for line in cell or () for row in rows_of(line, width)]
            for cell, width in zip_longest(cells, self._widths)
        ]
        for parts in zip_longest(*columns, fillvalue=[]):
            *spans, _padding, _bar = self._aligned(parts)
            out.add_row(spans)

    def _aligned(self, parts: Sequence[list[Span]]) -> Iterator[Span]:
        for number, (part, width) in enumerate(zip(parts, self._widths, strict=True)):
            dashes = self._dashes[number] if number < len(self._dashes) else ""
            spare = width - cell_len(plain(part))
            left = 0 if not dashes.endswith(":") else spare // 2 if dashes[0] == ":" else spare
            yield from (Span(" " * left), *part, Span(" " * (spare - left)), _BETWEEN)

    def _as_records(self, rows: Sequence[Sequence[_Cell]], out: Wrapper) -> None:
        """Give each cell a line of its own, when the columns cannot stand side by side."""
        for row in rows:
            out.add_row([Span("─" * min(out.width, 20), DIM)])
            for heading, cell in zip_longest(self._headings, row, fillvalue=_EMPTY):
                out.begin(hang=Span("  "))
                for spans in (*heading[:-1], [*heading[-1], Span(":")], *cell):
                    out.extend([*spans, Span(" ")])
                out.end()


def _split(line: str) -> list[str]:
    cells = _BAR.split(line.strip().removeprefix("|"))
    if len(cells) > 1 and not cells[-1]:
        cells.pop()
    return [cell.strip().replace("\\|", "|") for cell in cells]


def _widest(cell: _Cell, width: int) -> int:
    """Measure a cell's widest row, when it is wrapped to `width`."""
    return max(cell_len(plain(row)) for line in cell for row in rows_of(line, width))


def _shared_out(room: int, least: Sequence[int], most: Sequence[int]) -> list[int]:
    """Widen the narrowest column that wants it, until the room is used up."""
    widths = list(least)
    for _ in range(room - sum(least)):
        if not (wanting := [n for n, width in enumerate(widths) if width < most[n]]):
            break
        widths[min(wanting, key=widths.__getitem__)] += 1
    return widths
