"""Reads a reply line by line: headings, lists, quotes, rules, code and tables.

rich's renderer needs the whole text, so a live display would parse it again for each token, and
could not redraw what has scrolled away. Here a line's kind is settled by how it starts, and its
words are laid out for good as they come. The model's own line breaks are kept.
"""

import re

from rich.cells import cell_len

from sessiond.cli.markdown.code import Highlighter
from sessiond.cli.markdown.inline import BOLD, DIM, InlineReader, styled_spans
from sessiond.cli.markdown.table import Table, is_divider
from sessiond.cli.render.wrapping import Span, Wrapper

_LONGEST_START = 200
_LONGEST_CODE = 500
_LONGEST_ROW = 4000
_ROWS_AT_ONCE = 40
_TEXT = re.compile(r"[^ >#*+\-_`~0-9.)]")
"""The first character that cannot be part of a block's marker."""
_START = re.compile(r"( {0,60})((?:> ?){0,8})( {0,60})(?:([-*+]|[0-9]{1,9}[.)]) {1,4})?(#{1,6} )?")
_FENCE = re.compile(r"([ >]{0,60}(?:[-*+] |[0-9]{1,9}[.)] )?)(`{3,60}(?!`)|~{3,60})")


class MarkdownReader:
    """Lays out Markdown. Without `styles`, the marks for emphasis, code and headings stay."""

    def __init__(self, out: Wrapper, styles: bool) -> None:
        self._out = out
        self._styles = styles
        self._held = ""
        """The start of a line whose kind is not settled, or that is needed whole."""
        self._inline: InlineReader | None = None
        self._is_open = self._in_list = self._has_text = self._owes_blank = False
        self._fence: re.Match[str] | None = None
        self._code = Highlighter("")
        self._headings: str | None = None
        """A line that is a table's first, if a divider follows."""
        self._table: Table | None = None

    def add(self, text: str) -> None:
        """Take more of the current line."""
        if self._inline:
            self._out.extend(self._inline.feed(text))
        elif self._is_open:
            self._out.add(text)
        else:
            self._held += text
            if self._is_settled():
                self._open()

    def end_line(self) -> None:
        if not self._is_open:
            if self._read_whole(self._held):
                self._held = ""
                return
            self._open()
        if self._inline:
            self._out.extend(self._inline.finish())
        self._out.end()
        self._inline, self._is_open = None, False

    def flush(self) -> None:
        """Lay out all that waits. A code block stays open, since more of it may follow."""
        if self._is_open or self._held:
            self.end_line()
        self._end_table()

    def waiting(self) -> Span:
        """Return a stand-in for what is not laid out yet."""
        if self._table:
            return Span(f"(table, row {len(self._table.rows) + 1})", DIM)
        return Span(self._inline.waiting if self._inline else self._held)

    def _is_settled(self) -> bool:
        held = self._held
        if self._fence or _FENCE.match(held):
            return len(held) > _LONGEST_CODE
        if held[:_LONGEST_START].lstrip(" ").startswith("|"):
            return len(held) > _LONGEST_ROW
        return len(held) > _LONGEST_START or bool(_TEXT.search(held))

    def _read_whole(self, line: str) -> bool:
        """Lay out a line that is not running text. Return whether this is one."""
        bare = line.strip(" ")
        if self._fence:
            self._read_code(self._fence, line)
        elif bare.startswith("|"):
            self._read_row(line)
        elif not bare:
            self._end_table()
            self._owes_blank = self._has_text
        elif (fence := _FENCE.match(line)) and "`" not in line[fence.end() :]:
            self._start_block()
            language = next(iter(line[fence.end() :].split()), "")
            self._fence, self._code = fence, Highlighter(language if self._styles else "")
            self._verbatim([Span(line, DIM)])
        elif bare[0] in "-*_" and set(bare) <= {bare[0], " "} and bare.count(bare[0]) >= 3:
            self._start_block()
            self._out.add_row([Span("─" * min(self._out.width, 40), DIM)])
        else:
            return False
        return True

    def _read_code(self, fence: re.Match[str], line: str) -> None:
        marks = line.lstrip(" >" if ">" in fence[1] else " ")
        is_closing = marks.startswith(fence[2]) and not marks.rstrip(" ").strip(fence[2][0])
        if is_closing and len(line) - len(marks) < len(fence[1]) + 4:
            self._fence = None
        self._verbatim(self._code.line(line) if self._fence else [Span(line, DIM)])

    def _read_row(self, line: str) -> None:
        if self._table:
            self._table.add(line)
            if len(self._table.rows) >= _ROWS_AT_ONCE:
                self._table.flush(self._out)
        elif self._headings and is_divider(line):
            self._table, self._headings = Table(self._headings, line, self._spans), None
        else:
            self._start_block()
            self._headings = line

    def _open(self) -> None:
        """Start a line of running text, or one of code that is too long to colour."""
        line, self._held = self._held, ""
        self._start_block()
        self._is_open = True
        start = _START.match(line)
        assert start
        indent, quotes, inner, marker, heading = start.groups("")
        self._in_list = bool(marker) or (self._in_list and bool(indent))
        if self._fence or (len(indent) >= 4 and not self._in_list):
            self._out.begin(soft=True)
            self._out.add(line)
            return
        margin = indent + "│ " * quotes.count(">") + inner
        bullet = "" if not marker else "• " if marker in "-*+" else f"{marker} "
        dim = DIM if quotes else ""
        self._out.begin(Span(margin + bullet, dim), Span(margin + " " * cell_len(bullet), dim))
        if self._styles:
            self._inline = InlineReader(f"{BOLD};4" if heading == "# " else heading and BOLD)
        else:
            self._out.add(heading)
        self.add(line[start.end() :])

    def _start_block(self) -> None:
        self._end_table()
        if self._owes_blank:
            self._out.add_row([])
        self._has_text, self._owes_blank = True, False

    def _end_table(self) -> None:
        if self._table:
            self._table.flush(self._out)
        elif self._headings:
            self._verbatim([Span(self._headings)])
        self._table = self._headings = None

    def _verbatim(self, spans: list[Span]) -> None:
        self._out.begin(soft=True)
        self._out.extend(spans)
        self._out.end()

    def _spans(self, text: str, style: str) -> list[Span]:
        return styled_spans(text, style) if self._styles else [Span(text)]
