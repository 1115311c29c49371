"""The content of one message as it is sent: its riders, text and attachments."""

from collections.abc import Iterable
from dataclasses import replace
from datetime import timedelta, timezone
from typing import Any, NamedTuple

from sessiond.config.settings import ProviderSettings
from sessiond.core import attachments, documents
from sessiond.core.attachments import Attachment
from sessiond.core.clock import to_datetime
from sessiond.core.documents import Flaw
from sessiond.core.generations import LAYOUT
from sessiond.core.messages import Message
from sessiond.core.text import fence
from sessiond.prompt.omissions import Omission, Why
from sessiond.prompt.wording import SENT_AT
from sessiond.providers.types import ImageUrl, Part

# strftime's depend on the locale.
_WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")


class _Text(NamedTuple):
    """The text of a file, before it is fenced."""

    text: str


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
    if not (message.parts or message.context or any(riders)) and message.text.strip():
        return message.text, []
    given, omissions = _parts(message, profile, layout)
    if message.context:
        given.append(fence("context", message.context, layout))
    ordered = (*given, *riders) if layout == 1 else (*riders, *given)
    parts = [part for part in ordered if not isinstance(part, str) or part.strip()]
    texts = [part for part in parts if isinstance(part, str)]
    if len(texts) < len(parts):
        return tuple(parts), omissions
    return "\n\n".join(texts) or "(empty message)", omissions


def result_content(result: Message, profile: ProviderSettings) -> tuple[list[Part], list[Omission]]:
    """Build the content of a tool result that has attachments, and list those that it leaves out.

    Its text keeps its place among them, unless it was capped. This blocks.
    """
    if result.shown_chars is None:
        return _parts(result, profile, LAYOUT)
    given, omissions = attached(result, profile)
    return [result.shown_text, *given], omissions


def attached(message: Message, profile: ProviderSettings) -> tuple[list[Part], list[Omission]]:
    """Convert only a message's attachments, and list those that are left out. This blocks."""
    others = tuple(filter(attachments.payload_path, message.parts))
    return _parts(replace(message, parts=others), profile, LAYOUT) if others else ([], [])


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
    if not message.parts:
        return [message.text], []
    given: list[Part] = []
    omissions, number, clip = [], 0, message.file_clipper()
    for part in message.parts:
        if part["type"] == "text":
            given.append(str(part["text"]))
            continue
        number += 1
        sent, why = _sendable(part, profile, layout)
        if message.hides_media and isinstance(sent, Attachment | ImageUrl):
            sent, why = None, Why.NO_ROOM
        omission = Omission(number, attachments.filename(part), why)
        document = documents.of(part)
        if document and (sent is None or document.flaw is Flaw.ENCRYPTED):  # Providers refuse it.
            is_pdf = why in (Why.NO_PDFS, Why.TOO_LARGE, Why.NO_ROOM) and not document.text
            omission = omission._replace(why=why if is_pdf else None, flaw=document.flaw)
            sent = _Text(document.text) if document.text else None
        if omission.why or omission.flaw:
            omissions.append(omission)
        if isinstance(sent, _Text):
            sent = f"File: {omission.name or 'file'}\n{clip(sent.text)}"
            if message.role != "tool":  # All of a result is data already.
                sent = fence("context", sent, layout)
        elif sent is None:
            sent = _layout_1_placeholder(part, profile) if layout == 1 else omission.placeholder
        given.append(sent)
    return given, omissions


def _sendable(
    part: dict[str, Any], profile: ProviderSettings, layout: int
) -> tuple[Part | _Text | None, Why | None]:
    """Convert an attachment to what the model accepts. Say why, if that is nothing or not all."""
    if url := attachments.link(part):
        return (ImageUrl(url), None) if profile.images else (None, Why.NO_IMAGES)
    if (found := _read(part)) is None:
        return None, Why.UNREADABLE if part["type"] == "image_url" else Why.UNKNOWN_TYPE
    if found.media_type == "text/plain":
        return _Text(found.data.decode()), None
    is_image = found.media_type.startswith("image/")
    if not (profile.images if is_image else profile.pdfs):
        return None, Why.NO_IMAGES if is_image else Why.NO_PDFS
    if is_image and layout > 1:
        return _fitted(found, profile)
    if len(found.data) > profile.max_attachment_bytes:
        return None, Why.TOO_LARGE
    return found, None


def _read(part: dict[str, Any]) -> Attachment | None:
    """Decode an attachment, unless it is a Word file, which no model is sent as it is."""
    found = attachments.read(part)
    return None if found and found.media_type == attachments.DOCX else found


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
    found = _read(part)
    if found and len(found.data) > profile.max_attachment_bytes:
        return "(an attachment that is too large for this model)"
    if not found and part["type"] == "image_url" and not attachments.link(part):
        return "(an image that could not be read)"
    return "(an attachment that this model cannot be shown)"
