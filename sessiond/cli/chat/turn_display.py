"""Shows a turn as it happens. Ctrl-C cancels the turn, and not the program."""

import sys
from collections import deque
from collections.abc import AsyncGenerator
from contextlib import ExitStack, aclosing
from typing import TYPE_CHECKING

import anyio

from sessiond.bridges.progress import remark
from sessiond.cli.chat.approval_prompt import Approver, ReadAnswer
from sessiond.cli.render.output import emit, say
from sessiond.client.aio import AsyncClient
from sessiond.core.errors import sole
from sessiond.platform.processes import receive_interrupts
from sessiond.protocol import events

if TYPE_CHECKING:
    from rich.progress import Progress


async def show_turn(
    host: AsyncClient,
    turn: AsyncGenerator[events.Event, None],
    read: ReadAnswer | None,
    quiet: bool = False,
) -> events.TurnFinished:
    """Print a turn's events as they arrive, and return the last one.

    `read` gives the answers to approvals, and `quiet` keeps the reply off stdout.
    """
    printer, approver, started = _Printer(quiet), Approver(host, read), anyio.Event()
    turn_ids: list[str] = []
    unshown: deque[events.Event] = deque()

    async def cancel_on_interrupt() -> None:
        with receive_interrupts() as interrupts:
            async for _ in interrupts:
                await started.wait()
                await host.cancel_turn(turn_ids[0])

    try:
        async with anyio.create_task_group() as tasks, aclosing(turn):
            tasks.start_soon(cancel_on_interrupt)
            tasks.start_soon(approver.run)
            async for event in turn:
                if event.turn_id and not turn_ids:
                    turn_ids.append(event.turn_id)
                    started.set()
                approver.observe(event)
                unshown.append(event)
                while unshown and not approver.is_asking:  # Nothing prints over a question.
                    printer.show(unshown.popleft())
            tasks.cancel_scope.cancel()
        for late in unshown:
            printer.show(late)
    except ExceptionGroup as group:
        raise sole(group) from None
    finally:
        printer.pause()
    assert isinstance(event, events.TurnFinished)
    for warning in event.warnings:
        say(f"warning: {warning}")
    if event.error:
        say(f"error: {event.error.message} {event.error.hint}")
    elif event.status != "completed":
        say(f"({event.status})")
    return event


class _Printer:
    """Prints a turn's reply, remarks and model-loading progress."""

    def __init__(self, quiet: bool) -> None:
        self._quiet = quiet
        self._live = sys.stdout.isatty()
        self._mid_line = False
        self._bar: Progress | None = None
        self._stage = ""
        self._closing = ExitStack()

    def show(self, event: events.Event) -> None:
        if isinstance(event, events.ModelLoading):
            return self._show_loading(event)
        match event:
            case events.TextDelta() if self._live:
                self._write(event.text)
            # Text in a pipe cannot be taken back after a retry, so it goes out message by message.
            case events.MessageAdded(message=message) if message.role == "assistant":
                if not self._live:
                    self._write(message.text)
                self.pause()
                for call in message.tool_calls:
                    say(f"(using {call.name})")
            case events.ApprovalRequested():
                self.pause()
            case events.ApprovalResolved():
                self._remark(event.outcome)
            case _ if said := remark(event):
                self._remark(said)
        return None

    def pause(self) -> None:
        """Leave the cursor at the start of a clean line."""
        self._closing.close()
        self._bar = None
        if self._mid_line:
            emit()
            self._mid_line = False

    def _write(self, text: str) -> None:
        if self._bar:
            self.pause()
        if text and not self._quiet:
            emit(text, end="")
            self._mid_line = not text.endswith("\n")

    def _remark(self, text: str) -> None:
        self.pause()
        say(f"({text})")

    def _show_loading(self, event: events.ModelLoading) -> None:
        label = remark(event) or ""
        if not sys.stderr.isatty():
            if event.stage != self._stage:
                say(f"({label})")
            self._stage = event.stage
            return
        from rich.console import Console
        from rich.markup import escape
        from rich.progress import Progress

        if self._bar is None or event.stage != self._stage:
            self.pause()
            bar = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
            self._bar, self._stage = self._closing.enter_context(bar), event.stage
            self._bar.add_task(escape(label), total=None)
        self._bar.update(self._bar.task_ids[0], completed=event.done, total=event.total or None)
