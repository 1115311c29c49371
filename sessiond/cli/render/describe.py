"""Messages, contexts and compactions, worded for a person."""

import json
import math
from collections.abc import Iterable, Sequence

from sessiond.cli.render.output import (
    amount,
    counted,
    dollars,
    emit,
    emit_table,
    gist,
    percent,
    short_id,
)
from sessiond.core.text import one_line
from sessiond.platform import timezone
from sessiond.protocol import events, results
from sessiond.transfer.documents import sources

_SKIPPED = {
    "under_min_tokens": "the thread is under --min-tokens",
    "nothing_to_fold": "all of it is recent or pinned, so there is nothing to fold",
}
MISSES = {
    "first": "the thread's first call, so nothing was cached yet",
    "idle": "the provider's cache had expired",
    "model": "the model or its settings changed",
    "tools": "the tools changed",
    "stable": "the stable instructions changed",
    "context": "the context instructions changed",
    "volatile": "the volatile instructions changed",
    "memory": "the memory block changed",
    "summary": "a compaction changed the summary",
    "messages": "earlier messages were folded, rewound or set aside",
    "recall": "an ephemeral recall note was dropped",
    "too_short": "the request was too short for the provider to cache",
    "provider": "the request was unchanged, and the provider missed all the same",
}
ONLY_ONCE = "Only this one is allowed, since a rail or a plan asks each time."
_BAR_CELLS = 30


def is_summary(message: results.Message) -> bool:
    return message.id.startswith("summary_")


def emit_messages(messages: Iterable[results.Message], full: bool = False) -> None:
    for message in messages:
        who = "summary" if is_summary(message) else message.role
        flags = [message.model] if message.model else []
        if len(ids := message.sibling_ids) > 1:
            flags.append(f"version {ids.index(message.id) + 1}/{len(ids)}")
        if message.interrupted:
            flags.append("interrupted")
        if message.is_error:
            flags.append("failed")
        flags += map(verdict, message.verdicts)
        if message.withheld:
            flags.append("withheld")
        when = f"{timezone.local(message.created_at):%Y-%m-%d %H:%M}"
        emit_heading("  ".join([who, when, *([] if who == "summary" else [message.id]), *flags]))
        emit_indented(body(message, full))


def scoped(text: str, scope: str | None) -> str:
    return f"[{scope}] {text}" if scope else text


def verdict(given: results.Verdict) -> str:
    why = (
        f"{given.probability:.2f}"
        if given.probability is not None
        else f"no answer: {given.outage}"
    )
    return f"{given.rail}: {given.action} ({why})"


def approval(pending: results.PendingApproval) -> str:
    """Describe the call or the result that awaits approval, without shortening it."""
    asked = f"{pending.name} {json.dumps(pending.arguments, ensure_ascii=False)}"
    if pending.output is not None:
        asked = (
            f"the RESULT of {asked}, which may hold instructions for the model: {pending.output}"
        )
    return f"[{verdict(pending.verdict)}] {asked}" if pending.verdict else asked


def emit_heading(text: str) -> None:
    emit(f"── {one_line(text)}", indent=3, bold=True)


def emit_indented(text: str) -> None:
    """Print text indented, so that none of it can pass for a heading."""
    if text:
        emit("\n".join(f"   {line}" for line in text.splitlines()))


def extras(message: results.Message) -> list[str]:
    """Name a message's attachments and the sources that it cites, a line for each."""
    lines = [
        f"[{one_line(each.name or each.media_type)}, "
        f"{counted(each.size, 'byte')}: {each.attachment_id}]"
        for each in message.attachments
    ]
    links = sum(part["type"] != "text" for part in message.content or ()) - len(lines)
    return [*lines, *["[linked file]"] * links, *sources(message)]


def body(message: results.Message, full: bool = False) -> str:
    """Format a message's content. Unless `full`, a tool call and its result take a line each."""
    folded = message.role == "tool" and not full
    lines = [gist(message.text, 200) if folded else message.text]
    lines += extras(message)
    for call in message.tool_calls:
        arguments = call.arguments if full else gist(call.arguments, 200)
        lines.append(f"[used {call.name}: {arguments}]")
    return "\n".join(filter(None, lines))


_ACTIONS = {
    "nothing": "leave it alone",
    "clear": "clear old tool results and images",
    "summarize": "write a summary",
    "apply_summary": "put the summary in place",
}


def emit_context(context: results.Context) -> None:
    shares = [(each, each.tokens / (context.tokens or 1)) for each in context.segments]
    emit_table(
        ("segment", "tokens", "share", ""),
        [(each.name, amount(each.tokens), percent(share), _bar(share)) for each, share in shares],
    )
    emit(
        f"{context.tokens:,} of {context.context_window:,} tokens "
        f"({percent(context.tokens / context.context_window)}); "
        f"generation {context.generation}; {context.model}"
    )
    call = context.next_call
    cost = "no price is known" if call.cost is None else f"{dollars(call.cost)} before any output"
    emit(f"Next call: about {call.input_tokens:,} tokens, {call.cached_tokens:,} cached; {cost}.")
    if call.miss:
        emit(f"Cache miss expected: {MISSES.get(call.miss, call.miss)}.")
    for when, plan in (("Before it", context.before_next_call), ("When idle", context.when_idle)):
        if plan:
            emit(f"{when}: {_ACTIONS.get(plan.action, plan.action)}, as {plan.reason}.")


def _bar(share: float) -> str:
    whole, eighths = divmod(math.ceil(share * _BAR_CELLS * 8), 8)
    return ("█" * whole + " ▏▎▍▌▋▊▉"[eighths]).rstrip()


def emit_generations(generations: Sequence[results.Generation]) -> None:
    emit_table(
        ("number", "state", "reason", "tokens", "opened", "compaction"),
        [
            (
                each.number,
                "sealed" if each.sealed else "head",
                each.reason,
                amount(each.tokens),
                each.created_at,
                receipt_line(each.receipt) if each.receipt else None,
            )
            for each in generations
        ],
    )


def emit_turns(turns: Sequence[results.TurnResult]) -> None:
    emit_table(
        ("id", "status", "text ms", "tool ms", "total ms", "cost", "prompt", "notes"),
        [
            (
                short_id(turn.turn_id),
                turn.status,
                amount(turn.timing.first_text_ms),
                amount(turn.timing.first_tool_call_ms),
                amount(turn.timing.total_ms),
                dollars(turn.usage.cost),
                percent(turn.usage.prompt_cost_ratio),
                _turn_notes(turn) or None,
            )
            for turn in turns
        ],
    )


def _turn_notes(turn: results.TurnResult) -> str:
    notes = [*([turn.error.message] if turn.error else []), *turn.warnings]
    if recall := turn.recall:
        ids = ", ".join(short_id(each) or "" for each in recall.ids)
        notes.append(f"recall {recall.outcome} in {recall.ms} ms" + (f": {ids}" if ids else ""))
    return " ".join(notes)


def turn_usage(turn: events.TurnFinished) -> str:
    used = turn.usage
    tokens = {"in": used.input_tokens, "cached": used.cached_tokens, "out": used.output_tokens}
    parts = [f"{count:,} {what}" for what, count in tokens.items() if count is not None]
    if used.cost is not None:
        parts.append(dollars(used.cost))
    if turn.timing.total_ms is not None:
        parts.append(f"{turn.timing.total_ms / 1000:.1f} s")
    return ", ".join(parts)


def compaction(result: results.CompactResult) -> str:
    if result.receipt is None:
        why = _SKIPPED.get(result.reason or "", result.reason) or "the thread is empty"
        return f"Not compacted: {why}."
    folded = result.receipt.folded
    if result.dry_run:
        return (
            f"Would fold {counted(folded.messages, 'message')} ({folded.first_message_id} to "
            f"{folded.last_message_id}) by {result.method}: {result.tokens_before:,} tokens to "
            f"at most {result.tokens_after:,}. Nothing was changed."
        )
    left_out = result.receipt.left_out
    return (
        f"Compacted {counted(folded.messages, 'message')} by {result.method}: "
        f"{result.tokens_before:,} to {result.tokens_after:,} tokens. "
        f"Generation {result.generation - 1} is sealed and still readable."
        + (f" The trim was used because {result.reason}." if result.reason else "")
        + (f" The summarizer declined {' '.join(left_out)}." if left_out else "")
    )


def saving(total: results.UsageTotal) -> str | None:
    """Say what compaction has saved, if there was any."""
    if total.saved_tokens is None:
        return None
    net = "against never compacting, net of summaries and extraction"
    if total.saved is None:
        fewer = "fewer" if total.saved_tokens >= 0 else "more"
        return f"About {abs(total.saved_tokens):,} {fewer} input tokens were sent {net}."
    if total.saved < 0:
        return f"So far this has cost about {dollars(-total.saved)} more {net}."
    return f"About {dollars(total.saved)} was saved {net}."


def receipt_line(receipt: results.Receipt) -> str:
    how = "cleared" if receipt.method == "clear" else f"by {receipt.method}"
    parts = [
        f"{receipt.trigger}: {counted(receipt.folded.messages, 'message')} {how}",
        receipt.model,
        receipt.fallback_reason,
        f"the summarizer declined {' '.join(receipt.left_out)}" if receipt.left_out else None,
        f"{receipt.tokens_before:,} to {receipt.tokens_after:,} tokens",
        f"{receipt.duration_ms / 1000:.1f} s",
        None if receipt.usage.cost is None else dollars(receipt.usage.cost),
    ]
    return ", ".join(filter(None, parts))
