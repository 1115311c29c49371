"""Messages, contexts and compactions, worded for a person."""

from collections.abc import Sequence

from sessiond.cli.output import counted, emit, emit_table
from sessiond.core.text import one_line, shorten
from sessiond.protocol import results

_SKIPPED = {
    "under_min_tokens": "the thread is under --min-tokens",
    "nothing_to_fold": "all of it is recent or pinned, so there is nothing to fold",
}


def emit_messages(messages: Sequence[results.Message], full: bool = False) -> None:
    for message in messages:
        who = "summary" if message.id.startswith("summary_") else message.role
        flags = ["interrupted"] * message.interrupted + ["failed"] * message.is_error
        when = f"{message.created_at.astimezone():%Y-%m-%d %H:%M}"
        emit("  ".join([f"── {who}", when, *([message.id] * (who != "summary")), *flags]))
        folded = message.role == "tool" and not full
        lines = [shorten(one_line(message.text), 200) if folded else message.text]
        lines += [f"[{part['type']}]" for part in message.content or () if part["type"] != "text"]
        for call in message.tool_calls:
            arguments = call.arguments if full else shorten(one_line(call.arguments), 200)
            lines.append(f"[used {call.name}: {arguments}]")
        # Indented, so that no text can pass for a heading.
        for line in "\n".join(filter(None, lines)).splitlines():
            emit(f"   {line}")


def emit_context(context: results.Context) -> None:
    rows = [(segment.name, f"{segment.tokens:,}") for segment in context.segments]
    emit_table(("segment", "tokens"), rows)
    emit(
        f"{context.tokens:,} of {context.context_window:,} tokens; "
        f"generation {context.generation}; {context.model}"
    )


def emit_generations(generations: Sequence[results.Generation]) -> None:
    emit_table(
        ("number", "state", "reason", "tokens", "opened", "compaction"),
        [
            (
                each.number,
                "sealed" if each.sealed else "head",
                each.reason,
                each.tokens,
                each.created_at,
                _receipt(each.receipt) if each.receipt else None,
            )
            for each in generations
        ],
    )


def emit_turns(turns: Sequence[results.TurnResult]) -> None:
    emit_table(
        ("id", "status", "ms", "recall", "recalled"),
        [
            (
                turn.turn_id,
                turn.status,
                turn.timing.total_ms,
                turn.recall and f"{turn.recall.outcome} in {turn.recall.ms} ms",
                turn.recall and turn.recall.ids,
            )
            for turn in turns
        ],
    )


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
    return (
        f"Compacted {counted(folded.messages, 'message')} by {result.method}: "
        f"{result.tokens_before:,} to {result.tokens_after:,} tokens. "
        f"Generation {result.generation - 1} is sealed and still readable."
        + (f" The trim was used because {result.reason}." if result.reason else "")
    )


def _receipt(receipt: results.Receipt) -> str:
    parts = [
        f"{receipt.trigger}: {counted(receipt.folded.messages, 'message')} by {receipt.method}",
        receipt.model,
        receipt.fallback_reason,
        f"{receipt.tokens_before:,} to {receipt.tokens_after:,} tokens",
        f"{receipt.duration_ms / 1000:.1f} s",
        None if receipt.usage.cost is None else f"${receipt.usage.cost:.4f}",
    ]
    return ", ".join(filter(None, parts))
