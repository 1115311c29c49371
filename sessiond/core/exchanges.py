"""A thread as its HTTP client knows it, so that a history that is sent again can be recognized.

The client sees less than the transcript holds: no built-in tool, no notice, and one reply for each
of its requests. An *exchange* is one such reply, with the digests of the messages since the reply
before it, which is its parent. It holds no text.
"""

from dataclasses import dataclass
from typing import Literal, NamedTuple, NotRequired

from typing_extensions import TypedDict

DIGEST_CHARS = 16

Kind = Literal["chat", "lone", "side"]
"""A request is *lone* until its client goes on from it, and *side* if it is about a chat."""


class Owner(NamedTuple):
    """Whose threads a token reaches."""

    app: str
    identity: str


class Attempt(TypedDict):
    """How the daemon answered a request: enough to give the answer again, or to go on from it."""

    outcome: Literal["open", "answered", "unheard", "failed"]
    """It is `open` until the reply ends, and `unheard` if the client missed a whole one."""
    kind: Kind
    setup: str
    """A digest of the request's model, instructions, tools and options."""
    turn_id: str
    seqs: list[int]
    """The `seq` before its first event, and that of its last."""
    resume_id: str | None
    """The message to go on from, if the request comes again."""
    calls: list[str]
    """The ids of the calls that the client is to answer."""
    answered: list[str]
    """Those that the request itself answered."""
    usage: dict[str, int] | None
    last_call_pk: int
    """That of the last model call in `usage`."""
    resends: NotRequired[bool]
    """Whether the request resent turns that the thread already had."""
    standing_lines: NotRequired[int]
    """How many of the instructions' last lines came as messages, and so outlast the request."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Exchange:
    """One reply in a client's history."""

    id: str
    """It is also the id of the response."""
    thread_id: str
    parent_id: str | None
    created_at: int
    message_id: str | None
    """The stored message that it ends with."""
    chain: str | None
    """A digest of the whole history up to here. None if no history is to match it."""
    ending: str | None
    """The digests of the reply and of the message before it."""
    digests: str
    """Those of its messages, end to end, without system messages."""
    opening: str
    """Those of the history's first two messages."""
    length: int
    """How many digests the history has up to here."""
    is_known: bool
    """Whether it, or an earlier one, was written here. If not, it may be a canned example."""
    is_named: bool
    """Whether its client names the thread. If so, no client that does not is given it."""
    asked: str | None = None
    """A digest of the messages that the request asked to have answered."""
    key: str | None = None
    """A digest of the request's idempotency key."""
    attempt: Attempt | None = None
    """None for a reply that came in a client's history."""
