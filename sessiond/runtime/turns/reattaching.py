"""Lets a new message hold an attachment by its id, as when an app edits one that it read so."""

from dataclasses import replace

from sessiond.core import attachments
from sessiond.core.errors import attachment_not_found
from sessiond.core.messages import Message
from sessiond.protocol.rpc import limit_exceeded
from sessiond.store.database import Database
from sessiond.store.queries import attachments as stored


async def with_data(database: Database, identity: str, message: Message, max_bytes: int) -> Message:
    """Put the stored part in place of each reference. Only the identity's own are found."""
    parts, size = list(message.parts), 0
    for index, part in enumerate(parts):
        if part["type"] == "attachment":
            wanted = str(part.get("attachment_id"))
            if (found := await database.read(stored.by_id, wanted, identity)) is None:
                raise attachment_not_found(wanted)
            if (size := size + attachments.size([found])) > max_bytes:
                raise limit_exceeded(
                    "max_context_bytes", max_bytes, "The attachments are too large"
                )
            parts[index] = found
    return replace(message, parts=tuple(parts))
