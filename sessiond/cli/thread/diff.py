"""thread diff: what the model stopped seeing when a generation opened, and what it got instead."""

import sys
from dataclasses import dataclass

import click

from sessiond.cli.options import inspecting, json_option
from sessiond.cli.render import describe
from sessiond.cli.render.output import counted, emit, emit_json, screen_width, short_id, styled
from sessiond.cli.render.tables import side_by_side
from sessiond.cli.thread.group import Count, find_thread, thread_argument
from sessiond.cli.thread.show import full_option
from sessiond.client.sync import Thread
from sessiond.core.errors import NotFound
from sessiond.core.text import printable
from sessiond.protocol import results

_WIDE_ENOUGH = 100


@dataclass(frozen=True)
class _Step:
    """What changed in the model's context when one generation opened."""

    generation: results.Generation
    removed: list[results.Message]
    """An earlier summary that was replaced comes first."""
    summary: str | None
    """As it is sent, with its identifiers. None if it did not change."""
    stubs: list[results.Message]
    """The messages that it cleared, as they are now sent."""
    memory_added: list[str]
    memory_removed: list[str]


@click.command()
@thread_argument
@click.argument("generation", type=Count, required=False)
@full_option
@json_option
def diff(thread_id: str, generation: int | None, full: bool, as_json: bool) -> None:
    """Show what a compaction folded, beside its summary.

    It compares GENERATION with the one before, whatever opened it. The default is the latest
    compaction.
    """
    with inspecting() as host:
        step = _compare(find_thread(host, thread_id), generation)
    if as_json:
        return emit_json(vars(step))
    opened = step.generation
    how = describe.receipt_line(opened.receipt) if opened.receipt else opened.model
    emit(f"Generation {opened.number - 1} to {opened.number} ({opened.reason}): {how}\n")
    gone = sum(not describe.is_summary(each) for each in step.removed)
    heading = f"No longer sent: {counted(gone, 'message')}"
    if step.stubs and not step.removed:
        emit(f"Cleared, and now sent like this: {counted(len(step.stubs), 'message')}")
        describe.emit_messages(step.stubs, full)
    elif step.summary and sys.stdout.isatty() and screen_width() >= _WIDE_ENOUGH:
        _emit_beside(step, heading, full)
    else:
        emit(heading)
        describe.emit_messages(step.removed, full)
        if step.summary:
            emit("\nSent instead:")
            describe.emit_indented(step.summary)
    if step.memory_added or step.memory_removed:
        emit("\nMemory block:")
        for sign, lines in (("-", step.memory_removed), ("+", step.memory_added)):
            describe.emit_indented("\n".join(f"{sign} {line}" for line in lines))
    return None


def _compare(thread: Thread, number: int | None) -> _Step:
    every, see = thread.generations(), f"See `sessiond thread generations {thread.id}`."
    if number is None:
        number = max((each.number for each in every if each.reason == "compact"), default=0)
        if not number:
            raise NotFound(f"Thread {thread.id} has not been compacted.", see)
    elif number == 0:
        raise NotFound("Generation 0 has none before it to compare with.", see)
    elif number >= len(every):
        raise NotFound(f"Thread {thread.id} has no generation {number}.", see)
    before, after = (thread.read(generation=each) for each in (number - 1, number))
    old, new = (
        next((each.text for each in seen[:1] if describe.is_summary(each)), None)
        for seen in (before, after)
    )
    still = {each.id for each in after} | ({before[0].id} if old and old == new else set())
    cleared = {each.id for each in before if each.cleared}
    was, now = (_memories(each) for each in every[number - 1 : number + 1])
    return _Step(
        generation=every[number],
        removed=[each for each in before if each.id not in still],
        summary=None if new == old else new,
        stubs=[each for each in after if each.cleared and each.id not in cleared],
        memory_added=[line for line in now if line not in was],
        memory_removed=[line for line in was if line not in now],
    )


def _memories(generation: results.Generation) -> list[str]:
    return [line[2:] for line in generation.memory_block.splitlines() if line.startswith("- ")]


def _emit_beside(step: _Step, heading: str, full: bool) -> None:
    left = [heading, ""]
    for message in step.removed:
        is_summary = describe.is_summary(message)
        left.append("── summary" if is_summary else f"── {message.role}  {short_id(message.id)}")
        left += _lines(describe.body(message, full))
    right = ["Sent instead", "", *_lines(step.summary or "")]
    first, *rest = side_by_side(left, right, screen_width())
    print(styled(first, bold=True))
    emit("\n".join(rest))


def _lines(text: str) -> list[str]:
    return printable(text).expandtabs(4).splitlines()
