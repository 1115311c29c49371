"""Wraps styled text between words, as it arrives. No I/O.

What is laid out is never taken back, so the work is linear and a terminal never has to scroll up.
"""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import NamedTuple

from rich.cells import cell_len, chop_cells

UNSPACED = "\u3001-\u30ff\u3400-\u9fff\uf900-\ufaff\uff01-\uff60\U00020000-\U0003ffff"
"""Chinese and Japanese, in which a line may end after almost any character."""

_PIECE = re.compile(f" +|[{UNSPACED}]|[^ {UNSPACED}]+")
_IS_UNSPACED = re.compile(f"[{UNSPACED}]")
_NEVER_FIRST = "、。，．：；！？）］｝」』】》〉・ー々ゃゅょっャュョッ”’…,.:;!?)]}"
_NEVER_LAST = "（［｛「『【《〈“‘([{"


class Span(NamedTuple):
    """A run of text in one style."""

    text: str
    style: str = ""
    """The parameters of an SGR sequence, such as "1;4" for bold and underlined."""


NOTHING = Span("")


class Wrapper:
    """Lays out one line after another. `width` may change at any time.

    A word that is wider than the screen stays whole and is left to the terminal, so that an address
    or a path can still be copied.
    """

    def __init__(self, width: int) -> None:
        self.width = width
        self.column = 0
        self._done: list[Span] = []
        self._word: list[Span] = []
        self._gap = self._hang = NOTHING
        self._word_chars = 0
        self._is_soft = self._has_word = self._is_mid_word = False

    def begin(self, first: Span = NOTHING, hang: Span = NOTHING, soft: bool = False) -> None:
        """Start a line with `first`, and each further row of it with `hang`.

        A `soft` line fills each row with spaces instead of ending it, so it is copied as one line.
        """
        self._hang = Span(hang.text[: self.width // 2], hang.style)
        self._is_soft = soft
        marker = first.text.rstrip(" ")
        self._put([Span(marker, first.style)], cell_len(marker))
        self._gap = Span(first.text[len(marker) :])

    def add(self, text: str, style: str = "") -> None:
        """Take more of the line. It may stop in the middle of a word."""
        for piece in _PIECE.findall(text):
            if piece[0] == " ":
                self._end_word()
                self._gap = Span((self._gap.text + piece)[: 4 * self.width], style)
                continue
            if self._word and _may_break(self._word[-1].text[-1], piece[0]):
                self._end_word()
            self._word.append(Span(piece, style))
            self._word_chars += len(piece)
            if self._word_chars > 4 * self.width:
                self._end_word()
                self._is_mid_word = True

    def extend(self, spans: Iterable[Span]) -> None:
        for span in spans:
            self.add(*span)

    def end(self) -> None:
        self._end_word()
        self._done.append(Span("\n"))
        self.column, self._has_word, self._gap = 0, False, NOTHING

    def add_row(self, spans: Iterable[Span]) -> None:
        """Take a whole row that is laid out already."""
        self._done += [*spans, Span("\n")]

    def take(self) -> list[Span]:
        """Return what has been laid out since the last call."""
        done, self._done = self._done, []
        return done

    def unplaced(self) -> list[Span]:
        """Return the word that may still grow, with the space before it."""
        return [self._gap, *self._word]

    def _end_word(self) -> None:
        if self._word:
            size = cell_len(plain(self._word))
            if not self._is_mid_word:
                (self._fill_row if self._is_soft else self._break_row)(size)
            self._put(self._word, size)
            self._word, self._word_chars, self._gap, self._has_word = [], 0, NOTHING, True
        self._is_mid_word = False

    def _break_row(self, size: int) -> None:
        lead, is_huge = self._gap, size > self.width
        if self.column + len(lead.text) + size > self.width and (self._has_word or not is_huge):
            if self.column:
                self._done.append(Span("\n"))
                self.column, lead = 0, self._hang
            if not is_huge and len(lead.text) + size > self.width:  # The indent gives way.
                lead = Span(" " * (self.width - size))
        self._put([lead], len(lead.text))

    def _fill_row(self, size: int) -> None:
        self._put([self._gap], len(self._gap.text))
        room = -self.column % self.width
        if self._gap.text and room < size <= self.width:
            self._put([Span(" " * room)], room)

    def _put(self, spans: Iterable[Span], size: int) -> None:
        self._done += spans
        self.column += size


def _may_break(before: str, after: str) -> bool:
    if before in _NEVER_LAST or after in _NEVER_FIRST or unicodedata.category(after) == "Mn":
        return False
    return bool(_IS_UNSPACED.search(before + after))


def plain(spans: Iterable[Span]) -> str:
    return "".join(span.text for span in spans)


def merged(spans: Iterable[Span]) -> Iterator[Span]:
    """Join neighbours that have the same style."""
    for style, run in groupby((span for span in spans if span.text), lambda span: span.style):
        yield Span(plain(run), style)


def rows_of(spans: Iterable[Span], width: int) -> list[list[Span]]:
    """Wrap one line of styled text. There is always at least one row."""
    wrapper = Wrapper(width)
    wrapper.extend(spans)
    wrapper.end()
    rows: list[list[Span]] = [[]]
    for span in wrapper.take()[:-1]:
        if span.text == "\n":
            rows.append([])
        else:
            rows[-1].append(span)
    return rows


def hanging(line: str, width: int, indent: int | None = None) -> str:
    """Wrap a line, and indent its further rows: by default, as far as its first."""
    if cell_len(line) <= width:
        return line
    wrapper = Wrapper(width)
    wrapper.begin(
        hang=Span(" " * (len(line) - len(line.lstrip(" ")) if indent is None else indent))
    )
    wrapper.add(line)
    wrapper.end()
    return plain(wrapper.take()[:-1])


def wrapped(text: str, width: int) -> list[str]:
    """Wrap text into a column. A word that is wider than all of it is cut."""
    width = max(width, 2)
    rows = hanging(text, width).split("\n")
    return [
        cut for row in rows for cut in (chop_cells(row, width) if cell_len(row) > width else [row])
    ]
