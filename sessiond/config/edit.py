"""Changes values in the config file, and keeps its comments, order and line endings."""

import tomllib
from contextlib import suppress
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError

from sessiond.config.load import merged, read_file
from sessiond.core.errors import ConfigError
from sessiond.core.text import decoded, encoding_of

Tables = dict[str, Any]
"""Nested tables of values, as in the file."""


def edited(file: Path, changes: Tables) -> bytes:
    """Return what a file would hold with these values set. Nothing is written."""
    wanted = merged(read_file(file), changes)
    data = file.read_bytes() if file.exists() else b""
    encoding = encoding_of(data)
    has_crlf = "\r\n" in data.decode(encoding)
    # Among dotted keys, a new [table] would take in the keys after it. An inline one does not.
    for inline in (False, True):
        with suppress(TOMLKitError, tomllib.TOMLDecodeError):
            document = tomlkit.parse(decoded(data))
            _set(document, changes, inline)
            if tomllib.loads(text := tomlkit.dumps(document)) == wanted:
                text = text.replace("\n", "\r\n") if has_crlf else text
                return text.encode("utf-16" if encoding == "utf-16" else "utf-8")
    raise ConfigError(
        f"{file} is laid out in a way that cannot be edited safely.",
        f"Set these in it yourself:\n{tomlkit.dumps(changes).strip()}",
    )


def _set(table: Any, changes: Tables, inline: bool) -> None:
    for key, value in changes.items():
        if isinstance(value, dict) and key in table:
            _set(table[key], value, inline)
        elif isinstance(value, dict) and inline:
            _set(new := tomlkit.inline_table(), value, inline)
            table[key] = new
        elif table.get(key) != value:
            table[key] = value
