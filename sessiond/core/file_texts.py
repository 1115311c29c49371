"""Reads the bytes of any attached file as text, so that it can be searched. No I/O."""

import base64
import codecs
import gzip
import io
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from typing import IO

from sessiond.core.text import windows

_MOST_UNPACKED_BYTES = 2**27
_MOST_NESTED = 3
_PDF_STREAM = re.compile(rb"stream\r?\n(?=x)")
_STEP = 2**16


def payload_bytes(payload: str) -> bytes:
    """Decode a data URL's base64, or bare base64, wrapped or not. Anything else gives no bytes."""
    opening, comma, data = payload.partition(";base64,")
    pieces, left = [], ""
    try:
        for window in windows(data if comma else opening):
            left += window.replace("\n", "").replace("\r", "").rstrip("=")
            whole = len(left) - len(left) % 4
            pieces.append(base64.b64decode(left[:whole], altchars="-_", validate=True))
            left = left[whole:]
        pieces.append(base64.b64decode(left + "=" * (-len(left) % 4), altchars="-_", validate=True))
    except ValueError:
        return b""
    return b"".join(pieces)


def texts(data: bytes, overlap: int) -> Iterator[str]:
    """Yield a file, and what is compressed in it, in each encoding that its text might have.

    They come in windows that share `overlap` bytes.
    """
    for content in _contents(data):
        for window in windows(content, overlap):
            yield window.decode(errors="replace")
            if not window.isascii():
                yield window.decode("latin-1")
            if b"\0" in window or content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
                for start in (0, 1):
                    yield window[start:].decode("utf-16-le", "replace")
                    yield window[start:].decode("utf-16-be", "replace")


def _contents(data: bytes) -> Iterator[bytes]:
    """Yield a file and the files in it, until the limit on unpacked bytes is reached."""
    room = _MOST_UNPACKED_BYTES

    def walk(content: bytes, depth: int) -> Iterator[bytes]:
        nonlocal room
        yield content
        for member in _members(content) if depth < _MOST_NESTED else ():
            if (room := room - len(member)) < 0:
                return
            yield from walk(member, depth + 1)

    return walk(data, 0)


def _members(data: bytes) -> Iterator[bytes]:
    """Unpack a gzip file, a zip file such as a .docx, or the streams of a PDF."""
    if data.startswith(b"%PDF-"):
        for stream in _PDF_STREAM.finditer(data):
            yield _inflated(memoryview(data)[stream.end() :])
    elif data.startswith(b"\x1f\x8b"):
        yield _read(gzip.GzipFile(fileobj=io.BytesIO(data)))
    elif data.startswith(b"PK"):
        with suppress(Exception), zipfile.ZipFile(io.BytesIO(data)) as archive:
            for member in archive.infolist():
                with suppress(Exception):
                    yield _read(archive.open(member))


def _read(file: IO[bytes] | gzip.GzipFile) -> bytes:
    """Read as much as can be read. Each decompressor has errors of its own for a damaged file."""
    found = bytearray()
    with suppress(Exception), file:
        while len(found) < _MOST_UNPACKED_BYTES // 2 and (more := file.read(_STEP)):
            found += more
    return bytes(found)


def _inflated(rest: memoryview) -> bytes:
    found, stream = bytearray(), zlib.decompressobj()
    with suppress(zlib.error):
        for at in range(0, len(rest), 4096):
            found += stream.decompress(rest[at : at + 4096])
            if stream.eof or len(found) > _MOST_UNPACKED_BYTES // 2:
                break
    return bytes(found)
