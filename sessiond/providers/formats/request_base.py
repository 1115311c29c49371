"""What the writers of both request formats share."""

from collections.abc import Sequence
from typing import Any

from sessiond.config.models import Model
from sessiond.core import jsontext
from sessiond.providers.types import RequestParts

MAX_MARKS = 4
_LONG_TTL_S = 3600


def encoded(value: Any) -> bytes:
    return jsontext.dumps(value).encode()


def cache_mark(model: Model) -> dict[str, str]:
    return {"type": "ephemeral"} | ({"ttl": "1h"} if has_long_ttl(model) else {})


def has_long_ttl(model: Model) -> bool:
    return model.profile.cache_ttl_s >= _LONG_TTL_S


def system_texts(model: Model, segments: Sequence[str]) -> list[str]:
    """Return the texts of the system prompt.

    One text unless the profile allows more: some chat templates drop or refuse a second.
    """
    joined = ["\n\n".join(segments)] if segments else []
    return list(segments) if model.profile.several_system_messages else joined


def system_blocks(model: Model, request: RequestParts, marks: int) -> list[dict[str, Any]]:
    """Return the system prompt as content blocks.

    The first `marks` end a cache segment each. The messages' own mark covers the rest.
    """
    mark = {"cache_control": cache_mark(model)}
    return [
        {"type": "text", "text": text} | (mark if index < marks else {})
        for index, text in enumerate(system_texts(model, request.system))
    ]


def body(
    model: Model,
    request: RequestParts,
    options: dict[str, Any],
    messages: Sequence[bytes],
    none: Any,
) -> bytes:
    """Join the options, tools and encoded messages into a request body.

    What can change within a generation comes last. `none` is the format's "call no tool".
    """
    profile = model.profile
    options = {"model": model.id, "stream": True, **profile.extra_body, **options}
    if request.temperature is not None:
        options["temperature"] = request.temperature
    if profile.sort:
        routing = options.get("provider")
        options["provider"] = (routing if isinstance(routing, dict) else {}) | {
            "sort": profile.sort
        }
    if profile.cache_key_field and request.cache_key:
        options[profile.cache_key_field] = request.cache_key
    if forbids := request.tools and request.forbid_calls:
        options.pop("tool_choice", None)
    tools = b',"tools":' + request.tools if request.tools else b""
    choice = b',"tool_choice":' + encoded(none) if forbids else b""
    return b"".join(
        (encoded(options)[:-1], tools, b',"messages":[', b",".join(messages), b"]", choice, b"}")
    )
