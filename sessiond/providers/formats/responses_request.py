"""Writes OpenAI Responses requests. Each holds the whole conversation, and none is stored.

One message can become several items. A reasoning item is taken only with the item that followed it,
which is known by its id. And an item with an id is taken only with its reasoning.
"""

from collections.abc import Iterator, Sequence
from typing import Any

from sessiond.config.models import Model
from sessiond.core.messages import Reasoning
from sessiond.providers.formats import output_schema, request_base
from sessiond.providers.formats.request_base import encoded
from sessiond.providers.formats.responses_stream import BETWEEN_ITEMS
from sessiond.providers.types import ImageUrl, Outgoing, Part, RequestParts

OPTIONS = {
    *("temperature", "top_p", "max_output_tokens", "reasoning_effort", "tool_choice"),
    *("parallel_tool_calls", "output_schema", "logprobs", "encrypted_reasoning"),
}

_Item = dict[str, Any]

_INCLUDES = {
    "encrypted_reasoning": "reasoning.encrypted_content",
    "logprobs": "message.output_text.logprobs",
}
_LOWEST_CAP = 16
"""OpenAI refuses a lower `max_output_tokens`."""


def encode_messages(model: Model, messages: Sequence[Outgoing]) -> list[bytes]:
    return [encoded(item) for message in messages for item in _items(message)]


def encode_tools(functions: Sequence[dict[str, Any]]) -> bytes:
    # Left unsaid, `strict` is on, and makes every optional parameter a required one.
    return encoded([{"type": "function", **function, "strict": False} for function in functions])


def encode_body(model: Model, request: RequestParts) -> bytes:
    fixed: dict[str, Any] = {"store": False}
    if ours := [value for name, value in _INCLUDES.items() if name in request.options]:
        extra = model.profile.extra_body.get("include")
        theirs = extra if isinstance(extra, list) else []
        fixed["include"] = ours + [value for value in theirs if value not in ours]
    if cap := request_base.max_tokens(model, request):
        fixed["max_output_tokens"] = max(cap, _LOWEST_CAP)
    if model.profile.cache_marks and request.cache_key:
        fixed["cache_control"] = request_base.cache_mark(model)
    if request.system:
        fixed["instructions"] = "\n\n".join(request.system)
    return request_base.body(model, request, fixed, request.messages, _options(request), "input")


def unsigned(thought: Reasoning) -> Reasoning:
    """Return what still goes back of a reply once its reasoning cannot: each message's phase."""
    items = thought.fields.get("items", ())
    return Reasoning(fields={"items": [item for item in items if item["type"] == "message"]})


def _options(request: RequestParts) -> dict[str, Any]:
    options = request.options
    fields = request_base.renamed(
        request,
        temperature="temperature",
        top_p="top_p",
        tool_choice="tool_choice",
        parallel_tool_calls="parallel_tool_calls",
    )
    if isinstance(choice := fields.get("tool_choice"), dict):
        fields["tool_choice"] = {"type": "function", **choice}
    if effort := options.get("reasoning_effort"):
        fields["reasoning"] = {"effort": effort}
    if (schema := options.get("output_schema")) is not None:
        fields["text"] = {"format": {"type": "json_schema", **output_schema.for_openai(schema)}}
    if "logprobs" in options:
        fields["top_logprobs"] = 20
    return fields


def _items(message: Outgoing) -> Iterator[_Item]:
    content = message.content
    if message.role == "tool":
        output = content if isinstance(content, str) else list(map(_part, content))
        yield {"type": "function_call_output", "call_id": message.call_id, "output": output}
    elif not isinstance(content, str):
        yield {"role": message.role, "content": list(map(_part, content))}
    elif message.role == "assistant":
        yield from _reply(message, content)
    else:
        yield {"role": message.role, "content": content}


def _reply(message: Outgoing, text: str) -> Iterator[_Item]:
    """Yield a reply's items, with each reasoning item before the one that it led to."""
    waiting: list[_Item] = []
    has_reasoning = False
    for stored, item in _in_order(message, text):
        if stored["type"] == "reasoning":
            waiting.append(stored)
            continue
        if item:
            yield from waiting
            has_reasoning |= bool(waiting)
            yield _with_id(item, stored["id"]) if has_reasoning and "id" in stored else item
        else:
            has_reasoning = False
        waiting = []


def _in_order(message: Outgoing, text: str) -> Iterator[tuple[_Item, _Item | None]]:
    """Pair each item that a reply came as with what now stands for it, if anything does."""
    stored = list(message.reasoning.fields.get("items", ())) if message.reasoning else []
    kinds = [each["type"] for each in stored]
    if "reasoning" not in kinds:  # Then the calls go last: DeepSeek takes no text between them.
        stored = [each for each in stored if each["type"] == "message"]
    if "message" not in kinds:
        stored.insert(0, {"type": "message"})
    calls = (
        {"type": "function_call", "call_id": c.id, "name": c.name, "arguments": c.arguments}
        for c in message.calls
    )
    texts_left = kinds.count("message")
    for each in stored:
        if each["type"] == "message":
            texts_left -= 1
            end = each["length"] if texts_left > 0 else len(text)
            piece, text = text[:end], text[end:].removeprefix(BETWEEN_ITEMS)
            said = {"type": "message", "role": "assistant", "content": piece}
            phase = {"phase": each["phase"]} if "phase" in each else {}
            yield each, said | phase if piece.strip() else None
        else:
            yield each, next(calls, None) if each["type"] == "function_call" else None
    yield from ((call, call) for call in calls)


def _with_id(item: _Item, item_id: str) -> _Item:
    if "content" in item:
        content = [{"type": "output_text", "text": item["content"], "annotations": []}]
        item = item | {"content": content, "status": "completed"}
    return item | {"id": item_id}


def _part(part: Part) -> _Item:
    if isinstance(part, str):
        return {"type": "input_text", "text": part}
    if isinstance(part, ImageUrl) or part.media_type.startswith("image/"):
        return {"type": "input_image", "image_url": part.url, "detail": "auto"}
    return {"type": "input_file", "filename": part.name, "file_data": part.url}
