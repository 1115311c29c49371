"""thread diff: what the model got when a generation opened, and what it stopped seeing."""

import sys
from dataclasses import dataclass

import click

from sessiond.cli.options import inspecting, json_option
from sessiond.cli.render import describe
from sessiond.cli.render.output import counted, emit, emit_json, gist, screen_width, short_id
from sessiond.cli.render.tables import side_by_side
from sessiond.cli.thread.arguments import thread_and_generation
from sessiond.cli.thread.group import Count, find_thread, thread_argument
from sessiond.client.sync import Thread
from sessiond.core.errors import NotFound
from sessiond.core.text import printable
from sessiond.protocol import results

_WIDE_ENOUGH = 100
_AT_EACH_END = 3
"""How many of the first and of the last messages a terminal shows, without --full."""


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
@click.option("--full", is_flag=True, help="Shorten nothing, and show the summary as it is sent.")
@json_option
def diff(thread_id: str | None, generation: int | None, full: bool, as_json: bool) -> None:
    """Show a compaction's summary, and then what it folded.

    It compares GENERATION with the one before, whatever opened it. The default is the latest
    compaction.
    """
    with inspecting() as host:
        thread_id, generation = thread_and_generation(host, thread_id, generation)
        step = _compare(find_thread(host, thread_id), generation)
    if as_json:
        return emit_json(vars(step))
    opened = step.generation
    how = describe.receipt_line(opened.receipt) if opened.receipt else opened.model
    emit(f"Generation {opened.number - 1} to {opened.number} ({opened.reason}): {how}\n")
    gone = sum(not describe.is_summary(each) for each in step.removed)
    heading = f"No longer sent: {counted(gone, 'message')}"
    summary = step.summary
    if summary and sys.stdout.isatty() and not full:
        summary = _written_part(summary)
    if step.stubs and not step.removed:
        emit(f"Cleared, and now sent like this: {counted(len(step.stubs), 'message')}")
        describe.emit_messages(step.stubs, full)
    elif summary and sys.stdout.isatty() and screen_width() >= _WIDE_ENOUGH:
        left = ["Summary that is now sent", "", *_lines(summary)]
        right = [heading, "", *_abridged(step.removed, full)]
        first, *rest = side_by_side(left, right, screen_width())
        emit(first, bold=True)
        emit("\n".join(rest))
    else:
        if summary:
            emit("Summary that is now sent:", bold=True)
            describe.emit_indented(summary)
            emit()
        emit(heading, bold=True)
        if sys.stdout.isatty() and not full:
            emit("\n".join(_abridged(step.removed, full)))
        else:
            describe.emit_messages(step.removed, full)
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


def _written_part(sent: str) -> str:
    """Take what the summarizer wrote out of the text that is sent. A trim has no such part."""
    written, end, rest = sent.partition("<summary>\n")[2].partition("\n</summary>")
    if not end:
        return sent
    others = {"<identifiers>": "exact identifiers", "<user_words>": "the user's own words"}
    if also := " and ".join(what for tag, what in others.items() if tag in rest):
        return f"{written}\n\n(With it go {also}; --full shows them.)"
    return written


def _abridged(messages: list[results.Message], full: bool) -> list[str]:
    """List messages. Unless `full`, keep it short, so that the summary stays on the screen."""
    if not full and (more := len(messages) - 2 * _AT_EACH_END) > 1:
        first, last = messages[:_AT_EACH_END], messages[-_AT_EACH_END:]
        between = f"… {more:,} more; --full shows all"
        return [*_abridged(first, full), between, *_abridged(last, full)]
    lines = []
    for message in messages:
        is_summary = describe.is_summary(message)
        lines.append("── summary" if is_summary else f"── {message.role}  {short_id(message.id)}")
        body = describe.body(message, full)
        lines += [f"   {line}" for line in _lines(body if full else gist(body, 75))]
    return lines


def _lines(text: str) -> list[str]:
    return printable(text).expandtabs(4).splitlines()
