"""Prints results. Stored text is defused first, so it cannot drive the terminal.

In a terminal, lines are wrapped between words. A pipe gets them as they are.
"""

import json
import os
import re
import sys
from collections.abc import Iterable, Sequence
from contextlib import redirect_stdout, suppress
from datetime import datetime
from typing import Any, TextIO

import click

from sessiond.core.text import one_line, printable, shorten
from sessiond.platform import timezone

_UNSAFE_IN_JSON = re.compile("[\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def emit(text: str = "", indent: int | None = None, **style: Any) -> None:
    """Print a result. Where a line wraps, it goes on at `indent`, or else at its own."""
    print(styled(fitted(text, sys.stdout, indent), **style), flush=True)


def say(text: str, dim: bool = True, indent: int | None = None) -> None:
    """Print a remark, as opposed to a result, on stderr."""
    plain = fitted(text, sys.stderr, indent)
    dim = dim and has_style(sys.stderr) and not text.startswith("error")
    print(f"\x1b[2m{plain}\x1b[0m" if dim else plain, file=sys.stderr, flush=True)


def fitted(text: str, stream: TextIO, indent: int | None = None) -> str:
    """Defuse text and, if it is for a terminal, wrap it."""
    if not stream.isatty():
        return printable(text)
    from sessiond.cli.render.wrapping import hanging

    width, lines = screen_width(stream), printable(text).expandtabs().split("\n")
    return "\n".join(hanging(line, width, indent) for line in lines)


def emit_json(value: Any, indent: int | None = 2) -> None:
    def plain(model: Any) -> Any:
        return model.model_dump(mode="json")

    text = json.dumps(value, default=plain, ensure_ascii=False, indent=indent)
    print(_UNSAFE_IN_JSON.sub(lambda found: f"\\u{ord(found[0]):04x}", text), flush=True)


def emit_json_line(value: Any) -> None:
    emit_json(value, indent=None)


def emit_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a table: aligned in a terminal, where the last column wraps; with tabs in a pipe."""
    cells = [[printable(one_line(_cell(value))) for value in row] for row in rows]
    if not sys.stdout.isatty():
        for row in (headings, *cells):
            print("\t".join(row))
        return
    from sessiond.cli.render.tables import lay_out

    heading, *lines = lay_out(headings, cells, screen_width())
    print(styled(heading, bold=True), *lines, sep="\n", flush=True)


def say_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a table that is no result, such as one to choose from, on stderr."""
    with redirect_stdout(sys.stderr):
        emit_table(headings, rows)


def screen_width(stream: TextIO | None = None) -> int:
    """Measure the terminal that a stream, or stdout, is on. `COLUMNS` overrides it."""
    with suppress(KeyError, ValueError):
        if (chosen := int(os.environ["COLUMNS"])) > 0:
            return chosen
    with suppress(OSError, ValueError):
        return os.get_terminal_size((stream or sys.stdout).fileno()).columns or 80
    return 80


def styled(text: str, **style: Any) -> str:
    """Defuse text, and apply a `click.style` if stdout is a terminal that wants styles."""
    plain = printable(text)
    return click.style(plain, **style) if style and has_style(sys.stdout) else plain


def has_style(stream: TextIO) -> bool:
    return stream.isatty() and not os.environ.get("NO_COLOR") and not is_dumb()


def is_dumb() -> bool:
    """Whether the terminal is one that understands no escape sequence."""
    return os.environ.get("TERM") == "dumb"


def gist(text: str, limit: int) -> str:
    """Put a text on one line, and shorten it at the end of a word if one is near."""
    if len(line := one_line(text)) <= limit:
        return line
    whole_words = line[:limit].rpartition(" ")[0]
    return f"{whole_words}…" if len(whole_words) > limit // 2 else shorten(line, limit)


def short_id(full: str | None) -> str | None:
    """Shorten an id, in a terminal, to enough to type. A pipe gets all of it."""
    return full[: full.find("_") + 9] if full and sys.stdout.isatty() else full


def amount(number: int | None) -> str | None:
    """Format a number, with separators in a terminal and bare in a pipe."""
    return None if number is None else f"{number:,}" if sys.stdout.isatty() else str(number)


def dollars(cost: float | None) -> str:
    """Format a cost, so that neither an unknown one nor a tiny one looks like zero."""
    if cost is None:
        return "-"
    return f"${cost:,.6f}" if 0 < cost < 0.00005 else f"${cost:,.4f}"


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.0%}"


def duration(seconds: float) -> str:
    for unit, size in (("d", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{max(seconds, 0):.0f} s"


def emit_fields(fields: dict[str, object]) -> None:
    width = max(map(len, fields))
    for name, value in fields.items():
        emit(f"{name:<{width}}  {one_line(_cell(value))}", indent=width + 2)


def counted(number: int, noun: str, plural: str | None = None) -> str:
    """Write a number with its noun, as in "1 file" and "2 files"."""
    return f"{number:,} {noun if number == 1 else plural or f'{noun}s'}"


def _cell(value: object) -> str:
    if isinstance(value, datetime):
        return timezone.local(value).strftime("%Y-%m-%d %H:%M")
    if isinstance(value, list):
        return ", ".join(map(str, value)) or "-"
    return "-" if value is None else str(value)
