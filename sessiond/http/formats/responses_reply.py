"""Writes a reply of /v1/responses, or its events. No I/O."""

from collections.abc import Iterator
from itertools import count
from typing import Any

from sessiond.core.jsontext import Json
from sessiond.http import errors
from sessiond.http.delivery import event
from sessiond.http.formats.responses_tools import ClientTools
from sessiond.http.reply import Piece, Reply

_ECHOED: Json = {
    **dict.fromkeys(
        ("instructions", "previous_response_id", "max_output_tokens", "max_tool_calls")
    ),
    **dict.fromkeys(("safety_identifier", "prompt_cache_key")),
    **dict.fromkeys(("frequency_penalty", "presence_penalty", "top_logprobs"), 0),
    "model": "",
    "temperature": 1,
    "top_p": 1,
    "tool_choice": "auto",
    "parallel_tool_calls": True,
    "truncation": "disabled",
    "store": True,
    "background": False,
    "service_tier": "default",
    "metadata": {},
}
"""The fields of a request that its response repeats, with their defaults."""
_STREAMED = {
    "text": ("content_part", "output_text", "content_index"),
    "reasoning": ("reasoning_summary_part", "reasoning_summary_text", "summary_index"),
}
"""For each kind of piece: the names in the events of its part and its text, and its index's."""
_STREAMED_CALLS = {
    "function_call": ("function_call_arguments", "arguments"),
    "custom_tool_call": ("custom_tool_call_input", "input"),
}


class ResponseWriter:
    """Writes a response. Its output is the reasoning, then one message, then the calls."""

    def __init__(self, request: Json, tools: ClientTools | None = None) -> None:
        self._tools = tools or ClientTools()
        given = {name: value for name, value in request.items() if value is not None}
        self._echoed = {name: given.get(name, default) for name, default in _ECHOED.items()}
        described = dict.fromkeys(("description", "parameters", "strict"))
        self._echoed |= {
            "tools": [
                described | tool if tool.get("type") == "function" else tool
                for tool in given.get("tools", ())
            ],
            "text": {"format": {"type": "text"}} | given.get("text", {}),
            "reasoning": {"effort": None, "summary": None} | given.get("reasoning", {}),
        }
        if conversation := given.get("conversation"):
            is_id = isinstance(conversation, str)
            self._echoed["conversation"] = {"id": conversation} if is_id else conversation
        self._numbers = count()
        self._done: list[Json] = []
        self._open: str | None = None
        """The kind of the item that is streaming."""
        self._pieces: list[str] = []

    def whole(self, reply: Reply) -> Json:
        texts = {"reasoning": reply.reasoning, "text": reply.text}
        kinds = [kind for kind in texts if texts[kind] or (kind == "text" and not reply.calls)]
        items = [_item(reply, kind, texts[kind]) for kind in kinds]
        return self._response(reply, [*items, *self._calls(reply)])

    def opening(self, reply: Reply) -> Iterator[bytes]:
        begun = self._response(reply, []) | {"status": "in_progress", "completed_at": None}
        begun |= dict.fromkeys(("usage", "error", "incomplete_details"))
        yield self._event("created", response=begun)
        yield self._event("in_progress", response=begun)

    def piece(self, reply: Reply, piece: Piece) -> Iterator[bytes]:
        if self._open == "text" and piece.kind == "reasoning":
            return  # A second message item could not be told from a second reply.
        part, text, _ = _STREAMED[piece.kind]
        if self._open != piece.kind:
            yield from self._close(reply)
            self._open, item = piece.kind, _item(reply, piece.kind, "")
            parts = _parts_field(piece.kind)
            yield self._added(item | {parts: [], "status": "in_progress"})
            yield self._of_part(reply, f"{part}.added", part=item[parts][0])
        self._pieces.append(piece.text)
        yield self._of_part(reply, f"{text}.delta", delta=piece.text)

    def ending(self, reply: Reply) -> Iterator[bytes]:
        if reply.error:
            error = errors.body(reply.error)
            numbered = {"type": "error", "sequence_number": next(self._numbers)}
            yield event(error | numbered | {"error": error}, "error")  # Clients read either.
            yield self._event("failed", response=self._response(reply, self._done))
            return
        if self._open != "text" and not reply.calls:
            yield from self.piece(reply, Piece("text", ""))
        yield from self._close(reply)
        for item in self._calls(reply):
            if item["type"] in _STREAMED_CALLS:
                name, field = _STREAMED_CALLS[item["type"]]
                yield self._added(item | {field: "", "status": "in_progress"})
                named = {"item_id": item["id"], "output_index": len(self._done)}
                yield self._event(f"{name}.delta", **named, delta=item[field])
                yield self._event(
                    f"{name}.done", **named, name=item["name"], **{field: item[field]}
                )
            else:
                yield self._added(item | {"status": "in_progress"})
            yield self._finished(item)
        response = self._response(reply, self._done)
        yield self._event(response["status"], response=response)

    def _calls(self, reply: Reply) -> list[Json]:
        return [
            {"id": f"{reply.id.replace('resp', 'fc')}_{index}", "status": "completed"}
            | self._tools.write_call(call)
            for index, call in enumerate(reply.calls)
        ]

    def _close(self, reply: Reply) -> Iterator[bytes]:
        if kind := self._open:
            (part, text, _), said = _STREAMED[kind], "".join(self._pieces)
            item = _item(reply, kind, said)
            yield self._of_part(reply, f"{text}.done", text=said)
            yield self._of_part(reply, f"{part}.done", part=item[_parts_field(kind)][0])
            yield self._finished(item)
            self._open, self._pieces = None, []

    def _added(self, item: Json) -> bytes:
        return self._event("output_item.added", output_index=len(self._done), item=item)

    def _finished(self, item: Json) -> bytes:
        self._done.append(item)
        return self._event("output_item.done", output_index=len(self._done) - 1, item=item)

    def _of_part(self, reply: Reply, name: str, **fields: Any) -> bytes:
        assert self._open
        fields |= {"item_id": _item_id(reply, self._open), "output_index": len(self._done)}
        fields |= {"logprobs": []} if name.startswith("output_text") else {}
        return self._event(name, **fields, **{_STREAMED[self._open][2]: 0})

    def _event(self, name: str, /, **fields: Any) -> bytes:
        kind = f"response.{name}"
        return event({"type": kind, "sequence_number": next(self._numbers), **fields}, kind)

    def _response(self, reply: Reply, output: list[Json]) -> Json:
        error, used = reply.error and errors.body(reply.error), reply.usage
        return {
            "id": reply.id,
            "object": "response",
            "created_at": reply.created_at // 1000,
            "completed_at": reply.created_at // 1000,
            "status": "failed" if error else "incomplete" if reply.cut_off else "completed",
            "error": error and {"code": error["code"], "message": error["message"]},
            "incomplete_details": {"reason": "max_output_tokens"} if reply.cut_off else None,
            "output": output,
            "usage": used and _usage(used),
            **self._echoed,
            **reply.extra(),
        }


def _parts_field(kind: str) -> str:
    return "content" if kind == "text" else "summary"


def _item_id(reply: Reply, kind: str) -> str:
    return reply.id.replace("resp", "msg" if kind == "text" else "rs")


def _item(reply: Reply, kind: str, text: str) -> Json:
    if kind == "reasoning":
        summary = [{"type": "summary_text", "text": text}]
        return {"id": _item_id(reply, kind), "type": "reasoning", "summary": summary}
    cited = [{"type": "url_citation", **each} for each in reply.citations] if text else []
    return {
        "id": _item_id(reply, kind),
        "type": "message",
        "role": "assistant",
        "status": "incomplete" if reply.cut_off else "completed",
        "content": [{"type": "output_text", "text": text, "annotations": cited, "logprobs": []}],
    }


def _usage(used: dict[str, int]) -> Json:
    return {
        "input_tokens": used["input_tokens"],
        "input_tokens_details": {"cached_tokens": used["cached_tokens"]},
        "output_tokens": used["output_tokens"],
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": used["input_tokens"] + used["output_tokens"],
    }
