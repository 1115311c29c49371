"""Asks the person at the keyboard about a turn's approvals, one at a time."""

import json
import math
import sys
from collections.abc import Awaitable, Callable
from contextlib import suppress

import anyio

from sessiond.cli.render import describe
from sessiond.cli.render.output import say
from sessiond.client.aio import AsyncClient
from sessiond.core.errors import Conflict
from sessiond.platform.terminal import discard_typed_input
from sessiond.protocol import events

ReadAnswer = Callable[[], Awaitable[str | None]]
"""Gives a line; or None, to cancel the turn."""

_QUESTION = "Allow it? [y/N, or say why not] "
_MAX_REASON = 4000


class Approver:
    """Shows each approval that a turn requests, and sends the person's answer."""

    def __init__(self, host: AsyncClient, read: ReadAnswer | None) -> None:
        """Take answers from `read`. Without it, say how to answer from another terminal."""
        self.is_asking = False
        self._host = host
        self._read = read
        self._said_always = False
        self._scopes: dict[str, anyio.CancelScope] = {}
        self._sender, self._asked = anyio.create_memory_object_stream[events.ApprovalRequested](
            math.inf
        )

    def observe(self, event: events.Event) -> None:
        if isinstance(event, events.ApprovalRequested):
            self._scopes[event.approval_id] = anyio.CancelScope()
            self._sender.send_nowait(event)
        elif isinstance(event, events.ApprovalResolved) and event.approval_id in self._scopes:
            self._scopes.pop(event.approval_id).cancel()

    async def run(self) -> None:
        with self._sender, self._asked:
            async for asked in self._asked:
                if scope := self._scopes.get(asked.approval_id):
                    with scope, suppress(Conflict):  # Another window answered first.
                        if await self._still_waits(asked):
                            self.is_asking = True
                            await self._ask(asked)
                    self.is_asking = False

    async def _still_waits(self, asked: events.ApprovalRequested) -> bool:
        """An "always" allows other calls too, and their events may not have come yet."""
        if not self._said_always:
            return True
        pending = await self._host.list_approvals(all_identities=True)
        return any(each.approval_id == asked.approval_id for each in pending)

    async def _ask(self, asked: events.ApprovalRequested) -> None:
        who = "A sub-agent" if asked.subagent_id else "The model"
        print(file=sys.stderr)
        shown = asked.arguments
        if asked.verdict and asked.verdict.rail == "guard":
            say(f"The result of {asked.name!r} may hold instructions for the model:", dim=False)
            pending = await self._host.list_approvals(all_identities=True)
            outputs = (each.output for each in pending if each.approval_id == asked.approval_id)
            shown = {"result": next(outputs, "")}
        else:
            say(f"{who} wants to use {asked.name!r}:", dim=False)
        for name, value in shown.items():  # Whole, since this is what is approved.
            text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            say(f"  {name!r}: " + "\n      ".join(text.splitlines()), dim=False)
        if asked.verdict:
            say(describe.verdict(asked.verdict))
        if self._read is None:
            return say(f"Waiting for `sessiond approval allow {asked.approval_id}`, or `deny`.")
        if asked.can_always:
            say("Answer `a` to allow this tool always, in this thread.")
        if (answer := await self._read()) is None:
            await self._host.cancel_turn(asked.turn_id or "")
            return None
        word = answer.strip().lower()
        is_always = word in ("a", "always")
        allow = is_always or word in ("y", "yes")
        self._said_always |= is_always
        if is_always and not asked.can_always:
            say(describe.ONLY_ONCE)
        reason = None if allow or word in ("", "n", "no") else answer.strip()[:_MAX_REASON]
        # This approval's own event comes before an "always" has reached the other calls.
        with anyio.CancelScope(shield=True):
            await self._host.respond_approval(
                asked.approval_id, allow=allow, reason=reason, always=is_always and asked.can_always
            )
        return None


async def from_terminal() -> str | None:
    """Read an answer to an approval. Return None for Ctrl-C."""
    from prompt_toolkit import PromptSession
    from prompt_toolkit.input.typeahead import clear_typeahead
    from prompt_toolkit.output import create_output

    session: PromptSession[str] = PromptSession(_QUESTION, output=create_output(sys.stderr))
    # What was typed before the question is no answer to it.
    discard_typed_input()
    clear_typeahead(session.input)
    try:
        return await session.prompt_async(handle_sigint=False)
    except KeyboardInterrupt:
        return None
    except EOFError:
        return ""
