"""attachment/*."""

import base64
from typing import Any

from sessiond.core import attachments, file_texts, references, workers
from sessiond.core.errors import InvalidParams, attachment_not_found
from sessiond.protocol import params, results
from sessiond.server.methods import Methods, Peer
from sessiond.store.queries import attachments as stored

methods = Methods()


@methods.add("attachment/read", raises=["not_found"], repeatable=True, read_only=True, query=True)
async def read(peer: Peer, request: params.AttachmentRead) -> results.AttachmentData:
    """Read the bytes of an attachment, as they were given. A large one takes several requests."""
    part = await peer.host.database.read(stored.by_id, request.attachment_id, request.identity)
    if part is None:
        raise attachment_not_found(request.attachment_id)
    most = max(1, peer.host.config.settings.limits.max_page_bytes // 4 * 3)
    return await workers.run(_stretch, part, request, min(request.length or most, most))


def _stretch(
    part: dict[str, Any], wanted: params.AttachmentRead, length: int
) -> results.AttachmentData:
    described, path = references.of("", 0, part), attachments.payload_path(part)
    assert described and path
    data = file_texts.payload_bytes(attachments.at(part, path))
    if described.size and not data:
        raise InvalidParams(
            f"Attachment {wanted.attachment_id} was not given in base64.",
            "Read its message with its attachments inline, to see what was stored.",
        )
    if wanted.offset > len(data):
        raise InvalidParams(
            f"`offset` is {wanted.offset}, but the attachment has {len(data)} bytes.",
            "Begin at 0, and pass each `next_offset`.",
        )
    end = wanted.offset + length
    return results.AttachmentData(
        attachment_id=wanted.attachment_id,
        name=described.name,
        media_type=described.media_type,
        size=len(data),
        data=base64.b64encode(data[wanted.offset : end]).decode(),
        next_offset=end if end < len(data) else None,
    )
