"""What the model sees for a stretch of a thread, and the one step that changes it.

A generation is a frozen prefix, a fold (what stands in for the messages before some depth) and a
reference to the rest of its branch. While it is the head, it only ever gains messages. Anything
else seals it and opens a successor.
"""

from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, repeat, takewhile
from typing import Any, Literal

from sessiond.core.attachments import is_image
from sessiond.core.branches import Branch
from sessiond.core.messages import Message, total_tokens
from sessiond.core.toolsets import Toolset
from sessiond.core.usage import Usage

Reason = Literal[
    "start",
    "compact",
    "uncompact",
    "rewind",
    "fork",
    "prompt",
    "tools",
    "model",
    "forget",
    "memory",
    "repair",
    "redact",
    "release",
]
BlockState = Literal["pending", "rendered", "kept", "empty", "error"]
Ledger = Mapping[str, Sequence[float]]
"""Identifiers from folded messages, each with its weight and the depth of its last use."""

_TOKENS_PER_ATTACHMENT = 1000
LAYOUT = 3
"""How a new prefix has its messages written out. A generation keeps the layout that it was opened
with, so that an upgrade changes no request that a provider has cached or signed.

1. The time and the recall note follow the user's text. A fence escapes every closing tag.
2. They come before it. A fence escapes only the tags that could close or forge one, and a line
   follows the results of a text dialect's calls. Images are fitted to the model's limits, and an
   attachment that is left out is named.
3. The attachments of a tool result or a reply that was appended or imported are sent. Those that a
   turn made always are, since no turn made any before.
"""


@dataclass(frozen=True, slots=True)
class Prefix:
    """The frozen start of a generation's requests: the model, the tools and the instructions."""

    model: str
    tools: Toolset
    instructions: Mapping[str, str]
    """By section, in the order sent. prompt/prefix.py groups them into tiers."""
    dialect: str = "native"
    profile: str = ""
    """A digest of the provider's settings that shape a request."""
    layout: int = 1
    """How its messages are written out. See `LAYOUT`."""


@dataclass(frozen=True, slots=True)
class MemoryBlock:
    """The memories that a generation's system prompt shows, as rendered text."""

    state: BlockState = "pending"
    text: str = ""
    memory_ids: tuple[str, ...] = ()
    """In the order of their lines."""
    as_of: int = 0
    """The number of the last retraction that it takes account of."""
    epoch: int = 0
    """The thread's `memory_epoch` when it was rendered."""
    unfitted_pins: tuple[str, ...] = ()
    """The pinned memories that it had no room for."""


@dataclass(frozen=True, slots=True)
class Quote:
    """A folded message of the user's that is still sent, whole or by its two ends."""

    depth: int
    said_at: int
    date: str
    text: str
    rank: int
    """When room is short, the lowest stay."""
    is_corrected: bool = False
    """A memory that was learned from it has since been superseded or edited."""


@dataclass(frozen=True, slots=True)
class Stub:
    """What is sent in place of the bulky parts of one message, once they are cleared."""

    depth: int
    saved_tokens: int
    text: str = ""
    """In place of a tool's result, or of each of another message's images."""
    arguments: tuple[str, ...] = ()
    """For each of its calls. An empty one keeps its own."""

    def applied(self, message: Message) -> Message:
        tokens = message.tokens - self.saved_tokens
        if message.role == "tool":
            return replace(message, tokens=tokens, text=self.text, parts=(), shown_chars=None)
        shorter = chain(self.arguments, repeat(""))
        calls = (replace(call, arguments=next(shorter) or call.arguments) for call in message.calls)
        text = {"type": "text", "text": self.text}
        parts = (text if self.text and is_image(part) else part for part in message.parts)
        return replace(message, tokens=tokens, calls=tuple(calls), parts=tuple(parts))


@dataclass(frozen=True, slots=True)
class Fold:
    """What compaction has put in place of a thread's earlier messages, or of parts of them."""

    end: int = 0
    """Messages before this depth are folded."""
    kept: tuple[int, ...] = ()
    """Folded messages that are sent all the same: pins, and the request being answered."""
    summary: str = ""
    ledger: Ledger = field(default_factory=dict)
    quotes: tuple[Quote, ...] = ()
    digest: str = ""
    """The text that is sent in place of the folded messages."""
    owed_from: int | None = None
    """Where the backlog begins: messages that were trimmed, and are still to be summarized."""
    undo_to: int | None = None
    """The generation whose fold this one grew from."""
    stubs: tuple[Stub, ...] = ()
    """Of the messages that are sent, those that are cleared, in order."""
    cleared_at: int = 0
    """The depth of the newest message when the last of them was made."""
    folded_tokens: int = 0
    """What the folded messages took, before any of them was cleared."""

    def stub_at(self, depth: int) -> Stub | None:
        index = bisect_left(self.stubs, depth, key=lambda stub: stub.depth)
        found = self.stubs[index : index + 1]
        return found[0] if found and found[0].depth == depth else None


@dataclass(frozen=True, slots=True)
class Draft:
    """A fold that is ready to be applied, and how it was made."""

    fold: Fold
    method: Literal["summary", "trim", "clear"]
    examined: int
    """The length of the branch when it was planned."""
    model: str | None = None
    fallback_reason: str | None = None
    usage: Usage = field(default_factory=Usage)
    duration_ms: int = 0
    left_out: Sequence[str] = ()
    """The ids of the messages that the summarizer declined."""


@dataclass(frozen=True, slots=True)
class Generation:
    """What the model sees for one stretch of a thread: a prefix, a fold and a branch."""

    number: int
    reason: Reason
    created_at: int
    prefix: Prefix
    branch: Branch
    block: MemoryBlock = MemoryBlock()
    fold: Fold = Fold()
    set_aside: tuple[int, ...] = ()
    """Messages that a provider refuses, and that are no longer sent."""
    released: tuple[int, ...] = ()
    """Withheld results that the user has let the model see."""
    first_depth: int = 0
    """The length of its branch when it was opened."""
    notice: tuple[int, str] | None = None
    """Says that the instructions changed. It rides behind the request at that depth."""
    segments: Mapping[str, int] = field(default_factory=dict)
    """The tokens of everything but the messages, by segment."""
    receipt: Mapping[str, Any] | None = None
    """How the compaction that opened it went."""
    final_length: int | None = None
    """The length of its branch when it was sealed."""
    final_tokens: int | None = None

    def successor(self, reason: Reason, now: int, **changes: Any) -> "Generation":
        """Return the next generation: a copy with `changes`, less the receipt and the notice."""
        changes = {"receipt": None, "notice": None} | changes
        return replace(self, number=self.number + 1, reason=reason, created_at=now, **changes)

    def shows(self, depth: int) -> bool:
        folded = depth < self.fold.end and depth not in self.fold.kept
        return not folded and depth not in self.set_aside

    def withholds(self, message: Message) -> bool:
        return message.withheld and message.depth not in self.released

    def as_seen(self, message: Message) -> Message:
        """Return a message as the model may see it, with a notice in place of a withheld result.

        Whatever goes from a stored message to a model passes through here.
        """
        if self.withholds(message):
            return message.as_notice()
        if message.withheld:  # Only its notice was counted.
            files = sum(part["type"] != "text" for part in message.parts)
            guess = len(message.shown_text.encode()) // 3 + files * _TOKENS_PER_ATTACHMENT
            return replace(message, tokens=message.tokens + guess)
        return message

    def as_sent(self, message: Message) -> Message:
        """Return a message as the thread's own requests hold it: as seen, and cleared if it is."""
        stub = self.fold.stub_at(message.depth) if self.fold.stubs else None
        return stub.applied(self.as_seen(message)) if stub else self.as_seen(message)

    @property
    def cleared_tokens(self) -> int:
        """How many tokens its stubs take out of a request."""
        return sum(stub.saved_tokens for stub in self.fold.stubs if self.shows(stub.depth))

    def unsent_tokens(self, sent: Iterable[Message]) -> int:
        """Count how much longer a request would be, had the thread never been compacted."""
        if not self.fold.folded_tokens:
            return self.cleared_tokens
        kept = total_tokens(takewhile(lambda message: message.depth < self.fold.end, sent))
        cleared = sum(s.saved_tokens for s in self.fold.stubs if s.depth >= self.fold.end)
        return cleared + self.fold.folded_tokens - kept - self.segments.get("summary", 0)

    def readable(self, messages: Iterable[Message]) -> list[Message]:
        """Return what any model may be sent of stored messages, folded or not.

        Those that were set aside are left out.
        """
        return [self.as_seen(each) for each in messages if each.depth not in self.set_aside]

    def visible(self, length: int) -> list[range]:
        """The depths that the model sees when the branch is `length` long, in order."""
        runs: list[range] = []
        for run in (*(range(d, d + 1) for d in self.fold.kept), range(self.fold.end, length)):
            runs += _without(run, self.set_aside)
        return runs


def before(runs: Iterable[range], depth: int) -> list[range]:
    """Return the parts of the runs that come before a depth."""
    return [range(run.start, min(run.stop, depth)) for run in runs if run and run.start < depth]


def since(runs: Iterable[range], depth: int) -> list[range]:
    """Return the parts of the runs from a depth on."""
    return [range(max(run.start, depth), run.stop) for run in runs if run and run.stop > depth]


def _without(run: range, holes: Iterable[int]) -> list[range]:
    pieces, start = [], run.start
    for hole in sorted(hole for hole in holes if hole in run):
        pieces.append(range(start, hole))
        start = hole + 1
    return [piece for piece in (*pieces, range(start, run.stop)) if piece]
