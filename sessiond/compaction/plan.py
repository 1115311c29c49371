"""Decides where a compaction cuts. No I/O.

The cut falls between whole groups, so a call is never parted from its results. The tail after it
is the one nearest in size to what was asked for. Whatever its size, the tail includes a last
group that is still open: a request with no answer, or calls with results to come. Pinned messages
before the cut are kept verbatim, each with its group.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from sessiond.core.generations import Fold
from sessiond.core.messages import Message, awaits_results, groups, total_tokens


@dataclass(frozen=True)
class Plan:
    """Where a compaction cuts: which messages are folded, which are kept, and which follow."""

    end: int
    """The depth at which the tail begins."""
    unread: tuple[Message, ...]
    """The messages that no summary has covered yet."""
    kept: tuple[Message, ...]
    tail: tuple[Message, ...]


def plan(
    visible: Sequence[Message],
    fold: Fold,
    keep_tokens: int,
    pinned: Collection[int] = (),
    in_turn: bool = False,
) -> Plan | None:
    """Choose the cut that leaves a tail of about `keep_tokens`.

    Return None when there is nothing to fold. Inside a turn the last group always stays, since the
    model has not seen it yet.
    """
    everything = groups(visible)
    recent = [group for group in everything if group[0].depth >= fold.end]
    cut = len(everything) - _tail_groups(recent, keep_tokens, in_turn)
    before = [message for group in everything[:cut] for message in group]
    kept = pinned_groups(before, pinned)
    unread = tuple(message for message in before if message.depth >= fold.end)
    if not unread or len(kept) == len(before):
        return None
    return Plan(before[-1].depth + 1, unread, kept, tuple(visible[len(before) :]))


def pinned_groups(messages: Sequence[Message], pinned: Collection[int]) -> tuple[Message, ...]:
    """Return the messages of every group that contains a pinned depth."""
    if not pinned:
        return ()
    with_pins = (g for g in groups(messages) if any(message.depth in pinned for message in g))
    return tuple(message for group in with_pins for message in group)


def _tail_groups(recent: list[list[Message]], keep_tokens: int, in_turn: bool) -> int:
    """Count how many of the newest groups stay after the cut."""
    count = size = 0
    for group in reversed(recent):
        more = total_tokens(group)
        is_open = group[0].role == "user" or awaits_results(group)
        must_stay = count == 0 and (is_open or in_turn)
        if not must_stay and size + more / 2 > keep_tokens:
            break
        count, size = count + 1, size + more
    return count
