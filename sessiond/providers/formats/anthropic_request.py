"""Writes Anthropic Messages requests, and places their cache marks.

A request may have four marks, and each finds an earlier cache entry within 20 blocks. One goes on
the last message. One goes before a recent message with so many calls that the last could not see
past them. The rest end the system prompt's segments.
"""

import base64
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

from sessiond.config.models import Model
from sessiond.providers.formats import output_schema, request_base
from sessiond.providers.formats.request_base import encoded
from sessiond.providers.types import ImageUrl, Outgoing, Part, RequestParts

OPTIONS = {
    *("temperature", "top_p", "max_output_tokens", "stop", "reasoning_effort"),
    *("tool_choice", "parallel_tool_calls", "output_schema", "thinking_summary"),
}

_MANY_CALLS = 8
_RECENT_MESSAGES = 6


def encode_messages(model: Model, messages: Sequence[Outgoing]) -> list[bytes]:
    """Encode messages in the Messages format.

    The results of one message's calls travel together.
    """
    wire: list[dict[str, Any]] = []
    for is_result, run in groupby(messages, key=lambda message: message.role == "tool"):
        if is_result:
            wire.append({"role": "user", "content": list(map(_result, run))})
        else:
            wire += [{"role": each.role, "content": list(_blocks(each))} for each in run]
    return list(map(encoded, wire))


def encode_tools(functions: Sequence[dict[str, Any]]) -> bytes:
    def tool(function: dict[str, Any]) -> dict[str, Any]:
        described = {key: function[key] for key in ("name", "description") if function.get(key)}
        return described | {"input_schema": function["parameters"]}

    return encoded(list(map(tool, functions)))


def encode_body(model: Model, request: RequestParts) -> bytes:
    messages, spare = list(request.messages), 0
    if model.profile.cache_marks and request.cache_key and messages:
        places = _places_to_mark(messages)
        mark = b',"cache_control":' + encoded(request_base.cache_mark(model)) + b"}]}"
        for index in places:
            messages[index] = messages[index].removesuffix(b"}]}") + mark
        spare = request_base.MAX_MARKS - len(places)
    fixed: dict[str, Any] = {"max_tokens": request_base.max_tokens(model, request)}
    if request.system:
        fixed["system"] = request_base.system_blocks(model, request, spare)
    return request_base.body(model, request, fixed, messages, _options(model, request))


def _options(model: Model, request: RequestParts) -> dict[str, Any]:
    options = request.options
    fields = request_base.renamed(
        request, temperature="temperature", top_p="top_p", stop="stop_sequences"
    )
    if choice := _tool_choice(options.get("tool_choice"), options.get("parallel_tool_calls")):
        fields["tool_choice"] = choice
    output: dict[str, Any] = {}
    if (effort := options.get("reasoning_effort")) == "none":
        fields["thinking"] = {"type": "disabled"}
    elif effort:
        output["effort"] = "low" if effort == "minimal" else effort
    if "thinking_summary" in options and "thinking" not in model.profile.extra_body:
        # Unasked, it thinks all the same, but sends only pings meanwhile.
        fields.setdefault("thinking", {"type": "adaptive", "display": "summarized"})
    if (schema := options.get("output_schema")) is not None:
        output["format"] = {"type": "json_schema", "schema": output_schema.for_anthropic(schema)}
    return fields | ({"output_config": output} if output else {})


def _tool_choice(choice: str | dict[str, str] | None, parallel: bool | None) -> dict[str, Any]:
    if choice == "none":
        return {"type": "none"}
    if isinstance(choice, dict):
        wire: dict[str, Any] = {"type": "tool", **choice}
    elif choice or parallel is False:
        wire = {"type": "any" if choice == "required" else "auto"}
    else:
        return {}
    return wire | ({"disable_parallel_tool_use": True} if parallel is False else {})


def _places_to_mark(messages: Sequence[bytes]) -> list[int]:
    last = len(messages) - 1
    for index in range(last, max(0, last - _RECENT_MESSAGES), -1):
        if messages[index].count(b'{"type":"tool_use"') >= _MANY_CALLS:
            return [index - 1, last]
    return [last]


def _blocks(message: Outgoing) -> Iterator[dict[str, Any]]:
    if not isinstance(message.content, str):
        yield from map(_part, message.content)
        return
    text = message.content
    calls = (
        {"type": "tool_use", "id": call.id, "name": call.name, "input": call.parsed_arguments()}
        for call in message.calls
    )
    # Thinking goes back in its place among the text and the calls; see anthropic_stream.py.
    for block in message.reasoning.fields.get("blocks", ()) if message.reasoning else ():
        if block["type"] == "text":
            piece, text = text[: block["length"]], text[block["length"] :]
            if piece.strip():
                yield _part(piece)
        elif block["type"] != "tool_use":
            yield block
        elif call := next(calls, None):
            yield call
    if text.strip():
        yield _part(text)
    yield from calls


def _result(message: Outgoing) -> dict[str, Any]:
    given = message.content
    content = given if isinstance(given, str) else list(map(_part, given))
    block = {"type": "tool_result", "tool_use_id": message.call_id, "content": content}
    return block | ({"is_error": True} if message.is_error else {})


def _part(part: Part) -> dict[str, Any]:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    if isinstance(part, ImageUrl):
        return {"type": "image", "source": {"type": "url", "url": part.url}}
    data = base64.b64encode(part.data).decode()
    return {
        "type": "image" if part.media_type.startswith("image/") else "document",
        "source": {"type": "base64", "media_type": part.media_type, "data": data},
    }
