"""Finds a message's images and sources, for a bridge to pass on. No I/O."""

from collections.abc import Iterator

from sessiond.core import attachments, references
from sessiond.protocol import results


def images_of(message: results.Message) -> Iterator[tuple[str, str]]:
    """Yield the media type and the base64 of each image that is inline."""
    for index, part in enumerate(message.content or ()):
        found, path = references.of(message.id, index, part), attachments.payload_path(part)
        if found and path and found.media_type.startswith("image/"):
            yield found.media_type, attachments.at(part, path).rpartition(",")[2]


def sources_of(message: results.Message) -> dict[str, str | None]:
    """Return the title of each web page that a reply cites, by its address."""
    return {each.url: each.title for each in message.annotations if each.url}
