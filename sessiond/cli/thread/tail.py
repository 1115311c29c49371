"""thread tail: a thread's last messages and, if asked, whatever happens next."""

import sys
import time
from contextlib import suppress
from functools import partial

import click

from sessiond.bridges.progress import remark
from sessiond.cli.options import inspecting
from sessiond.cli.render import describe
from sessiond.cli.render.output import emit, emit_json_line, say
from sessiond.cli.render.streaming import PlainReader, StreamedText
from sessiond.cli.thread.group import Count, find_thread, thread_argument
from sessiond.cli.thread.show import full_option
from sessiond.client.sync import Client
from sessiond.core.errors import Unavailable
from sessiond.core.text import printable
from sessiond.protocol import events, results

_RECONNECT_S = 0.3


@click.command()
@thread_argument
@click.option("--messages", "-n", "count", type=Count, default=10, show_default=True)
@click.option("--follow", "-f", is_flag=True, help="Go on printing, until Ctrl-C.")
@full_option
@click.option("--json", "as_json", is_flag=True, help="Print an event per line.")
def tail(thread_id: str | None, count: int, follow: bool, full: bool, as_json: bool) -> None:
    """Print a thread's last messages. -f follows it, across restarts of the daemon too."""
    with inspecting() as host:
        thread_id = find_thread(host, thread_id).id
        messages, seq = _last(host, thread_id, count)
    show = emit_json_line if as_json else _Printer(full).show
    for message in messages:
        show(events.MessageAdded(thread_id=thread_id, turn_id=message.turn_id, message=message))
    if not follow:
        return
    was_connected = True
    with suppress(KeyboardInterrupt):
        while True:
            try:
                with Client(reconnect_s=0) as host:  # This loop says that it is waiting.
                    was_connected = True
                    for event in host.thread(thread_id).watch(after=seq):
                        seq = event.seq or seq
                        show(event)
                return
            except Unavailable:
                if was_connected:
                    say("(waiting for the daemon)")
                was_connected = False
                time.sleep(_RECONNECT_S)


def _last(host: Client, thread_id: str, count: int) -> tuple[list[results.Message], int]:
    """Return a thread's last messages, and the `seq` that they are complete up to."""
    pages: list[results.Messages] = []
    found: list[results.Message] = []
    while not pages or (len(found) < count and pages[-1].next_cursor):
        page = host.call(
            "thread/read",
            thread_id=thread_id,
            order="newest",
            limit=min(max(count - len(found), 1), 1000),
            cursor=pages[-1].next_cursor if pages else None,
        )
        pages.append(results.Messages.model_validate(page))
        found += pages[-1].messages
    return found[:count][::-1], pages[0].seq


class _Printer:
    """Shows a reply as it streams, and does not repeat it when it is stored."""

    def __init__(self, full: bool) -> None:
        self._full = full
        self._streaming: str | None = None
        self._shown = b""
        self._mid_line = False
        indented = partial(PlainReader, margin="   ")
        self._live = StreamedText(sys.stdout, indented) if sys.stdout.isatty() else None

    def show(self, event: events.Event) -> None:
        match event:
            case events.TextDelta():
                self._stream(event.message_id, event.text.encode(), event.offset)
            case events.MessageAdded(message=message) if (
                message.id == self._streaming and message.text.encode().startswith(self._shown)
            ):
                self._stream(message.id, message.text.encode(), 0)
                self._end_line()
                rest = describe.body(message.model_copy(update={"text": ""}), self._full)
                describe.emit_indented(rest)
            case events.MessageAdded(message=message):
                self._end_line()
                describe.emit_messages([message], self._full)
            case _ if remark := _remark(event):
                self._end_line()
                say(f"({remark})")
                if isinstance(event, events.TextReset):
                    self._streaming = None

    def _stream(self, message_id: str, data: bytes, offset: int) -> None:
        """Print the part of a delta not shown yet: after a reconnection the text starts again."""
        if message_id != self._streaming:
            self._end_line()
            describe.emit_heading(f"assistant  {time.strftime('%Y-%m-%d %H:%M')}  {message_id}")
            self._streaming, self._shown = message_id, b""
        new = data[max(0, len(self._shown) - offset) :]
        self._shown += new
        if self._live:
            self._live.write(new.decode(errors="replace"))
            return
        for line in new.decode(errors="replace").splitlines(keepends=True):
            text = line.splitlines()[0]
            shown = printable(text if self._mid_line else f"   {text}")
            print(shown, end="" if text == line else "\n", flush=True)
            self._mid_line = text == line

    def _end_line(self) -> None:
        if self._live:
            self._live.flush()
        if self._mid_line:
            emit()
        self._mid_line = False


def _remark(event: events.Event) -> str | None:
    match event:
        case events.TurnQueued():
            return "a message is queued"
        case events.TextReset():
            return "that reply was dropped"
        case events.TurnRetrying():
            return remark(event)
        case events.ApprovalRequested():
            return f"{event.name} awaits approval: {event.approval_id}"
        case events.ApprovalResolved():
            return f"approval: {event.outcome}"
        case events.SubagentStarted():
            return f"sub-agent {event.subagent_id} started"
        case events.CompactionStarted():
            return f"compacting: {event.trigger}"
        case events.GenerationOpened():
            return f"generation {event.generation} opened: {event.reason}, {event.tokens:,} tokens"
        case events.TurnFinished() if event.status != "completed":
            return f"turn {event.status}" + (f": {event.error.message}" if event.error else "")
        case events.ThreadDeleted():
            return "the thread was deleted"
    return None
