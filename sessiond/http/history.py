"""A client's history as digests that stay the same however its messages are spelt. No I/O."""

import json
from collections.abc import Sequence
from hashlib import sha256
from typing import Any, NamedTuple

from pydantic_core import from_json

from sessiond.core import attachments, jsontext
from sessiond.core.exchanges import DIGEST_CHARS, Exchange

Message = dict[str, Any]
"""In the chat format, with the role `system`, `user`, `assistant` or `tool`."""

_SORTED = json.JSONEncoder(sort_keys=True, check_circular=False)


def text_of(message: Message) -> str:
    content = message.get("content") or ""
    return content if isinstance(content, str) else attachments.text_of(content)


def digest(message: Message) -> str:
    """Digest what a message says. Spacing at its ends and in its calls' JSON does not count.

    Nor do the words beside a call, which some clients drop, or reasoning that they put in its text.
    """
    role, content = message["role"], message["content"]
    if calls := message.get("tool_calls"):
        said = "".join(map(_call, calls))
    elif isinstance(content, str):
        said = content.strip()
    else:
        said = "\0".join([attachments.text_of(content).strip(), *attachments.payloads(content)])
    if role == "assistant" and said.startswith("<think>") and "</think>" in said:
        said = said.partition("</think>")[2].lstrip()
    said = f"{role}\0{said}\0{message.get('tool_call_id', '')}"
    return sha256(said.encode()).hexdigest()[:DIGEST_CHARS]


def _call(call: dict[str, Any]) -> str:
    text = call["function"]["arguments"]
    # Only the slower parser cleans an escape that is no character, as a resent history's will be.
    parse = jsontext.loads if "\\u" in text else from_json
    try:
        arguments = text if jsontext.is_crowded(text) else _SORTED.encode(parse(text or "{}"))
    except ValueError:
        arguments = text
    return f"\0{call['id']}\0{call['function']['name']}\0{arguments}"


def extend_chain(chain: str, digests: Sequence[str]) -> str:
    """Extend the digest of a history by those of a reply and of the messages that led to it."""
    return sha256((chain + "".join(digests)).encode()).hexdigest()[: 2 * DIGEST_CHARS]


class Trail(NamedTuple):
    """The fields of an exchange that follow from its history."""

    chain: str | None
    ending: str | None
    digests: str
    opening: str
    length: int


class History:
    """The messages of a request, after the system messages that it opens with."""

    def __init__(self, messages: Sequence[Message]) -> None:
        self.messages = messages
        self.digests = list(map(digest, messages))
        self.replies = [i for i, message in enumerate(messages) if message["role"] == "assistant"]
        """The indexes of the assistant's messages."""
        self.unanswered = self.replies[-1] + 1 if self.replies else 0
        """The index of the first message that follows them all."""
        self.chains, chain, start = [], "", 0
        """For each reply, the digest of the history up to it."""
        for index in self.replies:
            self.chains.append(chain := extend_chain(chain, self.digests[start : index + 1]))
            start = index + 1

    @property
    def has_whole_turn(self) -> bool:
        """Whether it has a user's message that was answered, and not just a reply's calls."""
        return any(each["role"] == "user" for each in self.messages[: self.unanswered])

    def spoken(self, indexes: range) -> list[int]:
        """Leave out system messages, which apps often send once and never again."""
        return [index for index in indexes if self.messages[index]["role"] != "system"]

    def trail(self, parent: Exchange | None, indexes: range, reply: str) -> Trail:
        """Describe the history of `parent`, then these messages, then a reply with this digest."""
        spoken = [*(self.digests[index] for index in self.spoken(indexes)), reply]
        every = [*self.digests[indexes.start : indexes.stop], reply]
        return Trail(
            chain=extend_chain((parent.chain or parent.id) if parent else "", every),
            ending="".join(spoken[:-3:-1]),
            digests="".join(spoken),
            opening="".join([parent.opening if parent else "", *spoken[:2]])[: 2 * DIGEST_CHARS],
            length=(parent.length if parent else 0) + len(spoken),
        )
