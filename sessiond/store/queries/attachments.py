"""Keeps the data of images and files out of message rows, and stores each once, by its hash."""

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from sessiond.core import documents, references
from sessiond.core.attachments import at, payload_path, put
from sessiond.store import tables
from sessiond.store.queries import blobs

_KEPT_INLINE_CHARS = 64

Stored = list[tuple[int, Sequence[str], str]]
"""For each attachment of a message: its part's index, the keys that lead to it, and its hash."""


def take_out(connection: sa.Connection, detail: dict[str, Any]) -> None:
    """Move the attachments in a row's `detail`, and the text of its documents, to the blobs."""
    parts, stored = list(detail["parts"]), []
    for index, part in enumerate(parts):
        for path in filter(None, (payload_path(part), documents.TEXT_PATH)):
            if isinstance(text := at(part, path), str) and len(text) > _KEPT_INLINE_CHARS:
                stored.append((index, path, blobs.put(connection, text)))
                parts[index] = put(parts[index], path, None)
    outlines = {str(index): references.outline(detail["parts"][index]) for index, _, _ in stored}
    detail |= {"parts": parts, "attached": stored, "outlines": outlines}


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


def abridged(connection: sa.Connection, detail: dict[str, Any]) -> tuple[dict[str, Any], ...]:
    """Return a row's parts with an outline in place of each attachment's data. Links stay whole."""
    parts, outlines = list(detail["parts"]), detail.get("outlines", {})
    for index, path, digest in detail["attached"]:
        if known := outlines.get(str(index)):
            parts[index] = references.abridged(parts[index], references.Outline(*known))
        else:  # It is a link, or an earlier release stored it.
            (whole,) = put_back(connection, [parts[index]], [(0, path, digest)])
            found = references.outline(whole)
            parts[index] = references.abridged(parts[index], found) if found else whole
    return tuple(parts)


def by_id(
    connection: sa.Connection, attachment_id: str, identity: str | None
) -> dict[str, Any] | None:
    """Read the part of an attachment that a thread still has. With an `identity`, only its own."""
    if (place := references.place_of(attachment_id)) is None:
        return None
    message_id, index = place
    messages, threads, loans = tables.messages, tables.threads, tables.loans
    is_lent = sa.exists().where(
        loans.c.source_pk == messages.c.thread_pk,
        loans.c.strand == messages.c.strand,
        loans.c.end_depth > messages.c.depth,
    )
    query = sa.select(messages.c.detail).select_from(messages.join(threads))
    query = query.where(messages.c.id == message_id, ~threads.c.deleted | is_lent)
    if identity is not None:
        query = query.where(threads.c.identity == identity)
    detail = connection.scalar(query) or {}
    if index >= len(parts := detail.get("parts", ())):
        return None
    stored = [each for each in detail.get("attached", ()) if each[0] == index]
    part = put_back(connection, parts, stored)[index]
    return part if references.of(message_id, index, part) else None
