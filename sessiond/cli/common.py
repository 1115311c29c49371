"""Options and look-ups that several commands share."""

import io
import sys
from collections.abc import Sequence
from typing import TextIO

import click

from sessiond.core.errors import InvalidParams, NotFound
from sessiond.core.text import encoding_of

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
identity_option = click.option(
    "--identity", default="default", show_default=True, help="Whose threads and memories."
)


def full_id(kind: str, given: str) -> str:
    """An id, or the start of one, with its `kind_` put back if it was left off."""
    return given if given.startswith(f"{kind}_") else f"{kind}_{given}"


def only_match(noun: str, given: str, ids: Sequence[str], lister: str) -> str:
    if not ids or not given:
        raise NotFound(f"No {noun} has an id that starts with {given!r}.", f"See `{lister}`.")
    if len(ids) > 1:
        raise InvalidParams(f"Several {noun} ids start with {given!r}.", "Give more of the id.")
    return ids[0]


def piped_text() -> TextIO:
    """Standard input as text, whichever program saved it: a BOM and CRLF change nothing."""
    raw = io.BufferedReader(io.FileIO(sys.stdin.fileno(), closefd=False))
    return io.TextIOWrapper(raw, encoding_of(raw.peek(2)), errors="replace")
