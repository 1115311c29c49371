"""Reads the body of a provider's error, whichever of many shapes it has. No I/O."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from sessiond.core import jsontext
from sessiond.core.secrets import mask_secrets
from sessiond.core.text import clean, one_line, shorten

_QUOTES = ("failed_generation", "flagged_input", "input")
"""Fields that repeat the conversation, whose words say nothing of the cause."""
_MESSAGE_INDEX = re.compile(r"\b(?:messages|input)(?:\.?\[|\.)(\d{1,9})")
_FIELD_NAME = re.compile(r"(?!messages\b|input\b)[\w.\[\]]{1,100}", re.ASCII)


@dataclass(frozen=True, slots=True)
class ErrorBody:
    """What a provider said of a failure."""

    gist: str
    """One line for the user, with no secret in it."""
    words: str
    """Every field and value that may name the cause."""
    param: str | None
    """The request's field that it blames, unless that is the conversation."""
    index: int | None
    """The place in the request of the message that it blames."""


def read(body: str) -> ErrorBody:
    said = _parsed(body)
    error = _innermost(said)
    gist, param = _message(error) or body, _param(error)
    found = _MESSAGE_INDEX.search(f"{param} {gist}")
    metadata = error.get("metadata")
    if isinstance(metadata, dict) and (raw := metadata.get("raw")):
        # A router passes on its provider's error. Any index in it is of the router's own request.
        upstream = _innermost(_parsed(raw) if isinstance(raw, str) else raw)
        gist = f"{gist.rstrip('.')}: {_message(upstream) or raw}"
        param = param or _param(upstream)
    text = shorten(one_line(mask_secrets(clean(gist))), 300)
    return ErrorBody(
        gist=text.rstrip(".") + "." if text else "(no body).",
        words=" ".join(_words(said)),
        param=param if _FIELD_NAME.fullmatch(param) else None,
        index=int(found[1]) if found else None,
    )


def _parsed(text: str) -> Any:
    with suppress(ValueError):
        return jsontext.loads(text)
    return text


def _innermost(said: Any) -> dict[str, Any]:
    """Find the object that holds the message, inside any lists and wrappers."""
    while said and isinstance(said, list | dict):
        if isinstance(said, list):
            said = said[0]
            continue
        inner = said.get("error") or said.get("message") or said.get("detail")
        if not isinstance(inner, list | dict):
            return said
        said = inner
    return {"message": said}


def _message(error: dict[str, Any]) -> str:
    if "msg" in error and (place := _param(error)):
        return f"{place}: {error['msg']}"
    texts = (error.get(name) for name in ("message", "error", "detail"))
    return next((text for text in texts if text and isinstance(text, str)), "")


def _param(error: dict[str, Any]) -> str:
    """Return the field that an error names, in OpenAI's way or in pydantic's."""
    if isinstance(place := error.get("loc"), list):
        return ".".join(map(str, place)).removeprefix("body.")
    return param if isinstance(param := error.get("param"), str) else ""


def _words(said: Any) -> Iterator[str]:
    if isinstance(said, dict):
        for name, value in said.items():
            if value and name not in _QUOTES:
                yield f"{name}:"
                yield from _words(value)
    elif isinstance(said, list):
        for value in said:
            yield from _words(value)
    else:
        yield str(said)
