"""Reads a file of memories: JSON lines, a JSON list, or what `memory list --json` prints."""

import json
import re
from typing import Any

from pydantic import ValidationError

from sessiond.core.errors import InvalidParams
from sessiond.core.text import decoded
from sessiond.protocol.params import ImportedMemory

_SPACE = re.compile(r"[\s\ufeff\x1a]*")
_FORM = 'Each line is a JSON object, such as {"text": "Lives in Lima"}. Nothing was imported.'


def read_memories(data: bytes, name: str) -> list[dict[str, Any]]:
    """Parse a file of memories. All of it is checked first, so a mistake imports nothing."""
    try:
        text = decoded(data)
    except UnicodeDecodeError:
        raise InvalidParams(f"{name} is not UTF-8 text.", "Save it as UTF-8.") from None
    records: list[Any] = []
    decoder, at, line = json.JSONDecoder(), 0, 1
    while (start := _skip_space(text, at)) < len(text):
        line += text.count("\n", at, start)
        try:
            value, at = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            raise InvalidParams(f"{name}, line {error.lineno}: {error.msg}.", _FORM) from None
        except (ValueError, RecursionError):
            raise InvalidParams(f"{name}, line {line}: this JSON cannot be read.", _FORM) from None
        found = value.get("memories", [value]) if isinstance(value, dict) else value
        found = found if isinstance(found, list) else [found]
        for number, record in enumerate(found, 1):
            _check(record, f"{name}, " + (f"record {number}" if len(found) > 1 else f"line {line}"))
        records += found
        line += text.count("\n", start, at)
    return records


def _skip_space(text: str, at: int) -> int:
    found = _SPACE.match(text, at)
    return found.end() if found else at


def _check(record: object, where: str) -> None:
    try:
        ImportedMemory.model_validate(record)
    except ValidationError as error:
        problem = error.errors()[0]
        field = ".".join(map(str, problem["loc"])) or "the record"
        raise InvalidParams(f"{where}: {field}: {problem['msg']}.", _FORM) from None
