"""The content of one user message as it is sent: its text and images, then what rides behind."""

import base64
import re
from collections.abc import Callable
from datetime import timedelta, timezone
from typing import Any

from sessiond.config.settings import ProviderSettings
from sessiond.core.clock import to_datetime
from sessiond.core.messages import Message
from sessiond.core.text import fence

_DATA_URL = re.compile(r"data:image/(png|jpeg|gif|webp);base64,")
_WHOLE_IMAGE: dict[str, Callable[[bytes], bool]] = {
    "png": lambda data: data.startswith(b"\x89PNG\r\n\x1a\n") and b"IEND" in data[-64:],
    "jpeg": lambda data: data.startswith(b"\xff\xd8\xff") and b"\xff\xd9" in data,
    "gif": lambda data: data.startswith(b"GIF8") and data.endswith(b";"),
    "webp": lambda data: data.startswith(b"RIFF") and data[8:12] == b"WEBP",
}
_WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")  # strftime's depend on the locale.


def time_stamp(message: Message) -> str:
    zone = timezone(timedelta(minutes=message.utc_offset or 0))
    moment = to_datetime(message.created_at).astimezone(zone)
    return f"<sent>{_WEEKDAYS[moment.weekday()]} {moment.isoformat(' ', 'minutes')}</sent>"


def user_content(
    message: Message, riders: list[str], profile: ProviderSettings
) -> str | tuple[dict[str, Any], ...]:
    if message.context:
        riders = [fence("context", message.context), *riders]
    given = message.parts or (_text(message.text),)
    parts = [_sendable(part, profile) for part in (*given, *map(_text, riders))]
    parts = [part for part in parts if part["type"] != "text" or part["text"].strip()]
    if any(part["type"] != "text" for part in parts):
        return tuple(parts)
    return "\n\n".join(part["text"] for part in parts) or "(empty message)"


def _text(text: str) -> dict[str, Any]:
    return {"type": "text", "text": text}


def _sendable(part: dict[str, Any], profile: ProviderSettings) -> dict[str, Any]:
    if part["type"] == "text":
        return _text(part["text"])
    if part["type"] != "image_url" or not profile.images:
        return _text("(an attachment that this model cannot be shown)")
    image = part.get("image_url")
    url = image.get("url") if isinstance(image, dict) else image
    if not isinstance(url, str) or not _is_readable(url):
        return _text("(an image that could not be read)")
    return {"type": "image_url", "image_url": {"url": url}}


def _is_readable(url: str) -> bool:
    if not (found := _DATA_URL.match(url)):
        return url.startswith(("https://", "http://"))
    try:
        return _WHOLE_IMAGE[found[1]](base64.b64decode(url[found.end() :], validate=True))
    except ValueError:
        return False
