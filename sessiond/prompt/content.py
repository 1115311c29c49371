"""The content of one user message as it is sent: text and attachments, then its riders."""

from datetime import timedelta, timezone
from typing import Any

from sessiond.config.settings import ProviderSettings
from sessiond.core import attachments
from sessiond.core.clock import to_datetime
from sessiond.core.messages import Message
from sessiond.core.text import fence
from sessiond.providers.exchange import Link, Part

_NOT_SHOWN = "(an attachment that this model cannot be shown)"
_WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")  # strftime's depend on the locale.


def time_stamp(message: Message) -> str:
    zone = timezone(timedelta(minutes=message.utc_offset or 0))
    moment = to_datetime(message.created_at).astimezone(zone)
    return f"<sent>{_WEEKDAYS[moment.weekday()]} {moment.isoformat(' ', 'minutes')}</sent>"


def user_content(
    message: Message, riders: list[str], profile: ProviderSettings
) -> str | tuple[Part, ...]:
    if message.context:
        riders = [fence("context", message.context), *riders]
    given = [_sendable(part, profile) for part in message.parts] or [message.text]
    parts = [part for part in (*given, *riders) if not isinstance(part, str) or part.strip()]
    texts = [part for part in parts if isinstance(part, str)]
    return tuple(parts) if len(texts) < len(parts) else "\n\n".join(texts) or "(empty message)"


def _sendable(part: dict[str, Any], profile: ProviderSettings) -> Part:
    if part["type"] == "text":
        return str(part["text"])
    if url := attachments.link(part):
        return Link(url) if profile.images else _NOT_SHOWN
    if (found := attachments.read(part)) is None:
        return "(an image that could not be read)" if part["type"] == "image_url" else _NOT_SHOWN
    if found.media_type == "text/plain":
        return fence("context", f"File: {found.name}\n{found.data.decode()}")
    if len(found.data) > profile.max_attachment_bytes:
        return "(an attachment that is too large for this model)"
    is_taken = profile.images if found.media_type.startswith("image/") else profile.pdfs
    return found if is_taken else _NOT_SHOWN
