"""Turns A2A's parts into a turn's content, and a reply into parts. No I/O."""

import base64
from collections.abc import Iterator, Sequence
from typing import Any

from a2a.helpers import new_data_part
from a2a.types import Message, Part
from a2a.utils.errors import ContentTypeNotSupportedError, InvalidParamsError
from google.protobuf.json_format import MessageToDict

from sessiond.core import attachments, jsontext
from sessiond.core.jsontext import Json

INPUT_MODES = [
    "text/plain",
    "application/json",
    "image/png",
    "image/jpeg",
    "image/gif",
    "image/webp",
    "application/pdf",
    "application/vnd.openxmlformats-officedocument.wordprocessingml.document",
]
OUTPUT_MODES = ["text/plain", "application/json", "image/png"]

_TAKES_TEXT = {"text", "text/plain", "text/markdown", "text/*", "*/*"}
_DEEPEST = 20
"""Protobuf reads messages 100 deep, and takes three of them for a level of JSON."""


def check_output_modes(accepted: Sequence[str]) -> None:
    if accepted and not _TAKES_TEXT & set(map(_bare, accepted)):
        raise ContentTypeNotSupportedError(
            "Every answer has text. Add text/plain to `acceptedOutputModes`, or leave that out."
        )


def content_of(message: Message) -> list[Json]:
    """Return a message's parts in OpenAI's chat format, in order."""
    content = [_part(part, f"parts[{index}]") for index, part in enumerate(message.parts)]
    if all(part["type"] == "text" and not part["text"].strip() for part in content):
        raise InvalidParamsError("The message is empty. Give it some text, data or a file.")
    return content


def data_of(part: Part) -> Any:
    try:
        return _with_integers(MessageToDict(part.data))
    except ValueError:
        raise InvalidParamsError("A data part has a number that is too large.") from None


def extras_of(reply: Json, output: Any) -> Iterator[Part]:
    """Yield what an answer has besides its text: structured output, images and sources."""
    if output is not None and _is_shallow(output):  # The text has it too, as JSON.
        yield new_data_part(output, "application/json")
    for part in reply["content"] or ():
        if part["type"] == "image_url":
            url = part["image_url"]["url"]
            head, _, encoded = url.partition(";base64,")
            if encoded and head.startswith("data:"):
                yield Part(raw=base64.b64decode(encoded), media_type=head.removeprefix("data:"))
            else:
                yield Part(url=url)
    titles = {each["url"]: each["title"] for each in reply["annotations"] if each["url"]}
    if titles:
        sources = [{"url": url, "title": title} for url, title in titles.items()]
        yield new_data_part({"sources": sources}, "application/json")


def _part(part: Part, place: str) -> Json:
    media_type = _bare(part.media_type) or "application/octet-stream"
    is_image = media_type.startswith("image/")
    if media_type.startswith(("audio/", "video/")):
        raise ContentTypeNotSupportedError(
            f"sessiond does not support {media_type[:80]} in `{place}`. Send a transcript."
        )
    match part.WhichOneof("content"):
        case "text":
            return {"type": "text", "text": part.text}
        case "data":
            return {"type": "text", "text": jsontext.dumps(data_of(part))}
        case "raw" if part.raw:
            url = f"data:{media_type};base64,{base64.b64encode(part.raw).decode()}"
            if is_image:
                return attachments.image_part(url)
            return attachments.file_part(part.filename or "file", url)
        case "url" if is_image and part.url.startswith(("https://", "http://")):
            return attachments.image_part(part.url)
        case "url":
            raise ContentTypeNotSupportedError(
                f"sessiond does not fetch the `url` in `{place}`. Send the file's bytes as `raw`."
            )
    raise InvalidParamsError(
        f"`{place}` is empty. Give it `text`, `data`, `url` or `raw` in base64."
    )


def _bare(media_type: str) -> str:
    return media_type.partition(";")[0].strip().lower()


def _with_integers(value: Any) -> Any:
    """Write 3 as 3 again. Protobuf has made every number a float."""
    if isinstance(value, dict):
        return {key: _with_integers(value[key]) for key in sorted(value)}  # Its order varies.
    if isinstance(value, list):
        return list(map(_with_integers, value))
    if isinstance(value, float) and value.is_integer() and abs(value) <= 2**53:
        return int(value)
    return value


def _is_shallow(value: Any) -> bool:
    try:
        jsontext.loads(jsontext.dumps(value), _DEEPEST)
    except jsontext.TooDeep:
        return False
    return True
