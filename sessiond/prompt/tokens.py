"""Counts tokens: with o200k_base once its vocabulary is loaded, and by estimate until then."""

import hashlib
import logging
import math
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import anyio

from sessiond.core import workers
from sessiond.core.errors import SessiondError, loggable
from sessiond.core.scripts import UNSPACED
from sessiond.platform import files
from sessiond.providers import http

if TYPE_CHECKING:
    import tiktoken

log = logging.getLogger(__name__)

ENCODING = "o200k_base"
VOCABULARY_URL = "https://openaipublic.blob.core.windows.net/encodings/o200k_base.tiktoken"
_VOCABULARY_SHA256 = "446a9538cb6c348e3516120d7c08b09f57c36495e2acfffe59a5bf8b0cfb1a2d"

_FOLDER = "TIKTOKEN_CACHE_DIR"
"""tiktoken can be told where to look in no other way."""
_SLICE = 16_000
"""tiktoken overflows its stack on a very long run of one kind of character."""
_INLINE_CHARS = 2000
"""Less than this is counted faster than a worker thread can be woken."""

# Each match costs about one token.
_PIECE = re.compile(
    r"[A-Z]?[a-z]{1,10}|[A-Z]{1,4}|\d{1,3}|[!-/:-@\[-`{-~]{1,3}\n*|\s{2,64}|\n"
    r"|[\u00c0-\u052f]{1,4}|[\u0530-\u0e7f]{1,3}"
)
_WIDE = re.compile(f"[{UNSPACED[3:]}\u3000-\u303f\uff00-\uffef]")
_SYMBOL = re.compile("[\u2000-\u2fff\U00010000-\U0010ffff]")


def estimate(text: str) -> int:
    pieces = _PIECE.subn("", text)[1]
    if text.isascii():
        return pieces
    return pieces + math.ceil(0.8 * _WIDE.subn("", text)[1] + 1.5 * _SYMBOL.subn("", text)[1])


class NoTokenizer(Exception):
    """tiktoken is missing or broken, or lacks its plug-in, as it may in a frozen app."""


def check_tokenizer() -> None:
    """Raise `NoTokenizer` unless tiktoken could use the vocabulary."""
    try:
        import tiktoken

        names = tiktoken.list_encoding_names()
    except Exception as error:  # It imports a compiled library, and anyone's plug-ins.
        raise NoTokenizer(f"tiktoken cannot be loaded ({type(error).__name__})") from None
    if ENCODING not in names:
        raise NoTokenizer("tiktoken lacks its plug-in tiktoken_ext.openai_public")


class TokenCounter:
    """Counts tokens with tiktoken once its vocabulary is loaded, and by estimate until then."""

    def __init__(self) -> None:
        self._encoding: tiktoken.Encoding | None = None
        self._disk_checked = anyio.Event()

    @property
    def name(self) -> str:
        return ENCODING if self._encoding else "estimate"

    def count_now(self, text: str) -> int:
        """Count a text at once. This blocks, so use it in a worker thread or on a short text."""
        encoding = self._encoding
        size = (lambda piece: len(encoding.encode_ordinary(piece))) if encoding else estimate
        total = size(text[:_SLICE])
        for start in range(_SLICE, len(text), _SLICE):
            workers.end_if_abandoned()
            total += size(text[start : start + _SLICE])
        return total

    async def count(self, texts: Sequence[str]) -> list[int]:
        def each() -> list[int]:
            return [self.count_now(text) for text in texts]

        if sum(map(len, texts)) <= _INLINE_CHARS:
            return each()
        return await workers.run(each)

    async def settled(self) -> None:
        """Wait for a vocabulary that is on disk to load. Turns do not; bulk work does."""
        await self._disk_checked.wait()

    async def load(self, folder: Path, offline: bool) -> None:
        """Load the vocabulary from `folder`, downloading it first if it is missing and allowed."""
        file = vocabulary_file(folder)
        try:
            await workers.run(check_tokenizer)
            self._encoding = await workers.run(_load, file)
            self._disk_checked.set()
            if not self._encoding and not offline:
                await anyio.Path(folder).mkdir(mode=0o700, parents=True, exist_ok=True)
                data = await http.download(VOCABULARY_URL)
                await workers.run(_save, file, data)
                self._encoding = await workers.run(_load, file)
        except NoTokenizer as error:
            log.warning("[tokens] %s", error)
        except (OSError, SessiondError) as error:
            log.info("[tokens] the vocabulary is not available: %s", loggable(error).split()[0])
        self._disk_checked.set()
        log.info("[tokens] counting with %s", self.name)


def vocabulary_file(folder: Path) -> Path:
    return folder / hashlib.sha1(VOCABULARY_URL.encode()).hexdigest()  # tiktoken's own name.


def is_vocabulary(file: Path) -> bool:
    return file.is_file() and hashlib.sha256(file.read_bytes()).hexdigest() == _VOCABULARY_SHA256


def _load(file: Path) -> "tiktoken.Encoding | None":
    import tiktoken

    # Given a file that is missing or damaged, tiktoken would download one by itself.
    if not is_vocabulary(file):
        return None
    before, os.environ[_FOLDER] = os.environ.get(_FOLDER), str(file.parent)
    try:
        return tiktoken.get_encoding(ENCODING)
    finally:  # An app that embeds the host may use tiktoken too.
        if before is None:
            os.environ.pop(_FOLDER, None)
        else:
            os.environ[_FOLDER] = before


def _save(file: Path, data: bytes) -> None:
    partial = file.with_suffix(f".{os.getpid()}")
    partial.write_bytes(data)
    files.replace(partial, file)
