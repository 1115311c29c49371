"""The parameters of attachment/*."""

from sessiond.protocol.params.base import Count, Limit, Name, Params


class AttachmentRead(Params):
    """An attachment, and which of its bytes to read."""

    attachment_id: str
    identity: Name | None = None
    """If given, an attachment of any other identity is not found."""
    offset: Count = 0
    length: Limit | None = None
    """At most this many bytes. Past what fits in `limits.max_page_bytes` it is lowered."""
