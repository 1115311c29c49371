"""Shows a turn as it happens. Ctrl-C cancels the turn, and not the program."""

from collections import deque
from collections.abc import AsyncGenerator
from contextlib import aclosing, nullcontext
from typing import TYPE_CHECKING

import anyio

from sessiond.cli.chat.approval_prompt import Approver, ReadAnswer
from sessiond.cli.chat.turn_printer import TurnPrinter
from sessiond.cli.render.output import say
from sessiond.client.aio import AsyncClient
from sessiond.core.errors import sole
from sessiond.platform.processes import receive_interrupts
from sessiond.protocol import events

if TYPE_CHECKING:
    from sessiond.cli.chat.keyboard import Keyboard


async def show_turn(
    host: AsyncClient,
    turn: AsyncGenerator[events.Event, None],
    read: ReadAnswer | None,
    quiet: bool = False,
    keyboard: "Keyboard | None" = None,
    printer: TurnPrinter | None = None,
) -> events.TurnFinished:
    """Print a turn's events as they arrive, and return the last one.

    `read` gives the answers to approvals, and `quiet` keeps the reply off stdout. With a
    `keyboard`, what is typed meanwhile waits for its next prompt.
    """
    printer, approver, started = printer or TurnPrinter(quiet), Approver(host, read), anyio.Event()
    turn_ids: list[str] = []
    unshown: deque[events.Event] = deque()

    async def cancel() -> None:
        await started.wait()
        await host.cancel_turn(turn_ids[0])

    async def cancel_on_interrupt() -> None:
        with receive_interrupts() as interrupts:
            async for _ in interrupts:
                await cancel()

    try:
        async with anyio.create_task_group() as tasks, aclosing(turn):
            tasks.start_soon(cancel_on_interrupt)
            tasks.start_soon(approver.run)
            with keyboard.held(lambda: tasks.start_soon(cancel)) if keyboard else nullcontext():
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
    if keyboard:
        say("")
    return event
