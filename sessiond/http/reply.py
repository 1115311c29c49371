"""Reads a turn's events as one reply, which ends where the client has to act. No I/O."""

import json
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from sessiond.core import jsontext
from sessiond.core.errors import (
    Conflict,
    ProviderUnavailable,
    SessiondError,
    Unavailable,
    thread_not_found,
)
from sessiond.core.jsontext import Json
from sessiond.http.history import Message
from sessiond.protocol import rpc

_BETWEEN = "\n\n"
_SPAN = ("start_index", "end_index")


class Piece(NamedTuple):
    """More of a reply."""

    kind: Literal["text", "reasoning"]
    text: str


@dataclass
class Reply:
    """What a client is given for one request: all that the model said up to its tool calls."""

    id: str
    thread_id: str
    created_at: int
    text: str = ""
    reasoning: str = ""
    calls: list[Json] = field(default_factory=list)
    """In the chat format."""
    citations: list[Json] = field(default_factory=list)
    usage: dict[str, int] | None = None
    warnings: list[str] = field(default_factory=list)
    cut_off: bool = False
    error: SessiondError | None = None

    def as_message(self) -> Message:
        return {"role": "assistant", "content": self.text, "tool_calls": self.calls}

    def extra(self) -> Json:
        """Return the field that OpenAI's formats have no place for."""
        return {"sessiond_warnings": self.warnings} if self.warnings else {}


class ReplyReader:
    """Fills a reply from events, and passes on its pieces if it is streamed."""

    def __init__(
        self, reply: Reply, turn_id: str, answered: Collection[str], streams: bool = False
    ) -> None:
        self.is_done = False
        self.turn_is_over = False
        self.last_seq = 0
        self.last_reply_id: str | None = None
        self.last_input_id: str | None = None
        """That of the newest message from which the model could go on."""
        self._reply = reply
        self._turn_id = turn_id
        self._answered = answered
        self._streams = streams
        self._undecided: dict[str, Json] = {}
        """The model's calls that may yet turn out to be the client's."""
        self._sent: list[str] = []
        """What has streamed of the message that is being written."""
        self._sent_bytes: int | None = 0
        """None once its deltas no longer follow on from that."""

    def take(self, event: Json) -> Iterator[Piece]:
        self.last_seq = event.get("seq") or self.last_seq
        if event["type"] == "thread.deleted":
            self._end(thread_not_found(self._reply.thread_id))
        if event.get("turn_id") != self._turn_id:
            return
        match event["type"]:
            case "text.delta" if self._streams and event["offset"] == self._sent_bytes:
                self._sent_bytes = event["offset"] + len(event["text"].encode())
                yield from self._say(event["text"])
            case "text.reset" if self._sent:
                self._sent_bytes = None
            case "reasoning.delta" if self._streams:
                yield Piece("reasoning", event["text"])
            case "message.added":
                yield from self._added(event["message"])
            case "tool.requested" | "tool.finished":
                self._decided(event)
            case "turn.finished":
                self._finished(event)

    def _say(self, text: str) -> Iterator[Piece]:
        if text:
            lead = _BETWEEN if self._reply.text and not self._sent else ""
            self._sent.append(lead + text)
            if self._streams:
                yield Piece("text", lead + text)

    def _added(self, message: Json) -> Iterator[Piece]:
        reply = self._reply
        if message["role"] == "tool":
            self.last_input_id = message["id"]
        elif message["author"] == "daemon" and message["name"] == "schema" and not self._streams:
            reply.text, reply.citations = "", []  # It did not fit, and is being written again.
        if message["role"] != "assistant":
            return
        whole, lead = message["text"], _BETWEEN if reply.text else ""
        sent = "".join(self._sent).removeprefix(lead)
        if whole.startswith(sent):
            yield from self._say(whole[len(sent) :])
        elif whole.strip() != sent.strip() and not message["tool_calls"]:
            problem = "The model's reply broke off, and was begun again in other words."
            self._end(ProviderUnavailable(problem, "Send the request again."))
        reply.citations += [
            {"url": each["url"], "title": each["title"] or ""}
            | {name: len(reply.text + lead) + (each[name] or 0) for name in _SPAN}
            for each in message["annotations"]
            if each["url"]
        ]
        if message["attachments"]:
            reply.warnings.append(f"The model made an image. It is in message {message['id']}.")
        reply.text += "".join(self._sent)
        reply.reasoning += message["reasoning"] or ""
        self._sent, self._sent_bytes, self.last_reply_id = [], 0, message["id"]
        self._undecided = {call["call_id"]: call for call in message["tool_calls"]}

    def _decided(self, event: Json) -> None:
        call_id, calls = event["call_id"], self._reply.calls
        call = self._undecided.pop(call_id, None)
        is_a_subagents = event["subagent_id"] and call_id not in self._answered
        if event["type"] == "tool.requested" and (call or is_a_subagents):
            arguments = call["arguments"] if call else jsontext.dumps(event["arguments"])
            function = {"name": event["name"], "arguments": arguments}
            calls.append({"id": call_id, "type": "function", "function": function})
        if calls and (is_a_subagents or not self._undecided):
            self._end(None)

    def _finished(self, event: Json) -> None:
        reply, error, status = self._reply, event["error"], event["status"]
        self.turn_is_over, reply.calls, reply.cut_off = True, [], event["cut_off"]
        reply.warnings += event["warnings"]
        if event["output"] is not None and not self._streams and not _is_json(reply.text):
            reply.text = jsontext.dumps(event["output"])
        if status == "failed":
            self._end(rpc.read_error(error["message"], error))
        elif status == "interrupted":
            self._end(Unavailable("The daemon stopped.", "Send it again once it has restarted."))
        elif status == "cancelled":
            self._end(Conflict("The reply was cancelled.", "Send the request again to go on."))
        else:
            self._end(None)

    def _end(self, error: SessiondError | None) -> None:
        self.is_done, self._reply.error = True, error


def _is_json(text: str) -> bool:
    try:
        json.loads(text)
    except ValueError:
        return False
    return True
