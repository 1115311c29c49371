"""What the writers of all request formats share."""

import re
from collections.abc import Sequence
from typing import Any

from pydantic_core import to_json

from sessiond.config.models import Model
from sessiond.providers.types import RequestParts

MAX_MARKS = 4
_LONG_TTL_S = 3600
_SHARED_TABLES = ("reasoning", "text", "output_config")
"""Fields that hold several options, so that ours join those of `extra_body`."""
_SHAPES_ANSWERS = re.compile(
    r"(?:response_|output_)?format|output_config|text|verbosity|json_schema|grammar|guided_\w+"
    r"|structured_outputs|stop(?:_sequences)?|tool_choice|parallel_tool_calls|n|max_\w*tokens"
    r"|temperature|top_[pk]|min_p|\w+_penalty|logit_bias|prediction|modalities|audio|instructions"
    r"|web_search_options|search_parameters|plugins"
)
_SLICE = 2**20
_THINKING_FIELDS = ("thinking", "reasoning", "reasoning_effort", "enable_thinking")
_THINKING_OFF = (False, "none", {"type": "disabled"}, {"enabled": False}, {"effort": "none"})


def encoded(value: Any) -> bytes:
    """Encode a value as JSON. A long text goes in slices, since the encoder holds the GIL."""
    if not _holds_long_text(value):
        return to_json(value, inf_nan_mode="null")
    if isinstance(value, str):
        slices = (value[start : start + _SLICE] for start in range(0, len(value), _SLICE))
        return b'"%s"' % b"".join(encoded(each)[1:-1] for each in slices)
    if isinstance(value, dict):
        return b"{%s}" % b",".join(b"%s:%s" % (encoded(k), encoded(v)) for k, v in value.items())
    return b"[%s]" % b",".join(map(encoded, value))


def _holds_long_text(value: Any) -> bool:
    waiting = [value]
    for each in waiting:
        if isinstance(each, str):
            if len(each) > _SLICE:
                return True
        elif isinstance(each, dict):
            waiting += each.values()
        elif isinstance(each, list):
            waiting += each
    return False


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


def extra_body(model: Model, request: RequestParts) -> dict[str, Any]:
    """Return the profile's extra fields that apply to a request.

    Those that shape an answer or make the model think are for turns. They would spoil a summary.
    """
    return {
        name: value
        for name, value in model.profile.extra_body.items()
        if not request.is_own
        or (
            value in _THINKING_OFF
            if name in _THINKING_FIELDS
            else not _SHAPES_ANSWERS.fullmatch(name)
        )
    }


def shapes_answers(model: Model) -> bool:
    """Whether the profile's extra fields would spoil a summary that is asked for as a turn is."""
    return any(map(_SHAPES_ANSWERS.fullmatch, model.profile.extra_body))


def has_thinking_off(model: Model) -> bool:
    extras = model.profile.extra_body
    return any(extras[name] in _THINKING_OFF for name in _THINKING_FIELDS if name in extras)


def max_tokens(model: Model, request: RequestParts) -> int | None:
    """Return a request's cap on output: its own or the profile's, within the model's limit."""
    cap: int | None = request.options.get("max_output_tokens") or model.profile.max_output_tokens
    return cap and min(cap, model.profile.output_limit or cap)


def renamed(request: RequestParts, **fields: str) -> dict[str, Any]:
    """Return those of a request's options that only need the format's name for them."""
    return {
        field: request.options[name] for name, field in fields.items() if name in request.options
    }


def body(
    model: Model,
    request: RequestParts,
    fixed: dict[str, Any],
    messages: Sequence[bytes],
    options: dict[str, Any],
    messages_field: str = "messages",
) -> bytes:
    """Join a request body: the `fixed` fields, the tools, the encoded messages, then the `options`.

    The options come last, so that a request extends the one before it. An option takes the place of
    an extra field.
    """
    profile = model.profile
    head = {"model": model.id, "stream": True, **extra_body(model, request), **fixed}
    if profile.sort:
        head["provider"] = _joined(head.get("provider"), {"sort": profile.sort})
    if profile.cache_key_field and request.cache_key:
        head[profile.cache_key_field] = request.cache_key
    tail = {}
    for name, value in options.items():
        extra = head.pop(name, None)
        tail[name] = _joined(extra, value) if name in _SHARED_TABLES else value
    separated = [b","] * (2 * len(messages) - 1)  # One join, since a copy may be large.
    separated[::2] = messages
    return b"".join(
        (
            encoded(head)[:-1],
            b',"tools":' + request.tools if request.tools else b"",
            b',"%s":[' % messages_field.encode(),
            *separated,
            b"]," + encoded(tail)[1:] if tail else b"]}",
        )
    )


def _joined(extra: object, ours: dict[str, Any]) -> dict[str, Any]:
    return (extra if isinstance(extra, dict) else {}) | ours
