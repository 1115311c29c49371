"""What a script is made of, and how its replies read in the chat-completions format. No I/O."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from sessiond.core.ids import new_id
from sessiond.core.jsontext import Json
from sessiond.prompt.tokens import estimate

_WORD = re.compile(r"\S+\s*|\s+")


@dataclass(frozen=True)
class ToolCall:
    """The model calls a tool. Arguments that are a string go as they are, even if not JSON."""

    name: str
    arguments: Mapping[str, Any] | str = field(default_factory=dict)


@dataclass(frozen=True)
class Reasoning:
    """The model thinks aloud."""

    text: str


@dataclass(frozen=True)
class Failure:
    """The provider fails with an HTTP status. After other parts of a reply, it breaks that off."""

    status: int = 500
    message: str = "This failure was scripted."


@dataclass(frozen=True)
class Request:
    """What the model was sent."""

    body: Json
    """The whole request, in the chat-completions format."""
    purpose: str = "turn"
    """Or `completion`, `decision`, or the summarizer's, such as `summary` and `extraction`."""

    @property
    def model(self) -> str:
        return str(self.body["model"])

    @property
    def messages(self) -> list[Json]:
        return list(self.body["messages"])

    @property
    def system(self) -> str:
        """The instructions, and the memory block."""
        return "\n\n".join(_text(each) for each in self.messages if each["role"] == "system")

    @property
    def text(self) -> str:
        """The last message: a tool's result, or the user's words after any recall note."""
        return _text(self.messages[-1])

    @property
    def tools(self) -> list[str]:
        """The names of the tools that the model may call."""
        return [tool["function"]["name"] for tool in self.body.get("tools", ())]


Part = str | ToolCall | Reasoning | Failure
Reply = Part | Iterable[Part]
Step = Reply | Callable[[Request], Reply]


def parts_of(reply: Reply) -> Iterator[Part]:
    """Yield a reply's parts as they come, and raise TypeError at what is not one."""
    is_many = isinstance(reply, list | tuple | Iterator)
    for part in reply if is_many and isinstance(reply, Iterable) else [reply]:
        if not isinstance(part, Part):
            raise TypeError(
                f"A {type(part).__name__} cannot be part of a reply. Give a string, a ToolCall, "
                "a Reasoning, a Failure or a list of those. For JSON, use json.dumps."
            )
        yield part


def chunks(request: Request, parts: Iterable[Part]) -> Iterator[Json]:
    """Write a reply as a stream: a word at a time, and then an estimate of its usage."""
    calls = written = 0
    for part in parts:
        if isinstance(part, Failure):
            yield error_body(part)
            return
        if isinstance(part, ToolCall):
            given = part.arguments
            text = given if isinstance(given, str) else json.dumps(dict(given))
            function = {"name": part.name, "arguments": text}
            call = {"index": calls, "id": new_id("call"), "type": "function", "function": function}
            calls += 1
            yield _chunk({"tool_calls": [call]})
        else:
            key, text = ("content", part) if isinstance(part, str) else ("reasoning", part.text)
            yield from (_chunk({key: word}) for word in _WORD.findall(text))
        written += estimate(text)
    sent = [json.dumps(request.body.get("tools", "")), *map(_text, request.messages)]
    sent += [json.dumps(each["tool_calls"]) for each in request.messages if "tool_calls" in each]
    usage = {"prompt_tokens": sum(map(estimate, sent)), "completion_tokens": written}
    yield _chunk({}, "tool_calls" if calls else "stop") | {"usage": usage}


def error_body(failure: Failure) -> Json:
    return {"error": {"code": failure.status, "message": failure.message}}


def _chunk(delta: Json, finish: str | None = None) -> Json:
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}


def _text(message: Json) -> str:
    if isinstance(content := message.get("content") or "", str):
        return content
    return "\n\n".join(part["text"] for part in content if part["type"] == "text")
