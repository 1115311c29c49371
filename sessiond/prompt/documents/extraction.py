"""Gives the PDF and Word files in content parts their text, each read in a child process."""

import json
import logging
from collections.abc import Sequence
from typing import Any

import anyio
from anyio.lowlevel import RunVar

from sessiond.core import attachments, documents, file_texts, workers
from sessiond.core.documents import Document, Flaw
from sessiond.platform import confined
from sessiond.prompt.documents import parsers

log = logging.getLogger(__name__)

CPU_S = parsers.PAGES_S + 5
MEMORY_BYTES = 2**30
MESSAGE_S = 60.0
"""For all the documents of one message, once it has its turn to be read."""

_AT_ONCE = 2
_slots: RunVar[anyio.Semaphore] = RunVar("document readers")


async def with_text(parts: Sequence[dict[str, Any]]) -> tuple[dict[str, Any], ...]:
    """Return the parts with each document read, unless it has been. A failure is kept as a flaw."""
    read = list(parts)
    if not any(part["type"] == "file" for part in parts):
        return tuple(read)
    if not (unread := await workers.run(_unread, parts)):
        return tuple(read)
    if (slots := _slots.get(None)) is None:
        _slots.set(slots := anyio.Semaphore(_AT_ONCE))
    async with slots:
        deadline = anyio.current_time() + MESSAGE_S
        for index, data in unread.items():
            read[index] = read[index] | {documents.KEY: await _extracted(data, deadline)}
    return tuple(read)


def _unread(parts: Sequence[dict[str, Any]]) -> dict[int, bytes]:
    """Decode the documents that have no text yet, whole or not, and return them by index."""
    found = {}
    for index, part in enumerate(parts):
        payload = attachments.at(part, ("file", "file_data"))
        if part["type"] == "file" and isinstance(payload, str) and not documents.of(part):
            data = file_texts.payload_bytes(payload)
            if attachments.is_document(attachments.filename(part) or "", data):
                found[index] = data
    return found


async def _extracted(data: bytes, deadline: float) -> dict[str, str]:
    flaw = Flaw.TOO_COMPLEX
    try:
        with anyio.CancelScope(deadline=deadline):
            await anyio.lowlevel.checkpoint()
            return dict(json.loads(await confined.run(parsers.parse, data, CPU_S, MEMORY_BYTES)))
    except confined.Killed:
        pass
    except (OSError, ValueError) as error:
        log.warning("[documents] the reader failed: %s", type(error).__name__)
        flaw = Flaw.NO_READER
    return Document("", flaw).stored()
