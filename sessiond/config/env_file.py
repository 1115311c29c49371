"""Reads and edits the text of the `env` file, which has NAME=value lines. No I/O."""

import io
import re
import unicodedata
from typing import NamedTuple

from dotenv.parser import parse_stream

NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_FIRST_NAME = re.compile(rf"\s*(?:(?:export|set)\s+|\$env:)?({NAME.pattern})")
_NEEDS_NO_QUOTES = re.compile(r"[\w@%+=:,./-]+", re.ASCII)
_COMMENT = re.compile(r"\s#.*")


class Entry(NamedTuple):
    """One line of the file, or the several lines of one quoted value."""

    line: int
    text: str
    name: str | None = None
    """The variable that it sets or, if it is broken, seems meant to set."""
    value: str = ""
    is_broken: bool = False


class OpenQuote(Exception):
    """After an edit, a quote that a broken line leaves open would take in other lines."""


def visible(text: str) -> str:
    """Remove what a paste from a web page adds unseen, such as a zero-width space."""
    return text if text.isascii() else "".join(c for c in text if unicodedata.category(c) != "Cf")


def entries(text: str) -> list[Entry]:
    """Split the text into entries. A broken line, even one with an open quote, harms no other."""
    lines, found, at = io.StringIO(text).readlines(), [], 0
    while at < len(lines):
        entry = _entry(at + 1, lines[at])
        if entry.is_broken and (quote := re.search(r"""=\s*(["'])""", lines[at])):
            closing = (n for n in range(at + 1, len(lines)) if quote[1] in lines[n])
            whole = _entry(at + 1, "".join(lines[at : next(closing, at) + 1]))
            entry = entry if whole.is_broken else whole
        found.append(entry)
        at += entry.text.removesuffix("\n").count("\n") + 1
    return found


def with_value(text: str, name: str, value: str | None) -> str:
    """Set a variable where it last stood, or remove it. All other lines stay as they are.

    Raises `OpenQuote` if they would then be read differently.
    """
    found = entries(text if text.endswith("\n") or not text else text + "\n")
    last = next((each for each in reversed(found) if each.name == name), None)
    line = "" if value is None else f"{name}={quoted(value)}\n"
    if last and not last.is_broken and "#" not in last.value:
        # On a line of its own, since systemd would take it for part of the value.
        line = "".join(f"{each.strip()}\n" for each in _COMMENT.findall(last.text)) + line
    kept = (
        line if each is last else each.text for each in found if each.name != name or each is last
    )
    edited = "".join(kept) + ("" if last else line)
    if _values(entries(edited)) != _values([*found, Entry(0, "", name, value or "")]):
        raise OpenQuote
    return edited


def _values(found: list[Entry]) -> dict[str, str]:
    last = {each.name: each.value for each in found}
    return {name: value for name, value in last.items() if name and value}


def quoted(value: str) -> str:
    """Write a value so that a shell and systemd read it as we do, or raise `ValueError`."""
    if _NEEDS_NO_QUOTES.fullmatch(value):
        return value
    if not set(value) & set("'\\"):
        return f"'{value}'"
    if set(value) & set("$`"):
        raise ValueError("it mixes a quote or a backslash with $ or `")
    return '"' + value.replace("\\", "\\\\").replace('"', '\\"') + '"'


def _entry(line: int, text: str) -> Entry:
    shown = visible(text)
    bindings = [each for each in parse_stream(io.StringIO(shown)) if each.key or each.error]
    if not bindings:
        return Entry(line, text)
    name, value = bindings[0].key, bindings[0].value
    if len(bindings) == 1 and name and value is not None and not name.startswith("$"):
        return Entry(line, text, name, value)
    meant = _FIRST_NAME.match(shown)
    return Entry(line, text, meant[1] if meant else None, is_broken=True)
