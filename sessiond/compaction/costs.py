"""What keeping a thread's messages has cost, and what shortening it would. No I/O.

Amounts are in units of one uncached input token of the thread's model. Tokens that could have been
left out are paid for again at every call, as cache reads: that is their *rent*. Leaving them out
has a price that is paid once, since the provider must cache anew all that follows the first change.
"""

from bisect import bisect_right
from collections.abc import Sequence
from typing import NamedTuple

from sessiond.compaction.clearing import Candidate
from sessiond.compaction.render import MAX_MARKER_ARGUMENTS
from sessiond.core.generations import Generation
from sessiond.core.messages import Message

_TASK_TOKENS = 400
_MARKER_TOKENS = 15 + MAX_MARKER_ARGUMENTS // 4
_FENCE_TOKENS = 12


class Rates(NamedTuple):
    """Prices per token, as multiples of the thread's input price. The defaults are common ones."""

    read: float = 0.1
    write: float = 1.25
    """Of what is not in the cache yet."""
    output: float = 5.0
    summarizer_input: float = 1.0
    summarizer_output: float = 5.0


class Option(NamedTuple):
    """One way to shorten a thread."""

    saving: int
    """The tokens that it takes out of each request."""
    rent: float
    price: float
    """What it adds to the next call, or takes off it, if the cache is warm."""


def model_calls(messages: Sequence[Message], head: Generation) -> list[int]:
    """List the depths of the replies that were paid for. An undo starts the count again."""
    start = head.first_depth if head.reason == "uncompact" else 0
    return [m.depth for m in messages if m.model and m.turn_id and m.depth >= start]


def bill_so_far(
    messages: Sequence[Message], calls: Sequence[int], prefix: int, rates: Rates
) -> float:
    """Estimate what those calls have cost, had the cache never missed."""
    reads = sum(each.tokens * _calls_after(calls, each.depth) for each in messages)
    whole = prefix + sum(each.tokens for each in messages)
    output = rates.output * sum(each.tokens for each in messages if each.model and each.turn_id)
    return rates.read * (reads + prefix * len(calls)) + (rates.write - rates.read) * whole + output


def of_clearing(
    chosen: Sequence[Candidate], lost: int, calls: Sequence[int], rates: Rates
) -> Option:
    """Weigh a clearing that makes the provider's cache lose its last `lost` tokens."""
    saving = sum(each.saving for each in chosen)
    rent = sum(each.saving * _calls_after(calls, each.ripe_at) for each in chosen)
    return Option(saving, rates.read * rent, _price(lost, saving, rates))


def of_folding(
    messages: Sequence[Message],
    clearable: Sequence[Candidate],
    calls: Sequence[int],
    digest_before: int,
    unsent: int,
    rates: Rates,
    size_after: int,
) -> Option:
    """Weigh using a summary that leaves `size_after` tokens of digest and messages.

    What clearing could remove pays no rent here, since that is the gentler way. The newest `unsent`
    tokens are not in the cache yet.
    """
    cleared = {each.message.depth: each.saving for each in clearable}
    paid, size, rent = set(calls), digest_before, 0
    for message in messages:
        if message.depth in paid:
            rent += max(0, size - size_after)
        size += message.tokens - cleared.get(message.depth, 0)
    whole = size + sum(cleared.values())
    saving = max(0, whole - size_after)
    return Option(saving, rates.read * rent, _price(whole - unsent, saving, rates))


def marker_tokens(messages: Sequence[Message], is_full: bool = False) -> int:
    """Estimate the tokens of messages as the summarizer reads them in a request of its own."""
    if is_full:
        return _TASK_TOKENS + sum(each.tokens + _FENCE_TOKENS for each in messages)
    return _TASK_TOKENS + sum(
        _FENCE_TOKENS + (len(m.text) // 4 + _MARKER_TOKENS * len(m.calls) if m.calls else m.tokens)
        for m in messages
        if m.role != "tool"
    )


def of_extending(cached: int, uncached: int, rates: Rates) -> float:
    """Estimate the input of a summary that is asked for at the end of the thread's own request."""
    return rates.read * cached + rates.write * (uncached + _TASK_TOKENS)


def _calls_after(calls: Sequence[int], depth: int) -> int:
    return len(calls) - bisect_right(calls, depth)


def _price(lost: int, saving: int, rates: Rates) -> float:
    return rates.write * (lost - saving) - rates.read * lost
