"""Prints results. Stored text is defused first, so it cannot drive the terminal."""

import json
import re
import sys
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any

from pydantic import BaseModel

from sessiond.core.text import one_line, printable

_UNSAFE_IN_JSON = re.compile("[\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def emit(text: str = "", end: str = "\n") -> None:
    print(printable(text), end=end, flush=True)


def say(text: str, dim: bool = True) -> None:
    """A remark that is not a result."""
    plain = printable(text)
    dim = dim and sys.stderr.isatty() and not text.startswith("error")
    print(f"\x1b[2m{plain}\x1b[0m" if dim else plain, file=sys.stderr, flush=True)


def emit_json(value: Any) -> None:
    def plain(model: BaseModel) -> Any:
        return model.model_dump(mode="json")

    text = json.dumps(value, default=plain, ensure_ascii=False, indent=2)
    print(_UNSAFE_IN_JSON.sub(lambda found: f"\\u{ord(found[0]):04x}", text))


def emit_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Aligned in a terminal, where the last column wraps; tab-separated in a pipe."""
    cells = [[printable(one_line(_cell(value))) for value in row] for row in rows]
    if not sys.stdout.isatty():
        for row in (headings, *cells):
            print("\t".join(row))
        return
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, pad_edge=False)
    for heading in headings:
        table.add_column(heading, no_wrap=heading != headings[-1], overflow="fold")
    for row in cells:
        table.add_row(*map(Text, row))
    Console().print(table)


def emit_fields(fields: dict[str, object]) -> None:
    width = max(map(len, fields))
    for name, value in fields.items():
        emit(f"{name:<{width}}  {_cell(value)}")


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + "s" * (number != 1)


def _cell(value: object) -> str:
    if isinstance(value, datetime):
        return value.astimezone().strftime("%Y-%m-%d %H:%M")
    if isinstance(value, list):
        return ", ".join(map(str, value)) or "-"
    return "-" if value is None else str(value)
