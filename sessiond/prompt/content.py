"""The content of one message as it is sent: its riders, text and attachments."""

from collections.abc import Iterable
from dataclasses import replace
from datetime import timedelta, timezone
from typing import Any

from sessiond.config.settings import ProviderSettings
from sessiond.core import attachments
from sessiond.core.attachments import Attachment
from sessiond.core.clock import to_datetime
from sessiond.core.generations import LAYOUT
from sessiond.core.messages import Message
from sessiond.core.text import fence
from sessiond.prompt.omissions import Omission, Why
from sessiond.prompt.wording import SENT_AT
from sessiond.providers.types import ImageUrl, Part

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
) -> tuple[str | tuple[Part, ...], list[Omission]]:
    """Build a user message's content with its riders, and list the attachments that it leaves out.

    The riders are the time, a notice and the recall note. They go first, because small models
    answer, or copy, whatever comes last. With attachments this blocks, so use a worker thread.
    """
    given, omissions = _parts(message, profile, layout)
    if message.context:
        given.append(fence("context", message.context, layout))
    ordered = (*given, *riders) if layout == 1 else (*riders, *given)
    parts = [part for part in ordered if not isinstance(part, str) or part.strip()]
    texts = [part for part in parts if isinstance(part, str)]
    if len(texts) < len(parts):
        return tuple(parts), omissions
    return "\n\n".join(texts) or "(empty message)", omissions


def text_only(message: Message, layout: int) -> tuple[Message, list[Omission]]:
    """Put placeholders for the attachments of a message that is not the user's, and list them."""
    omissions = [
        Omission(number, attachments.filename(part), Why.NOT_THE_USERS)
        for number, part in enumerate(filter(attachments.payload_path, message.parts), 1)
    ]
    if not omissions or layout == 1 or message.withheld:
        return message, omissions
    lines = (message.shown_text, *(omission.placeholder for omission in omissions))
    return replace(message, text="\n".join(filter(None, lines)), shown_chars=None), omissions


def has_unfit_image(messages: Iterable[Message], profile: ProviderSettings) -> bool:
    """Whether layout 1 sends an image that a later layout scales or leaves out. This blocks."""
    for part in (part for each in messages if each.role == "user" for part in each.parts):
        sent, _ = _sendable(part, profile, 1)
        if isinstance(sent, Attachment) and sent != _sendable(part, profile, LAYOUT)[0]:
            return True
    return False


def _parts(
    message: Message, profile: ProviderSettings, layout: int
) -> tuple[list[Part], list[Omission]]:
    given: list[Part] = []
    omissions, number = [], 0
    for part in message.parts:
        if part["type"] == "text":
            given.append(str(part["text"]))
            continue
        number += 1
        sent, why = _sendable(part, profile, layout)
        if why:
            omissions.append(Omission(number, attachments.filename(part), why))
        if sent is None:
            sent = (
                _layout_1_placeholder(part, profile) if layout == 1 else omissions[-1].placeholder
            )
        given.append(sent)
    return given or [message.text], omissions


def _sendable(
    part: dict[str, Any], profile: ProviderSettings, layout: int
) -> tuple[Part | None, Why | None]:
    """Convert an attachment to what the model accepts. Say why, if that is nothing or not all."""
    if url := attachments.link(part):
        return (ImageUrl(url), None) if profile.images else (None, Why.NO_IMAGES)
    if (found := attachments.read(part)) is None:
        return None, Why.UNREADABLE if part["type"] == "image_url" else Why.UNKNOWN_TYPE
    if found.media_type == "text/plain":
        return fence("context", f"File: {found.name}\n{found.data.decode()}", layout), None
    is_image = found.media_type.startswith("image/")
    if not (profile.images if is_image else profile.pdfs):
        return None, Why.NO_IMAGES if is_image else Why.NO_PDFS
    if is_image and layout > 1:
        return _fitted(found, profile)
    if len(found.data) > profile.max_attachment_bytes:
        return None, Why.TOO_LARGE
    return found, None


def _fitted(image: Attachment, profile: ProviderSettings) -> tuple[Part | None, Why | None]:
    from sessiond.prompt import images  # Most daemons never need Pillow.

    try:
        fitted = images.fit(image, profile.max_image_px, profile.max_attachment_bytes)
    except images.BrokenImage:
        return None, Why.UNREADABLE
    except images.ImageTooLarge:
        return None, Why.TOO_LARGE
    return fitted.image, Why.ANIMATED if fitted.lost_frames else None


def _layout_1_placeholder(part: dict[str, Any], profile: ProviderSettings) -> str:
    found = attachments.read(part)
    if found and len(found.data) > profile.max_attachment_bytes:
        return "(an attachment that is too large for this model)"
    if not found and part["type"] == "image_url" and not attachments.link(part):
        return "(an image that could not be read)"
    return "(an attachment that this model cannot be shown)"
