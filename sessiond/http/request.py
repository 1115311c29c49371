"""What a request asks for, whichever of OpenAI's formats it came in. No I/O."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from typing import TypeVar

from pydantic import ValidationError

from sessiond.core import jsontext
from sessiond.core.jsontext import Json
from sessiond.http import errors, instructions
from sessiond.http.history import History, Message, extend_chain, text_of
from sessiond.protocol.options import Options, is_forced

T = TypeVar("T")

_SESSION_HEADERS = ("x-sessiond-thread", "thread-id", "x-session-id", "session-id", "session_id")
"""The first that is there counts. Codex's sub-agents share a session, and each has a thread."""
IN_HISTORY = "in_history"
"""A key that marks a system message as no part of the instructions, though it may follow them."""
_MAX_NAME = 256
_KINDS = {str: "a string", list: "a list", dict: "an object", bool: "true or false"}
_HINTS = {
    *("user", "metadata", "store", "service_tier", "safety_identifier", "stream_options"),
    *("prompt_cache_key", "prompt_cache_retention", "prompt_cache_options", "client_metadata"),
}
"""Fields that change nothing in an answer. They are accepted, and have no effect."""


@dataclass(frozen=True, kw_only=True)
class ChatRequest:
    """A history for a model to answer, and all that the client has said of where it belongs."""

    model: str
    instructions: str
    history: History
    tools: list[Json]
    options: Json
    stream: bool
    standing_lines: int = 0
    """How many of the instructions' last lines came as messages, and not in a field."""
    previous_id: str | None = None
    conversation: str | None = None
    session: str | None = None
    key: str | None = None
    """A digest of its `Idempotency-Key`."""
    is_retry: bool = False
    """Whether the client says that it has sent this before."""
    is_side: bool = False
    """Whether the client says that this is a call about its chat, and no turn of it."""
    warnings: Sequence[str] = ()
    """What it wished for, and goes without."""

    @property
    def name(self) -> str | None:
        """The id or the name of its thread, if it gives one."""
        return self.conversation or self.session

    @cached_property
    def setup(self) -> str:
        """A digest of its model, instructions, tools and options, but not of the present time."""
        timeless = instructions.without_times(self.instructions)
        return jsontext.fingerprint([self.model, timeless, self.tools, self.options])

    @property
    def asked(self) -> str:
        """A digest of the messages that follow the history's last reply."""
        return extend_chain("", self.history.digests[self.history.unanswered :])

    def is_twin_of(self, other: "ChatRequest") -> bool:
        """Whether the two ask for the same thing in the same place."""

        def same(each: ChatRequest) -> object:
            return each.history.digests, each.setup, each.previous_id, each.name

        return same(self) == same(other)

    @property
    def ends_with_result(self) -> bool:
        return bool(self.history.messages[-1]["role"] == "tool")


class Fields:
    """An object of a request. Each field is taken once, so that what is left can be refused."""

    def __init__(self, given: object, where: str = "") -> None:
        if not isinstance(given, dict):
            raise errors.invalid(where, "must be an object")
        self._left = given.copy()
        self._where = f"{where}." if where else ""

    def take(self, name: str, kind: type[T]) -> T | None:
        value = self._left.pop(name, None)
        if value is None or isinstance(value, kind):
            return value
        raise errors.invalid(self._where + name, f"must be {_KINDS[kind]}")

    def need(self, name: str, kind: type[T]) -> T:
        if (value := self.take(name, kind)) is None:
            raise errors.invalid(self._where + name, "is missing")
        return value

    def only(self, name: str, *honoured: object) -> None:
        """Take a field of which sessiond can honour only these values."""
        if (value := self._left.pop(name, None)) is not None and value not in honoured:
            hint = f"Leave it out, or send {jsontext.dumps(honoured[0])}."
            raise errors.unsupported(self._where + name, jsontext.dumps(value), hint)

    def wish(self, name: str, honoured: str) -> list[str]:
        """Take a field that is only a wish about style. Return a warning, unless it is met."""
        if self.take(name, str) in (None, honoured):
            return []
        return [f"`{self._where}{name}` has no effect here."]

    def refuse_rest(self, ignored: Collection[str] = _HINTS) -> None:
        for name, value in self._left.items():
            if value is not None and name not in ignored:
                raise errors.unsupported(self._where + name[:80])


def build_request(
    fields: Fields,
    headers: Mapping[str, str],
    messages: Iterable[Message],
    tools: list[Json],
    options: dict[str, tuple[str, object]],
    warnings: Sequence[str],
    is_side: bool = False,
    passing: str = "",
    **ids: str | None,
) -> ChatRequest:
    """Finish reading a request. `options` has each value with the name of its field.

    `passing` is the instructions that are for this request alone.
    """
    model, stream = fields.need("model", str), bool(fields.take("stream", bool))
    for name in ("temperature", "top_p", "parallel_tool_calls"):
        options[name] = name, fields.take(name, object)
    for name in ("frequency_penalty", "presence_penalty", "top_logprobs"):
        fields.only(name, 0)
    fields.refuse_rest()
    ids["session"] = next((headers[name] for name in _SESSION_HEADERS if headers.get(name)), None)
    for name, value in ids.items():
        if value and len(value) > _MAX_NAME:
            raise errors.invalid(name, f"is longer than {_MAX_NAME} characters")
    key = headers.get("idempotency-key")
    said, history = _split_instructions(
        _join_replies([{"role": "system", "content": passing}, *messages])
    )
    standing = said.removeprefix(passing).lstrip("\n")
    return ChatRequest(
        model=model,
        instructions=said,
        history=History(history),
        tools=tools,
        options=_check_options(options, bool(tools)),
        stream=stream,
        standing_lines=standing.count("\n") + 1 if standing else 0,
        key=key and jsontext.fingerprint(key),
        is_retry=headers.get("x-stainless-retry-count", "0") != "0",
        is_side=is_side,
        warnings=warnings,
        **ids,
    )


def function_tool(function: Fields) -> Json:
    described: Json = {
        "name": function.need("name", str),
        "description": function.take("description", str),
        "parameters": function.take("parameters", dict),
        "strict": function.take("strict", bool),
    }
    return {
        "type": "function",
        "function": {k: v for k, v in described.items() if v not in (None, False)},
    }


def output_schema(kind: object, described: Fields, where: str) -> Json | None:
    """Read a response format as the schema that an answer must fit."""
    if kind == "json_schema":
        return described.need("schema", dict)
    if kind not in (None, "text", "json_object"):
        raise errors.unsupported(where, f"the type {kind!r}", "Use `json_schema`.")
    return {"type": "object"} if kind == "json_object" else None


def _join_replies(messages: Iterable[Message]) -> list[Message]:
    """Join the assistant's messages that follow one another: they are one reply."""
    merged: list[Message] = []
    runs: dict[int, list[Message]] = {}
    for message in messages:
        if merged and message["role"] == merged[-1]["role"] == "assistant":
            runs.setdefault(len(merged) - 1, [merged[-1]]).append(message)
        else:
            merged.append(message)
    for index, run in runs.items():
        merged[index] = {
            "role": "assistant",
            "content": "\n\n".join(filter(None, map(text_of, run))),
            "tool_calls": [call for each in run for call in each.get("tool_calls", ())],
        }
    return merged


def _split_instructions(messages: list[Message]) -> tuple[str, list[Message]]:
    """Part the instructions from the history. With no history, they are the question."""
    leading = list(
        takewhile(lambda each: each["role"] == "system" and IN_HISTORY not in each, messages)
    )
    said, history = "\n\n".join(filter(None, map(text_of, leading))), messages[len(leading) :]
    if not (history or said):
        raise errors.invalid("messages", "holds nothing to answer")
    if history and history[-1]["role"] == "assistant":
        hint = "End with a user's message or a tool's result."
        raise errors.unsupported("messages", "an assistant's message at the end", hint)
    return (said, history) if history else ("", [{"role": "user", "content": said}])


def _check_options(options: dict[str, tuple[str, object]], has_tools: bool) -> Json:
    given = {name: value for name, (_, value) in options.items() if value is not None}
    choice = given.get("tool_choice")
    if isinstance(choice, dict) and choice.get("type") != "function":
        raise errors.unsupported("tool_choice", f"the type {choice.get('type')!r}")
    if is_forced(choice) and not has_tools:
        raise errors.invalid("tool_choice", "asks for a tool, but the request has none")
    try:
        Options.model_validate(given)
    except ValidationError as error:
        problem = error.errors()[0]
        field, _ = options[str(problem["loc"][0])]
        raise errors.invalid(field, f"is wrong: {problem['msg'].lower()}") from None
    return given
