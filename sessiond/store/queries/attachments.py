"""Keeps the data of images and files out of message rows, and stores each once, by its hash."""

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from sessiond.core.attachments import at, payload_path, put
from sessiond.store import tables
from sessiond.store.queries import blobs

_KEPT_INLINE_CHARS = 64

Stored = list[tuple[int, Sequence[str], str]]
"""For each attachment of a message: its part's index, the keys that lead to it, and its hash."""


def take_out(connection: sa.Connection, detail: dict[str, Any]) -> None:
    """Move the attachments in a row's `detail` to the blobs."""
    parts, stored = list(detail["parts"]), []
    for index, part in enumerate(parts):
        if (path := payload_path(part)) and len(payload := at(part, path)) > _KEPT_INLINE_CHARS:
            stored.append((index, path, blobs.put(connection, payload)))
            parts[index] = put(part, path, None)
    detail |= {"parts": parts, "attached": stored}


def link(connection: sa.Connection, rows: Sequence[dict[str, Any]]) -> None:
    """Once the rows are inserted, record which blobs they keep alive."""
    pairs = {(r["id"], h) for r in rows for _, _, h in (r["detail"] or {}).get("attached", ())}
    if pairs:
        links = [{"message_id": message_id, "hash": digest} for message_id, digest in pairs]
        connection.execute(tables.attachments.insert(), links)


def put_back(
    connection: sa.Connection, emptied: Sequence[dict[str, Any]], stored: Stored
) -> tuple[dict[str, Any], ...]:
    """Return a message's parts with their attachments' data restored from the blobs."""
    parts = list(emptied)
    for index, path, digest in stored:
        payload = connection.scalar(sa.select(blobs.text_of(sa.literal(digest))))
        parts[index] = put(parts[index], tuple(path), payload)
    return tuple(parts)
