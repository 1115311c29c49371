"""/v1/chat/completions: reads its requests, and writes its replies. No I/O."""

from collections.abc import Iterator, Mapping
from typing import cast

from sessiond.core.jsontext import Json
from sessiond.http import errors
from sessiond.http.delivery import event
from sessiond.http.formats import content
from sessiond.http.history import Message
from sessiond.http.reply import Piece, Reply
from sessiond.http.request import ChatRequest, Fields, build_request, function_tool, output_schema

_DELTA_FIELDS = {"text": "content", "reasoning": "reasoning_content"}
_REFUSED_IN_MESSAGES = ("function_call", "audio")


def read(body: Json, headers: Mapping[str, str]) -> tuple[ChatRequest, "ChatWriter"]:
    fields = Fields(body)
    messages = [_message(each, i) for i, each in enumerate(fields.need("messages", list))]
    tools = [_tool(each, f"tools[{i}]") for i, each in enumerate(fields.take("tools", list) or ())]
    fields.only("n", 1)
    fields.only("logprobs", False)
    fields.only("logit_bias", {})
    fields.only("modalities", ["text"])
    warnings = fields.wish("verbosity", "medium")
    fields.take("prediction", dict)  # It only makes an answer come sooner.
    options = {
        name: (name, fields.take(name, object))
        for name in ("stop", "seed", "reasoning_effort", "tool_choice")
    }
    reasoning = Fields(fields.take("reasoning", dict) or {}, "reasoning")  # As gateways take it.
    if effort := reasoning.take("effort", str):
        options["reasoning_effort"] = "reasoning.effort", effort
    reasoning.refuse_rest(["summary"])
    for name in ("max_tokens", "max_completion_tokens"):
        if (cap := fields.take(name, object)) is not None:
            options["max_output_tokens"] = name, cap
    shape = Fields(fields.take("response_format", dict) or {}, "response_format")
    described = Fields(shape.take("json_schema", dict) or {}, "response_format.json_schema")
    schema = output_schema(shape.take("type", str), described, "response_format")
    options["output_schema"] = "response_format", schema
    wants_usage = (fields.take("stream_options", dict) or {}).get("include_usage")
    request = build_request(fields, headers, messages, tools, options, warnings)
    return request, ChatWriter(request.model, bool(wants_usage))


def _message(given: object, index: int) -> Message:
    if content.is_plain(given):
        return given
    if not isinstance(given, dict):
        raise errors.invalid(f"messages[{index}]", "must be an object")
    role, said, call_id = given.get("role"), given.get("content"), given.get("tool_call_id")
    if role == "tool" and isinstance(said, str) and isinstance(call_id, str):
        return {"role": role, "content": said, "tool_call_id": call_id}
    fields = Fields(given, where := f"messages[{index}]")
    role = content.role(role, where)
    message: Message = {
        "role": role,
        "content": content.read(said or given.get("refusal"), f"{where}.content", role != "system"),
    }
    for name in _REFUSED_IN_MESSAGES:
        if given.get(name):
            raise errors.unsupported(f"{where}.{name}")
    if role == "tool":
        message["tool_call_id"] = fields.need("tool_call_id", str)
    elif role == "assistant" and (calls := fields.take("tool_calls", list)):
        message["tool_calls"] = [_call(each, f"{where}.tool_calls") for each in calls]
    return message


def _call(given: object, where: str) -> Json:
    match given:
        case {"id": str(), "type": "function", "function": {"name": str(), "arguments": str()}}:
            return cast(Json, given)
    call = Fields(given, where)
    call.only("type", "function")
    function = Fields(call.need("function", dict), f"{where}.function")
    named = {"name": function.need("name", str), "arguments": function.take("arguments", str) or ""}
    return {"id": call.need("id", str), "function": named}


def _tool(given: object, where: str) -> Json:
    tool = Fields(given, where)
    tool.only("type", "function")
    return function_tool(Fields(tool.need("function", dict), f"{where}.function"))


class ChatWriter:
    """Writes a completion, or its chunks."""

    def __init__(self, model: str, wants_usage: bool) -> None:
        self._model = model
        self._wants_usage = wants_usage

    def whole(self, reply: Reply) -> Json:
        message: Json = {
            "role": "assistant",
            "content": reply.text or (None if reply.calls else ""),
            "refusal": None,
            "annotations": _annotations(reply),
        }
        more = {"tool_calls": reply.calls, "reasoning_content": reply.reasoning}
        message |= {name: value for name, value in more.items() if value}
        choice = {
            "index": 0,
            "message": message,
            "logprobs": None,
            "finish_reason": _finish_reason(reply),
        }
        return self._envelope(reply, "chat.completion", [choice]) | _usage(reply) | reply.extra()

    def opening(self, reply: Reply) -> Iterator[bytes]:
        yield self._chunk(reply, {"role": "assistant", "content": ""})

    def piece(self, reply: Reply, piece: Piece) -> Iterator[bytes]:
        yield self._chunk(reply, {_DELTA_FIELDS[piece.kind]: piece.text})

    def ending(self, reply: Reply) -> Iterator[bytes]:
        if reply.error:
            yield event({"error": errors.body(reply.error)})
            return
        for index, call in enumerate(reply.calls):
            yield self._chunk(reply, {"tool_calls": [{"index": index, **call}]})
        if reply.citations:
            yield self._chunk(reply, {"annotations": _annotations(reply)})
        yield self._chunk(reply, {}, _finish_reason(reply))
        if self._wants_usage and reply.usage:
            yield event(self._envelope(reply, "chat.completion.chunk", []) | _usage(reply))
        yield b"data: [DONE]\n\n"

    def _chunk(self, reply: Reply, delta: Json, finish_reason: str | None = None) -> bytes:
        choice = {"index": 0, "delta": delta, "logprobs": None, "finish_reason": finish_reason}
        chunk = self._envelope(reply, "chat.completion.chunk", [choice])
        return event(chunk | reply.extra() if finish_reason else chunk)

    def _envelope(self, reply: Reply, kind: str, choices: list[Json]) -> Json:
        return {
            "id": reply.id.replace("resp_", "chatcmpl-"),
            "object": kind,
            "created": reply.created_at // 1000,
            "model": self._model,
            "choices": choices,
        }


def _finish_reason(reply: Reply) -> str:
    return "tool_calls" if reply.calls else "length" if reply.cut_off else "stop"


def _annotations(reply: Reply) -> list[Json]:
    return [{"type": "url_citation", "url_citation": each} for each in reply.citations]


def _usage(reply: Reply) -> Json:
    if (used := reply.usage) is None:
        return {}
    return {
        "usage": {
            "prompt_tokens": used["input_tokens"],
            "completion_tokens": used["output_tokens"],
            "total_tokens": used["input_tokens"] + used["output_tokens"],
            "prompt_tokens_details": {"cached_tokens": used["cached_tokens"]},
        }
    }
