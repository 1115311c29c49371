"""Decides whether to leave a thread alone, clear it or summarize it. No I/O.

Nobody knows how long a thread will go on. So it is shortened on a warm cache once the rent that was
paid for what would go equals the price of removing it (`costs.py`). That costs at most twice what
foresight would, and is the best rhythm for a thread that grows steadily. A summary loses detail for
good, so it must have been paid for several times over. On a cold cache, removing is free.
"""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from sessiond.compaction.costs import Option

SHORT_TOKENS = 16_000
_SMALLEST_SAVING = 2000
_SUMMARY_MARGIN = 3
_MOST_REGRET = 0.05
"""A thread may end right after it is first shortened. That may add this share to its bill."""

Action = Literal["nothing", "clear", "summarize", "apply_summary"]
SummaryState = Literal["none", "unavailable", "writing", "held", "backlog"]
"""`backlog`: one is held that covers messages which were trimmed."""


class Decision(NamedTuple):
    """What to do, the trigger that its receipt will name, and why, in words for the user."""

    action: Action
    trigger: str
    reason: str


@dataclass(frozen=True)
class Options:
    """The ways to shorten a thread, weighed."""

    clearing: Option
    folding: Option
    """If a summary is held, the saving and the price are that one's."""
    summarizing_price: float
    bill_so_far: float | None
    """None once it has been shortened."""
    caution: int
    cannot_clear: str | None = None


@dataclass(frozen=True)
class Situation:
    """All that the policy knows of a thread. Sizes are in tokens."""

    tokens: int
    prepare_at: float
    compact_at: float
    idle_min_tokens: int
    is_warm: bool
    summary: SummaryState
    left_alone: str | None
    """Why prices play no part while it is busy, if they do not."""
    options: Options | None


def why_left_alone(economize: bool, is_free: bool, tokens: int, bulky_share: float) -> str | None:
    """Say why a busy thread is only shortened when its window is full, if that is so."""
    if not economize:
        return "economize is off"
    if is_free:
        return "the model is free"
    if tokens < SHORT_TOKENS:
        return f"the thread is short, under {SHORT_TOKENS:,} tokens"
    return "the thread is mostly prose" if bulky_share < 0.5 else None


def before_call(now: Situation) -> Decision:
    """Decide what happens before a model call. Only a summary for a full window is waited for."""
    if now.summary == "backlog":
        return Decision("apply_summary", "backlog", "the trimmed messages have their summary")
    if now.summary == "held" and not now.is_warm:
        return Decision("apply_summary", "cold_cache", "a summary is ready, and the cache is cold")
    options = None if now.left_alone else now.options
    is_free_to_act = now.summary in ("none", "unavailable")
    if now.tokens > min(now.prepare_at, now.compact_at):
        cleared = now.tokens - options.clearing.saving if options and is_free_to_act else now.tokens
        if cleared < 0.75 * min(now.prepare_at, now.compact_at):
            return Decision("clear", "window", "the window is filling, and clearing makes room")
        if now.tokens > now.compact_at:
            return Decision("summarize", "window", "the window is nearly full")
        if now.summary == "none":
            return Decision("summarize", "prepare", "the window is filling")
    if now.summary == "writing":
        return nothing("a summary is being written")
    if options is None:
        return nothing(now.left_alone or "")
    decision, folding = _by_price(now, options), options.folding
    if now.summary != "held":
        return decision
    # A clearing would lose the held summary, and the cache with it. So the summary goes first.
    if decision.action == "clear" or (folding.saving and folding.rent >= folding.price):
        return Decision("apply_summary", "economy", "a summary is ready, and using it pays")
    return nothing("a summary is ready, but the warm cache is worth more")


def when_idle(now: Situation) -> Decision:
    """Decide what happens to an idle thread. With nothing, it waits for a cold cache."""
    options, warm = now.options, "the cache is still warm, and is worth more"
    if now.summary in ("held", "backlog"):
        if not now.is_warm or now.summary == "backlog":
            return Decision("apply_summary", "idle", "a summary is ready")
        if options and options.folding.price <= 0:
            return Decision(
                "apply_summary", "idle", "a summary is ready, and using it pays at once"
            )
        return nothing(f"a summary is ready, but {warm}")
    clearing = options.clearing if options and not now.left_alone else Option(0, 0, 0)
    if clearing.saving >= _SMALLEST_SAVING and now.tokens - clearing.saving < now.idle_min_tokens:
        if now.is_warm and clearing.price > 0:
            return nothing(f"clearing will be enough, but {warm}")
        return Decision("clear", "idle", f"clearing {clearing.saving:,} tokens is enough")
    return Decision("summarize", "idle", f"it has over {now.idle_min_tokens:,} tokens")


def _by_price(now: Situation, options: Options) -> Decision:
    clearing, folding = options.clearing, options.folding
    can_clear = clearing.saving >= _SMALLEST_SAVING
    if can_clear and not now.is_warm:
        return Decision("clear", "cold_cache", f"{clearing.saving:,} tokens can go at no price")
    summary_price = options.summarizing_price + folding.price
    summary_paid = folding.rent / max(1, _SUMMARY_MARGIN * options.caution * summary_price)
    if (
        now.summary == "none"
        and folding.saving >= SHORT_TOKENS
        and summary_paid >= 1
        and _is_affordable(summary_price, options)
    ):
        return Decision(
            "summarize", "economy", f"{folding.saving:,} tokens cost more than a summary"
        )
    if not can_clear:
        return nothing(options.cannot_clear or "too little is old enough to clear")
    old = f"{clearing.saving:,} old tokens"
    if clearing.rent < clearing.price:
        share = clearing.rent / clearing.price
        return nothing(f"rereading {old} has cost {share:.0%} of what clearing them would")
    if not _is_affordable(clearing.price, options):
        return nothing(f"clearing {old} would cost too much if the thread ended soon")
    return Decision("clear", "economy", f"rereading {old} has cost more than clearing them")


def _is_affordable(price: float, options: Options) -> bool:
    return options.bill_so_far is None or price <= _MOST_REGRET * options.bill_so_far


def nothing(reason: str) -> Decision:
    return Decision("nothing", "", reason)
