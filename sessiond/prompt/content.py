"""The content of one user message as it is sent: its riders, text and attachments."""

from datetime import timedelta, timezone
from typing import Any

from sessiond.config.settings import ProviderSettings
from sessiond.core import attachments
from sessiond.core.clock import to_datetime
from sessiond.core.messages import Message
from sessiond.core.text import fence
from sessiond.prompt.wording import SENT_AT
from sessiond.providers.types import ImageUrl, Part

_NOT_SHOWN = "(an attachment that this model cannot be shown)"
# strftime's depend on the locale.
_WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")


def time_stamp(message: Message, layout: int) -> str:
    zone = timezone(timedelta(minutes=message.utc_offset or 0))
    moment = to_datetime(message.created_at).astimezone(zone)
    weekday, time = _WEEKDAYS[moment.weekday()], moment.isoformat(" ", "minutes")
    if layout == 1:
        return f"<sent>{weekday[:3]} {time}</sent>"
    return f"<sent>{SENT_AT}{weekday} {time[:10]}, {time[11:16]} (UTC{time[16:]}).</sent>"


def user_content(
    message: Message, riders: list[str], profile: ProviderSettings, layout: int
) -> str | tuple[Part, ...]:
    """Build a user message's content, with its riders: the time, a notice and the recall note.

    Riders go first, because small models answer, or copy, whatever comes last.
    """
    given = [_sendable(part, profile, layout) for part in message.parts] or [message.text]
    if message.context:
        given.append(fence("context", message.context, layout))
    ordered = (*given, *riders) if layout == 1 else (*riders, *given)
    parts = [part for part in ordered if not isinstance(part, str) or part.strip()]
    texts = [part for part in parts if isinstance(part, str)]
    return tuple(parts) if len(texts) < len(parts) else "\n\n".join(texts) or "(empty message)"


def _sendable(part: dict[str, Any], profile: ProviderSettings, layout: int) -> Part:
    """Convert a content part to what the model accepts, or to a note that says why it cannot."""
    if part["type"] == "text":
        return str(part["text"])
    if url := attachments.link(part):
        return ImageUrl(url) if profile.images else _NOT_SHOWN
    if (found := attachments.read(part)) is None:
        return "(an image that could not be read)" if part["type"] == "image_url" else _NOT_SHOWN
    if found.media_type == "text/plain":
        return fence("context", f"File: {found.name}\n{found.data.decode()}", layout)
    if len(found.data) > profile.max_attachment_bytes:
        return "(an attachment that is too large for this model)"
    is_taken = profile.images if found.media_type.startswith("image/") else profile.pdfs
    return found if is_taken else _NOT_SHOWN
