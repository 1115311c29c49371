"""Builds the fold that a plan leads to. With no new summary, this is the whole of a trim."""

from collections.abc import Callable

from sessiond.compaction import ledger, wording
from sessiond.compaction.plan import Plan
from sessiond.core.generations import Fold


def next_fold(
    base: Fold,
    plan: Plan,
    summary: str | None,
    ledger_tokens: int,
    has_history: bool,
    count: Callable[[str], int],
) -> Fold:
    now = plan.tail[-1].depth if plan.tail else plan.end
    entries = ledger.updated(base.ledger, plan.unread, now)
    identifiers = ledger.shown(entries, (*plan.kept, *plan.tail), now, ledger_tokens, count)
    text = base.summary if summary is None else summary
    return Fold(
        end=plan.end,
        kept=tuple(message.depth for message in plan.kept),
        summary=text,
        ledger=entries,
        digest=wording.digest(text, identifiers, summary is None, has_history),
    )
