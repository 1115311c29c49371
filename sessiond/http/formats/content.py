"""Reads a message's content, in either format, as the parts that a thread takes. No I/O."""

from typing import TypeGuard

from sessiond.core import attachments
from sessiond.core.jsontext import Json
from sessiond.http import errors
from sessiond.http.request import Fields

_TEXT_FIELDS = {"text": "text", "input_text": "text", "output_text": "text", "refusal": "refusal"}
_ROLES = {
    **{role: role for role in ("system", "user", "assistant", "tool")},
    "developer": "system",
}


def is_plain(given: object) -> TypeGuard[Json]:
    """Whether a message needs no reading. A long history is nearly all of this kind."""
    return (
        isinstance(given, dict)
        and len(given) == 2
        and given.get("role") in ("user", "assistant")
        and isinstance(given.get("content"), str)
    )


def role(given: object, where: str) -> str:
    if isinstance(given, str) and given in _ROLES:
        return _ROLES[given]
    raise errors.unsupported(where, f"the role {given!r}", f"Use one of: {', '.join(_ROLES)}.")


def read(given: object, where: str, takes_files: bool = True) -> str | list[Json]:
    """Return content as a string, unless it holds an image or a file."""
    if given is None or isinstance(given, str):
        return given or ""
    found = joined(parts(given, where))
    if not (takes_files or isinstance(found, str)):
        raise errors.unsupported(where, "an image or a file", "Put it in a user's message.")
    return found


def parts(given: object, where: str) -> list[Json]:
    if given is None or isinstance(given, str):
        return [{"type": "text", "text": given or ""}]
    if not isinstance(given, list):
        raise errors.invalid(where, "must be a string or a list of parts")
    return [_part(each, f"{where}[{index}]") for index, each in enumerate(given)]


def joined(found: list[Json]) -> str | list[Json]:
    is_text = all(part["type"] == "text" for part in found)
    return attachments.text_of(found) if is_text else found


def _part(given: object, where: str) -> Json:
    part = Fields(given, where)
    if (kind := part.need("type", str)) in _TEXT_FIELDS:
        return {"type": "text", "text": part.need(_TEXT_FIELDS[kind], str)}
    if kind == "file":
        part = Fields(part.need("file", dict), f"{where}.file")
    for name in ("file_id", "file_url"):
        if part.take(name, object):
            raise errors.unsupported(f"{where}.{name}", hint="Send its bytes, as a data URL.")
    if kind in ("image_url", "input_image"):
        url, detail = part.need("image_url", object), part.take("detail", str)
        image = Fields(url if isinstance(url, dict) else {"url": url}, f"{where}.image_url")
        shown = {"url": image.need("url", str), "detail": image.take("detail", str) or detail}
        return {"type": "image_url", "image_url": {k: v for k, v in shown.items() if v}}
    if kind in ("file", "input_file"):
        return attachments.file_part(part.take("filename", str) or "", part.need("file_data", str))
    raise errors.unsupported(where, f"the type {kind!r}", "Send text, images and files.")
