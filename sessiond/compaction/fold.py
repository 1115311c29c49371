"""Builds the fold that a plan leads to. With no new summary, this is the whole of a trim."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from sessiond.compaction import ledger, user_words, wording
from sessiond.compaction.plan import Plan
from sessiond.config.settings import ContextSettings
from sessiond.core.generations import Fold
from sessiond.core.messages import total_tokens


class Room(NamedTuple):
    """The most tokens that each part of a digest may take."""

    summary: int
    ledger: int
    user_words: int

    @classmethod
    def within(cls, window: int, context: ContextSettings) -> "Room":
        return cls(
            min(context.summarizer_max_output_tokens, window // 4),
            min(context.ledger_max_tokens, window // 16),
            min(context.user_words_max_tokens, window // 8),
        )


def next_fold(
    base: Fold,
    plan: Plan,
    summary: str | None,
    room: Room,
    has_tools: bool,
    has_history: bool,
    utc_offset: int,
    count: Callable[[str], int],
) -> Fold:
    """Build the fold that follows `base` under `plan`. A trim passes no `summary`."""
    now = plan.tail[-1].depth if plan.tail else plan.end
    entries = ledger.updated(base.ledger, plan.unread, now)
    identifiers = ledger.shown(entries, (*plan.kept, *plan.tail), now, room.ledger, count)
    quotes = user_words.choose(base.quotes, plan.unread, room.user_words, utc_offset, count)
    text = base.summary if summary is None else summary
    return Fold(
        end=plan.end,
        kept=tuple(message.depth for message in plan.kept),
        summary=text,
        ledger=entries,
        quotes=quotes,
        stubs=tuple(stub for stub in base.stubs if stub.depth >= plan.end),
        cleared_at=base.cleared_at,
        folded_tokens=base.folded_tokens + total_tokens(plan.unread),
        digest=wording.digest(
            until=plan.unread[-1].date(utc_offset),
            summary=text,
            identifiers=identifiers,
            user_words=user_words.render(quotes),
            has_gap=summary is None,
            has_tools=has_tools,
            has_history=has_history,
        ),
    )


def with_summary(fold: Fold, summary: str, owed_from: int | None) -> Fold:
    """Give a fold a summary that covers its backlog, or the part of it before `owed_from`."""
    digest = wording.with_summary(fold.digest, summary, owed_from is not None)
    return replace(fold, summary=summary, owed_from=owed_from, digest=digest)
