"""Colours the lines of a fenced code block, one at a time."""

from functools import lru_cache
from typing import Any

from sessiond.cli.render.wrapping import Span

_MOST_CONTEXT_CHARS = 1500
# The terminal's own colours, which suit a light background and a dark one.
_STYLES = {
    "Comment": "2",
    "Keyword": "35",
    "Operator.Word": "35",
    "Literal.String": "32",
    "Literal.Number": "33",
    "Name.Builtin": "36",
    "Name.Class": "34",
    "Name.Decorator": "34",
    "Name.Function": "34",
    "Name.Tag": "34",
    "Generic.Inserted": "32",
    "Generic.Deleted": "31",
}


class Highlighter:
    """Colours code with Pygments. Earlier lines are read again only inside a string or comment."""

    def __init__(self, language: str) -> None:
        self._lexer = _lexer_for(language.lower()) if language else None
        self._context = ""

    def line(self, text: str) -> list[Span]:
        if self._lexer is None:
            return [Span(text)]
        source, start = f"{self._context}{text}\n", len(self._context)
        spans, position, kind = [], 0, ""
        for token, value in self._lexer.get_tokens(source):
            kind = str(token).removeprefix("Token.")
            if own := value[max(0, start - position) :].replace("\n", ""):
                spans.append(Span(own, _style_of(kind)))
            position += len(value)
        is_open = kind.startswith(("Literal.String", "Comment.Multiline"))
        # The line that opened the string is the one that matters.
        self._context = (self._context or source)[:_MOST_CONTEXT_CHARS] if is_open else ""
        is_whole = "".join(span.text for span in spans) == text  # Some lexers drop or add text.
        return spans if is_whole else [Span(text)]


@lru_cache(maxsize=64)
def _lexer_for(language: str) -> Any:
    from rich.syntax import Syntax

    return Syntax("", language).lexer


@lru_cache(maxsize=256)
def _style_of(kind: str) -> str:
    return next((style for start, style in _STYLES.items() if kind.startswith(start)), "")
