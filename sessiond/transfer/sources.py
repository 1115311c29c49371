"""Finds the files behind a path, in folders and zips, and streams the JSON values in each."""

import io
import json
import math
import re
import zipfile
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple, NoReturn

from sessiond.core.errors import InvalidParams
from sessiond.core.text import encoding_of

Skipped = Counter[str]
"""How many records were left out, by the reason."""

END_OF_LIST = object()
"""Follows the items of a list that stood at the top of a file."""

_SUFFIXES = (".json", ".jsonl", ".ndjson")
_CHUNK = 2**20
_BLANK = " \t\r\n\ufeff\x1a\0"
_CUT_SHORT = ("unexpected end of data", "truncated data")
"""How the codecs say that a file ends inside a character."""
_GAP = re.compile(f"[{_BLANK},]*")


def _finite(literal: str) -> float | None:
    return number if math.isfinite(number := float(literal)) else None


_DECODER = json.JSONDecoder(parse_float=_finite, parse_constant=_finite, strict=False)


class ImportFile(NamedTuple):
    """One file to import, which may be inside a zip."""

    name: str
    size: int
    open: Callable[[], AbstractContextManager[IO[bytes]]]
    named: bool
    """Whether the user named it. Folders and zips hold other files too."""


def find(path: Path, named: bool = True) -> Iterator[ImportFile]:
    if path.is_dir():
        for inner in sorted(path.rglob("*")):
            if inner.suffix.lower() in (*_SUFFIXES, ".zip") and inner.is_file():
                yield from find(inner, named=False)
    elif (members := _members(path)) is not None:
        for member in sorted(members, key=lambda member: member.filename):
            name = member.filename
            if name.lower().endswith(_SUFFIXES) and not name.startswith("__MACOSX/"):
                yield ImportFile(
                    f"{path}/{name}", member.file_size, partial(_unzip, path, name), False
                )
    elif path.suffix.lower() == ".zip":
        yield ImportFile(str(path), path.stat().st_size, _refuse_zip, named)
    else:
        yield ImportFile(str(path), path.stat().st_size, lambda: path.open("rb"), named)


def _members(path: Path) -> list[zipfile.ZipInfo] | None:
    """List the files in a zip. Return None if it is no zip, or its list cannot be read."""
    with suppress(InvalidParams), _unpacking():
        if path.is_file() and zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                return archive.infolist()
    return None


def _refuse_zip() -> NoReturn:
    raise InvalidParams("The zip is incomplete or damaged.", "Download it again.")


@contextmanager
def _unpacking() -> Iterator[None]:
    """Turn the many errors of `zipfile` and its decompressors into ours."""
    try:
        yield
    except OSError:
        raise
    except RuntimeError:
        raise InvalidParams(
            "The zip is encrypted, or packed in an unusual way.", "Unpack it first."
        ) from None
    except Exception:
        raise InvalidParams("The zip is damaged.", "Download it again.") from None


@contextmanager
def _unzip(path: Path, name: str) -> Iterator[IO[bytes]]:
    with zipfile.ZipFile(path) as archive:
        with _unpacking():
            member = archive.open(name)
        with member:
            yield member


class _Metered(io.RawIOBase):
    """A file wrapper that reports how many bytes are read, for showing progress."""

    def __init__(self, file: IO[bytes], advance: Callable[[int], None]) -> None:
        self._file = file
        self._advance = advance

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        with _unpacking():
            data = self._file.read(len(buffer))
        buffer[: len(data)] = data
        self._advance(len(data))
        return len(data)


def values(file: IO[bytes], skipped: Skipped, advance: Callable[[int], None]) -> Iterator[Any]:
    """Each line of JSON lines, or each item of a JSON list. One at a time is in memory."""
    raw = io.BufferedReader(_Metered(file, advance), _CHUNK)
    start = raw.peek(_CHUNK)
    encoding = encoding_of(start)
    opening = start.decode(encoding, "replace").lstrip(_BLANK)
    text = io.TextIOWrapper(raw, encoding)
    # An object that is spread over several lines begins with a line that ends open.
    is_document = opening.startswith("[") or re.match(r"\{\s*\n|\{[^\n]*[,\[{]\s*\n\s", opening)
    try:
        yield from _items(text) if is_document else _lines(text, skipped)
    except UnicodeDecodeError as error:
        if error.reason not in _CUT_SHORT:
            before = error.object[: error.start].decode(error.encoding, "replace")[-30:]
            raise InvalidParams(
                f"It is not UTF-8 or UTF-16 text: byte {error.object[error.start]:#04x} "
                f"follows {before!r}.",
                "It may be in Windows-1252. Save it as UTF-8, and import it again.",
            ) from None
        if is_document:
            raise _broken("It ends early") from None
        skipped["torn last line"] += 1


def _lines(text: IO[str], skipped: Skipped) -> Iterator[Any]:
    for line in text:
        if content := line.strip(_BLANK):
            try:
                value = _DECODER.decode(content)
            except (ValueError, RecursionError):
                skipped["not JSON" if line.endswith("\n") else "torn last line"] += 1
            else:
                yield value


def _items(text: IO[str]) -> Iterator[Any]:
    """Yield the values of a JSON document, and the items of a top-level list one at a time.

    It is done here because streaming parsers built on YAJL refuse the lone surrogates that real
    exports hold.
    """
    buffer, at, lines, in_list = "", 0, 1, False
    while True:
        at = gap.end() if (gap := _GAP.match(buffer, at)) else at
        if buffer.startswith("]" if in_list else "[", at):
            at, in_list = at + 1, not in_list
            if not in_list:
                yield END_OF_LIST
            continue
        try:
            value, at = _DECODER.raw_decode(buffer, at)
        except json.JSONDecodeError as error:
            may_go_on = error.msg.startswith("Unterminated") or error.pos > len(buffer) - 16
            # Each retry reads as much again, so a long item still takes linear time.
            if more := text.read(max(_CHUNK, len(buffer) - at)) if may_go_on else "":
                lines += buffer.count("\n", 0, at)
                buffer, at = buffer[at:] + more, 0
                continue
            if at == len(buffer) and not in_list:
                return
            where = f"line {lines + error.lineno - 1}"
            raise _broken("It ends early" if may_go_on else f"{where}: {error.msg}") from None
        except (ValueError, RecursionError):
            raise _broken("It holds JSON that cannot be read") from None
        yield value


def _broken(problem: str) -> InvalidParams:
    return InvalidParams(
        f"{problem[0].upper()}{problem[1:]}.",
        "Whole conversations before that were imported. Fetch the file again, and repeat this.",
    )
