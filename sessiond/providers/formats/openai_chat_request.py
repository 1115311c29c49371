"""Writes chat-completions requests. A message is encoded once, and its bytes are then reused."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

from sessiond.config.models import Model
from sessiond.core import attachments
from sessiond.core.messages import Reasoning
from sessiond.providers.formats import output_schema, request_base
from sessiond.providers.formats.request_base import encoded
from sessiond.providers.types import ImageUrl, Outgoing, Part, RequestParts

OPTIONS = {
    *("temperature", "top_p", "max_output_tokens", "stop", "seed", "reasoning_effort"),
    *("tool_choice", "parallel_tool_calls", "output_schema", "logprobs", "stream_usage"),
}

_OWN_FIELDS = ("reasoning_details", "extra_content")
"""The opaque parts of a reply that came in this format. Any other came before `api` was changed."""


def encode_messages(model: Model, messages: Sequence[Outgoing]) -> list[bytes]:
    return [encoded(_message(model, message)) for message in messages]


def encode_tools(functions: Sequence[dict[str, Any]]) -> bytes:
    return encoded([{"type": "function", "function": function} for function in functions])


def encode_body(model: Model, request: RequestParts) -> bytes:
    fixed: dict[str, Any] = {}
    if "stream_usage" in request.options:
        fixed["stream_options"] = {"include_usage": True}
    if cap := request_base.max_tokens(model, request):
        fixed[model.profile.max_tokens_field] = cap
    system: Sequence[object] = request_base.system_texts(model, request.system)
    if model.profile.cache_marks and request.cache_key:
        fixed["cache_control"] = request_base.cache_mark(model)  # Marks the last message.
        blocks = request_base.system_blocks(model, request, request_base.MAX_MARKS - 1)
        system = [[block] for block in blocks]
    opening = [encoded({"role": "system", "content": content}) for content in system]
    messages = [*opening, *request.messages]
    return request_base.body(model, request, fixed, messages, _options(model, request))


def _options(model: Model, request: RequestParts) -> dict[str, Any]:
    fields = request_base.renamed(
        request,
        temperature="temperature",
        top_p="top_p",
        stop="stop",
        seed=model.profile.seed_field,
        reasoning_effort="reasoning_effort",
        tool_choice="tool_choice",
        parallel_tool_calls="parallel_tool_calls",
    )
    if isinstance(choice := fields.get("tool_choice"), dict):
        fields["tool_choice"] = {"type": "function", "function": choice}
    if (schema := request.options.get("output_schema")) is not None:
        described = output_schema.for_openai(schema)
        fields["response_format"] = {"type": "json_schema", "json_schema": described}
    if "logprobs" in request.options:
        fields |= {"logprobs": True, "top_logprobs": 20}
    return fields


def _message(model: Model, message: Outgoing) -> dict[str, Any]:
    profile, content = model.profile, message.content
    wire: dict[str, Any] = {
        "role": message.role,
        "content": (content or None) if isinstance(content, str) else list(map(_part, content)),
    }
    if message.role == "assistant":
        wire |= profile.assistant_defaults
    if not (message.reasoning or message.calls or message.call_id):
        return wire
    thought = message.reasoning or Reasoning()
    if message.calls:
        extras = list(thought.call_fields) if any(thought.call_fields) else [profile.call_defaults]
        wire["tool_calls"] = [
            {"id": c.id, "type": "function", "function": {"name": c.name, "arguments": c.arguments}}
            | (extra or {})
            for c, extra in zip_longest(message.calls, extras[: len(message.calls)])
        ]
    if thought.text_field and (message.calls or profile.reasoning_replay == "always"):
        wire[thought.text_field] = thought.text
    if message.call_id:
        wire["tool_call_id"] = message.call_id
    return wire | {key: value for key, value in thought.fields.items() if key in _OWN_FIELDS}


def _part(part: Part) -> dict[str, Any]:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    if isinstance(part, ImageUrl) or part.media_type.startswith("image/"):
        return attachments.image_part(part.url)
    return attachments.file_part(part.name, part.url)
