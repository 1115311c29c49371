"""The chat's loop and its slash commands."""

import difflib
import re
import sys
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing, suppress
from functools import partial
from typing import Any, TextIO

import anyio

from sessiond.cli.chat.approval_prompt import ReadAnswer, from_terminal
from sessiond.cli.chat.turn_display import show_turn
from sessiond.cli.commands.memory import emit_memories, memory_among
from sessiond.cli.options import full_id, only_match, piped_text
from sessiond.cli.render import describe
from sessiond.cli.render.output import emit, say
from sessiond.client.aio import AsyncClient, CompactOptions
from sessiond.client.thread import AsyncThread
from sessiond.config.paths import Paths, private_folder
from sessiond.core.errors import InvalidParams, NotFound, SessiondError, thread_not_found
from sessiond.core.text import one_line, shorten, title_of
from sessiond.protocol import events, results

TRIAL_NOTICE = (
    "This is a small trial model that runs on this machine. It is downloaded once, and it makes\n"
    "mistakes. For real work, run `sessiond setup`, which connects a hosted or a local model."
)

_COMMAND = re.compile(r"/([a-z]+)(?:\s+(.*))?", re.DOTALL | re.IGNORECASE)
_RECAP = 4


async def find_thread(host: AsyncClient, given: str, identity: str) -> AsyncThread:
    """Find the thread whose id starts with `given` or, with none given, the last chat used."""
    if given:
        found = await host.list_threads(
            all_identities=True, id_prefix=full_id("thr", given), limit=2
        )
        ids = [each.thread_id for each in found]
        return host.thread(only_match("thread", given, ids, "sessiond thread list"))
    recent = await host.list_threads(
        identity=identity, app="cli", archived=False, subagents=False, limit=50
    )
    if used := [each for each in recent if each.message_count]:
        return host.thread(used[0].thread_id)
    raise NotFound("There is no earlier chat to resume.", "Start one with `sessiond chat`.")


class Chat:
    """An interactive chat on one thread at a time. Each `do_` method is a slash command.

    The docstrings of those methods are the text of `/help`.
    """

    def __init__(
        self,
        host: AsyncClient,
        thread: AsyncThread,
        options: dict[str, Any],
        turn_options: dict[str, Any],
    ) -> None:
        """Start on `thread`. New threads are created with `options`."""
        self.failed = False
        self._host = host
        self._thread = thread
        self._options = options
        self._turn_options = turn_options or None
        self._piped = None if sys.stdin.isatty() else piped_text()
        self._commands: dict[str, Callable[[str], Awaitable[None]]] = {
            name.removeprefix("do_"): getattr(self, name)
            for name in vars(Chat)
            if name.startswith("do_")
        }

    async def run(self) -> None:
        await self._introduce()
        read = _lines(self._piped, "/quit") if self._piped else self._prompt()
        with suppress(EOFError):
            while True:
                try:
                    await self._handle((await read()).strip())
                except SessiondError as error:
                    self.failed = True
                    say(f"error: {error}")
        if (await self._thread.get()).message_count:
            say(f"To come back: sessiond chat --resume {self._thread.id}")

    async def do_remember(self, text: str) -> None:
        """FACT: remember it, in this and every later thread"""
        await self._host.add_memory(
            _needed(text, "/remember FACT"), identity=self._options["identity"]
        )
        say("Remembered.")

    async def do_memories(self, _: str) -> None:
        """: list what is remembered"""
        emit_memories(await self._host.list_memories(identity=self._options["identity"]))

    async def do_forget(self, given: str) -> None:
        """MEMORY: forget one, by the start of its id"""
        known = await self._host.list_memories(identity=self._options["identity"])
        say(await self._host.forget_memory(memory_among(known, _needed(given, "/forget MEMORY"))))

    async def do_context(self, _: str) -> None:
        """: show what the model is sent, and its size"""
        context = await self._thread.context()
        describe.emit_context(context)
        if context.memory_block:
            emit(context.memory_block)

    async def do_compact(self, instructions: str) -> None:
        """[FOCUS]: compact now"""
        # Asked for by hand, it should do something even in a short thread.
        context = await self._thread.context()
        size = sum(segment.tokens for segment in context.segments if segment.name == "messages")
        planned = await self._host.compact_thread(self._thread.id, CompactOptions(dry_run=True))
        keep = None if planned.receipt else size // 4
        options = CompactOptions(keep_recent_tokens=keep, instructions=instructions or None)
        emit(describe.compaction(await self._host.compact_thread(self._thread.id, options)))

    async def do_uncompact(self, _: str) -> None:
        """: undo the last compaction"""
        await self._thread.uncompact()
        say("The compaction is undone.")

    async def do_generations(self, number: str) -> None:
        """[NUMBER]: list the thread's generations, or read one"""
        if number.isdecimal():
            describe.emit_messages(await self._thread.read(generation=int(number[:9])))
        else:
            describe.emit_generations(await self._thread.generations())

    async def do_pin(self, _: str) -> None:
        """: keep your last message verbatim through every compaction"""
        recent = await self._thread.read(order="newest", limit=500)
        if not (own := [message for message in recent if message.author == "human"]):
            raise NotFound("There is no message to pin.", "Send one first.")
        await self._thread.pin(own[0].id)
        say("Pinned.")

    async def do_retry(self, _: str) -> None:
        """: answer your last message again"""
        await self._show(self._thread.regenerate(options=self._turn_options))

    async def do_edit(self, text: str) -> None:
        """TEXT: replace your last message"""
        await self._show(self._thread.edit(_needed(text, "/edit TEXT"), options=self._turn_options))

    async def do_model(self, name: str) -> None:
        """PROVIDER/ID: change this thread's model"""
        await self._thread.update(model=_needed(name, "/model PROVIDER/ID"))
        say(f"The model is now {name}.")

    async def do_fork(self, _: str) -> None:
        """: go on in a copy of this thread"""
        self._thread = await self._thread.fork()
        say(f"Now in thread {self._thread.id}.")

    async def do_new(self, _: str) -> None:
        """: start a new thread"""
        self._thread = await self._host.create_thread(**self._options)
        say(f"Now in thread {self._thread.id}.")

    async def do_resume(self, given: str) -> None:
        """[THREAD]: go back to a thread"""
        self._thread = await find_thread(self._host, given, self._options["identity"])
        await self._introduce()

    async def do_help(self, _: str) -> None:
        """: show this list"""
        for name, command in self._commands.items():
            argument, _, meaning = (command.__doc__ or "").partition(": ")
            say(f"{f'/{name} {argument}':<24}{meaning}")
        say("Ctrl-C cancels a reply. To send a line that looks like a command, double its slash.")

    async def do_quit(self, _: str) -> None:
        """: leave (or Ctrl-D); the daemon stays"""
        raise EOFError

    async def _introduce(self) -> None:
        thread, model = await self._thread.get(), (await self._thread.context()).model
        self._options["identity"] = thread.identity
        say(f"Thread {thread.thread_id}, with {model}. /help lists the commands.")
        if model.startswith("local/"):
            say(TRIAL_NOTICE)
        if thread.message_count:
            say(f"{thread.message_count:,} messages; generation {thread.generation}.")
            for message in reversed(await self._thread.read(order="newest", limit=_RECAP)):
                say(f"{message.role}: {shorten(one_line(message.text), 200)}")
        if thread.running_turn and thread.pending_approvals:
            await self._show(_rest_of_turn(self._thread, thread))

    async def _handle(self, line: str) -> None:
        if command := _COMMAND.fullmatch(line):
            name = {"exit": "quit"}.get(command[1].lower(), command[1].lower())
            if name not in self._commands:
                meant = difflib.get_close_matches(name, self._commands, n=1) or ["help"]
                raise InvalidParams(f"There is no command /{name}.", f"Try /{meant[0]}.")
            await self._commands[name](command[2] or "")
        elif line:
            text = line[1:] if line[0] == "/" and _COMMAND.fullmatch(line[1:]) else line
            if not (await self._thread.get()).title:
                await self._thread.update(title=title_of(text))
            await self._show(self._thread.send(text, options=self._turn_options))

    async def _show(self, turn: AsyncGenerator[events.Event, None]) -> None:
        read: ReadAnswer = _lines(self._piped, "no") if self._piped else from_terminal
        self.failed |= (await show_turn(self._host, turn, read)).status in ("failed", "blocked")

    def _prompt(self) -> Callable[[], Awaitable[str]]:
        from prompt_toolkit import PromptSession
        from prompt_toolkit.application import run_in_terminal
        from prompt_toolkit.history import FileHistory
        from prompt_toolkit.output import create_output

        history = private_folder(Paths.from_environment().data) / "chat_history"
        history.touch(mode=0o600)
        session: PromptSession[str] = PromptSession(
            "you> ", history=FileHistory(history), output=create_output(sys.stderr)
        )

        async def tell_of_compactions() -> None:
            with suppress(SessiondError):
                async with aclosing(self._thread.watch()) as stream:
                    async for event in stream:
                        if isinstance(event, events.GenerationOpened) and event.reason == "compact":
                            await run_in_terminal(partial(say, _compacted_notice(event)))

        async def read() -> str:
            line: str | None = None
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(tell_of_compactions)
                try:
                    line = await session.prompt_async()
                except KeyboardInterrupt:
                    line = ""
                except EOFError:
                    line = "/quit"
                tasks.cancel_scope.cancel()
            return line or ""

        return read


def _compacted_notice(event: events.GenerationOpened) -> str:
    return (
        f"(compacted to {event.tokens:,} tokens while you were away; "
        f"/generations {event.generation - 1} shows what was folded)"
    )


async def _rest_of_turn(
    thread: AsyncThread, now: results.ThreadDetail
) -> AsyncGenerator[events.Event, None]:
    """Yield the approvals that a running turn waits for, and then its events."""
    turn_id = now.running_turn and now.running_turn.turn_id
    for pending in now.pending_approvals:
        yield events.ApprovalRequested.model_validate(dict(pending) | {"turn_id": turn_id})
    async with aclosing(thread.watch(after=now.seq)) as stream:
        async for event in stream:
            if event.turn_id == turn_id:
                yield event
                if isinstance(event, events.TurnFinished):
                    return
    raise thread_not_found(thread.id)


def _lines(piped: TextIO, at_the_end: str) -> Callable[[], Awaitable[str]]:
    async def read() -> str:
        return piped.readline() or at_the_end  # Nothing else needs the loop, so this may block.

    return read


def _needed(argument: str, usage: str) -> str:
    if not argument:
        raise InvalidParams("That command needs more.", f"Write {usage}.")
    return argument
