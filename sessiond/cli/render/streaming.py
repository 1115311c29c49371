"""Prints text on a terminal while it streams in, wrapped between words.

The cursor never leaves its row, so neither a reply that is taller than the screen nor a resized
window can spoil what is there. Only the preview of the last few words is ever erased.
"""

import unicodedata
from collections.abc import Callable, Iterable
from itertools import takewhile
from typing import Protocol, TextIO

from rich.cells import cell_len

from sessiond.cli.render.output import has_style, is_dumb, screen_width
from sessiond.cli.render.wrapping import NOTHING, Span, Wrapper, merged, plain
from sessiond.core.text import printable


class Reader(Protocol):
    """Lays out the lines of a text with a `Wrapper`."""

    def add(self, text: str) -> None: ...
    def end_line(self) -> None: ...
    def flush(self) -> None: ...
    def waiting(self) -> Span: ...


class PlainReader:
    """Lays out text as it is written, in one style and behind a margin."""

    def __init__(self, out: Wrapper, margin: str, style: str = "") -> None:
        self._out = out
        self._margin = Span(margin, style)
        self._is_open = False

    def add(self, text: str) -> None:
        if not self._is_open:
            self._out.begin(self._margin, self._margin)
        self._is_open = True
        self._out.add(text, self._margin.style)

    def end_line(self) -> None:
        self.add("")
        self.flush()

    def flush(self) -> None:
        if self._is_open:
            self._out.end()
        self._is_open = False

    def waiting(self) -> Span:
        return NOTHING


class StreamedText:
    """One text that is being printed. It is defused here, so a reader never sees a control code."""

    def __init__(self, stream: TextIO, reader: Callable[[Wrapper], Reader]) -> None:
        self._stream = stream
        self._out = Wrapper(screen_width(stream))
        self._reader = reader(self._out)
        self._has_style, self._can_erase = has_style(stream), not is_dumb()
        self._preview: list[Span] = []
        self._return = ""
        """A carriage return that may be half of a CRLF."""

    def write(self, text: str) -> None:
        self._out.width = screen_width(self._stream)
        text, self._return = self._return + text, "\r" if text.endswith("\r") else ""
        text = printable(text.removesuffix("\r")).replace("\t", "    ")
        for number, part in enumerate(text.split("\n")):
            if number:
                self._reader.end_line()
            if part:
                self._reader.add(part)
        self._show(self._next_preview() if self._can_erase else [])

    def flush(self) -> None:
        """Print all that waits, and leave the cursor at the start of a clean line."""
        self._out.width = screen_width(self._stream)
        self._reader.flush()
        self._show([])

    def _next_preview(self) -> list[Span]:
        """Take as much of what waits as fits in the rest of the row."""
        room, spans = self._out.width - self._out.column - 1, []
        for text, style in (*self._out.unplaced(), self._reader.waiting()):
            shown = "".join(takewhile(_has_sure_width, text[: max(room, 0) + 1]))
            if cell_len(shown) > room:
                shown = shown.rpartition(" ")[0]
            spans.append(Span(shown, style))
            room -= cell_len(shown)
            if shown != text:
                break
        return spans

    def _show(self, preview: list[Span]) -> None:
        old, self._preview = self._preview, self._visible(preview)
        new = self._visible([*self._out.take(), *preview])
        erase = ""
        if (rest := _after(old, new)) is None:
            erase, rest = f"\x1b[{cell_len(plain(old))}D\x1b[K", new
        pieces = (f"\x1b[{style}m{text}\x1b[0m" if style else text for text, style in rest if text)
        self._stream.write(erase + "".join(pieces))
        self._stream.flush()

    def _visible(self, spans: Iterable[Span]) -> list[Span]:
        return list(merged(spans if self._has_style else (Span(span.text) for span in spans)))


def _has_sure_width(character: str) -> bool:
    """Whether terminals agree on its width, as they must for it to be erased. Emoji are not."""
    if character.isascii():
        return True
    return unicodedata.category(character)[0] in "LNP" and cell_len(character) > 0


def _after(start: list[Span], whole: list[Span]) -> list[Span] | None:
    """Return what follows `start` in `whole`, or None if that does not begin with it."""
    if not start:
        return whole
    last = len(start) - 1
    if len(whole) <= last or whole[:last] != start[:last]:
        return None
    text, style = whole[last]
    if style != start[last].style or not text.startswith(start[last].text):
        return None
    return [Span(text[len(start[last].text) :], style), *whole[last + 1 :]]
