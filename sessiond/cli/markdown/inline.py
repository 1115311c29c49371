"""Turns emphasis, code spans and links into styles."""

import re
from collections.abc import Iterator

from markdown_it import MarkdownIt
from markdown_it.token import Token

from sessiond.cli.render.wrapping import UNSPACED, Span
from sessiond.core.text import printable

BOLD, DIM, CODE = "1", "2", "36"

_STYLES = {"strong": BOLD, "em": "3", "s": "9", "link": "4"}
_PARSER = MarkdownIt("commonmark", {"html": False}).enable("strikethrough")
_LONGEST_WORD = 500
_MOST_HELD_CHARS = 600
_MOST_TRIES = 12
_RUN = f"[^ {UNSPACED}]{{1,{_LONGEST_WORD}}}"
# Each unspaced character is a word, so a mark beside one works as it does beside a space. An
# underscore stays with the character before it, as it is likely to be part of a name.
_WORD = re.compile(f"{_RUN} ?|[{UNSPACED}](?:(?=_){_RUN})? ?| ")
_MARKUP = re.compile(r"[*_~`\[\]<&\\]")
_CLOSER = re.compile(r"[*_~`\])]")
_OPENER = re.compile(r"`|\*(?! )|(?<!\w)_(?! )|~~(?! )|\]\(")


class InlineReader:
    """Reads a line word by word. Words after a mark wait, up to a limit, for the mark's partner."""

    def __init__(self, style: str = "") -> None:
        self._style = style
        self._held = self._unfinished = ""
        self._tries = 0

    @property
    def waiting(self) -> str:
        return self._held + self._unfinished

    def feed(self, text: str) -> Iterator[Span]:
        words = _WORD.findall(self._unfinished + text)
        self._unfinished = words.pop() if words and not words[-1].endswith(" ") else ""
        for word in words:
            yield from self._read(word)

    def finish(self) -> Iterator[Span]:
        text, self._held, self._unfinished, self._tries = self.waiting, "", "", 0
        return _spans(_parsed(text), self._style)

    def _read(self, word: str) -> Iterator[Span]:
        if not self._held and not _MARKUP.search(word):
            yield Span(word, self._style)
            return
        may_settle = not self._held or _CLOSER.search(word)
        self._held += word
        is_too_long = len(self._held) > _MOST_HELD_CHARS or self._tries >= _MOST_TRIES
        if may_settle or is_too_long:
            tokens = _parsed(self._held)
            self._tries += 1
            if is_too_long or not _has_open_mark(tokens):
                self._held, self._tries = "", 0
                yield from _spans(tokens, self._style)


def styled_spans(text: str, style: str = "") -> list[Span]:
    """Style a text that is whole."""
    reader = InlineReader(style)
    return [*reader.feed(text), *reader.finish()]


def _parsed(text: str) -> list[Token]:
    return _PARSER.parseInline(text)[0].children or []


def _has_open_mark(tokens: list[Token]) -> bool:
    left = "".join(token.content if token.type == "text" else "." for token in tokens)
    return bool(_OPENER.search(left)) or left.rfind("[") > left.rfind("]")


def _spans(tokens: list[Token], base: str) -> Iterator[Span]:
    """Style each piece. A link's address is shown after its text, so the text cannot hide it."""
    styles, address, label = [base], "", ""
    for token in tokens:
        style = ";".join(filter(None, styles))
        if token.nesting > 0:
            styles.append(_STYLES[token.type.removesuffix("_open")])
            if token.type == "link_open":
                address, label = str(token.attrs["href"]), ""
        elif token.nesting < 0:
            styles.pop()
            if token.type == "link_close" and address.removeprefix("mailto:") != label:
                yield Span(f" ({_safe(address)})", DIM)
        elif token.type == "image":
            yield Span(_safe(f"[image: {token.content}]" if token.content else "[image]"), style)
            yield Span(f" ({_safe(str(token.attrs['src']))})", DIM)
        else:
            label += token.content
            if token.type == "code_inline":
                style = f"{style};{CODE}".lstrip(";")
            yield Span(_safe(token.content), style)


def _safe(text: str) -> str:
    """Defuse text again, since an entity such as `&#x202e;` has now been decoded."""
    return printable(text).replace("\n", " ").replace("\t", " ")
