"""A message's attachments and citations."""

from sessiond.protocol.results.base import Result


class AttachmentInfo(Result):
    """An image or a file of a message, without its data."""

    attachment_id: str
    """Pass it to `attachment/read`."""
    name: str | None
    media_type: str
    """Going by its first bytes, its data URL or its name."""
    size: int
    """In bytes."""


class AttachmentData(AttachmentInfo):
    """The bytes of an attachment, or a stretch of them."""

    data: str
    """In base64."""
    next_offset: int | None
    """Pass it as `offset` for the bytes that follow. Null at the end."""


class Annotation(Result):
    """A source that a reply cites. Its words are the provider's, or a web page's."""

    type: str
    """`url_citation` or `file_citation`."""
    url: str | None = None
    """It begins with `http://` or `https://`."""
    title: str | None = None
    cited_text: str | None = None
    """The source's own words."""
    file_id: str | None = None
    """The provider's id for a file."""
    start_index: int | None = None
    """With `end_index`, the span of the message's `text` that it supports, in code points."""
    end_index: int | None = None
