"""The chat's loop: it reads a line, and sends it or runs it as a command."""

import sys
from collections.abc import AsyncGenerator, Awaitable, Callable, Sequence
from contextlib import aclosing, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

import anyio

from sessiond.cli.chat.approval_prompt import ReadAnswer, from_terminal
from sessiond.cli.chat.attachments import File, content_of, dropped_paths, read_file
from sessiond.cli.chat.slash_commands import COMMAND, SlashCommands
from sessiond.cli.chat.turn_display import show_turn
from sessiond.cli.options import piped_text
from sessiond.cli.render.output import counted, gist, is_dumb, say
from sessiond.client.aio import AsyncClient
from sessiond.client.thread import AsyncThread
from sessiond.core.errors import LimitExceeded, SessiondError, thread_not_found
from sessiond.core.text import title_of
from sessiond.protocol import events, results

if TYPE_CHECKING:
    from sessiond.cli.chat.keyboard import Keyboard

TRIAL_NOTICE = (
    "This is a small trial model that runs on this machine. It is downloaded once, and it makes "
    "mistakes. For real work, run `sessiond setup`, which connects a hosted or a local model."
)

_RECAP = 4

Turn = AsyncGenerator[events.Event, None]


class Chat:
    """An interactive chat on one thread at a time."""

    def __init__(
        self,
        host: AsyncClient,
        thread: AsyncThread,
        options: dict[str, Any],
        turn_options: dict[str, Any],
    ) -> None:
        """Start on `thread`. New threads are created with `options`."""
        self.host = host
        self.thread = thread
        self.options = options
        self.turn_options = turn_options or None
        self.failed = False
        self.temporary = [thread] if options["ephemeral"] else []
        """The ephemeral threads that it has made."""
        self.files: list[File] = []
        """Those that go with the next message."""
        self.last_turn: events.TurnFinished | None = None
        self.commands = SlashCommands(self)
        self._piped = None if sys.stdin.isatty() else piped_text()
        self._keyboard = None if self._piped else self._open_keyboard()
        self.can_pick = not self._piped and sys.stderr.isatty() and not is_dumb()

    @property
    def identity(self) -> str:
        return str(self.options["identity"])

    async def memories(self) -> list[results.MemoryInfo]:
        """List the memories that the thread sees."""
        scope, isolated = self.options["scope"], self.options["isolated"]
        return await self.host.list_memories(identity=self.identity, scope=scope, isolated=isolated)

    async def enter(self, new: AsyncThread) -> None:
        """Go on in a thread that this chat has just made."""
        self.thread = new
        if (await new.get()).ephemeral:
            self.temporary.append(new)
        say(f"Now in thread {new.id}.")

    async def run(self) -> None:
        await self.introduce()
        read = _lines(self._piped, "/quit") if self._piped else self._read_typed
        with suppress(EOFError):
            while True:
                try:
                    await self._handle(_trimmed(await read()))
                except SessiondError as error:
                    self.failed = True
                    say(f"error: {error}")
        if self.files:
            say(f"warning: not sent: {', '.join(each.name for each in self.files)}")
        if self.thread not in self.temporary and (await self.thread.get()).message_count:
            say(f"To come back: sessiond chat --resume {self.thread.id}")

    async def model(self) -> str:
        return (await self.thread.get()).model or (await self.thread.context()).model

    async def introduce(self) -> None:
        """Say which thread this is, and make new threads like it. Ask its open approvals."""
        thread, model = await self.thread.get(), (await self.thread.context()).model
        self.options |= {
            "identity": thread.identity,
            "scope": thread.scope,
            "isolated": thread.isolated,
            "learn": thread.learn,
        }
        say(f"Thread {thread.thread_id}, with {model}. /help lists the commands.")
        if thread.scope:
            say(f"It is in the project {thread.scope!r}.")
        if model.startswith("local/"):
            say(TRIAL_NOTICE)
        if thread.message_count:
            say(f"{counted(thread.message_count, 'message')}; generation {thread.generation}.")
            for message in reversed(await self.thread.read(order="newest", limit=_RECAP)):
                say(f"{message.role}: {gist(message.text, 200)}", indent=2)
        if thread.running_turn and thread.pending_approvals:
            await self.show(_follow_running_turn(self.thread, thread))

    def attach(self, paths: Sequence[Path]) -> None:
        """Read files for the next message: all of them, or none."""
        for file in [read_file(path) for path in paths]:
            if file not in self.files:
                self.files.append(file)
            say(f"{file.name} ({counted(file.size, 'byte')}) goes with your next message.")

    async def send(
        self, text: str, start: Callable[..., Turn], parts: Sequence[dict[str, Any]] = ()
    ) -> None:
        """Start a turn with the text, `parts` and the attached files. A refusal keeps the files."""
        content = content_of(text, [*parts, *(each.part for each in self.files)])
        try:
            await self.show(start(content, options=self.turn_options))
        except LimitExceeded:
            if self.files:
                say("The message was not sent. Its files are kept, and /detach takes one back.")
            raise
        self.files = []

    async def show(self, turn: Turn) -> None:
        read: ReadAnswer = _lines(self._piped, "no") if self._piped else from_terminal
        self.last_turn = await show_turn(self.host, turn, read, keyboard=self._keyboard)
        self.failed |= self.last_turn.status in ("failed", "blocked")

    async def _handle(self, line: str) -> None:
        if command := COMMAND.fullmatch(line):
            await self.commands.run(command[1], command[2] or "")
        elif line.startswith("/") and COMMAND.fullmatch(line[1:]):
            await self._say_to_model(line[1:])
        elif self._keyboard and (paths := dropped_paths(line)):
            self.attach(paths)
        elif line:
            await self._say_to_model(line)

    async def _say_to_model(self, text: str) -> None:
        if not (await self.thread.get()).title:
            await self.thread.update(title=title_of(text))
        await self.send(text, self.thread.send)

    def _open_keyboard(self) -> "Keyboard":
        from sessiond.cli.chat.completion import ChatCompleter
        from sessiond.cli.chat.keyboard import Keyboard

        return Keyboard(ChatCompleter(self), keeps_history=not self.options["ephemeral"])

    async def _read_typed(self) -> str:
        assert self._keyboard
        line, note = "/quit", f"[{counted(len(self.files), 'file')}] " if self.files else ""
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._tell_of_compactions)
            with suppress(EOFError):
                line = await self._keyboard.read(note)
            tasks.cancel_scope.cancel()
        return line

    async def _tell_of_compactions(self) -> None:
        from prompt_toolkit.application import run_in_terminal

        with suppress(SessiondError):
            async with aclosing(self.thread.watch()) as stream:
                async for event in stream:
                    if isinstance(event, events.GenerationOpened) and event.reason == "compact":
                        await run_in_terminal(partial(say, _compacted_notice(event)))


def _trimmed(typed: str) -> str:
    """Strip a message. One of several lines keeps its first indent, as pasted code needs."""
    text = typed.strip()
    if "\n" not in text:
        return text
    return typed[: len(typed) - len(typed.lstrip())].rpartition("\n")[2] + text


def _compacted_notice(event: events.GenerationOpened) -> str:
    return (
        f"(compacted to {event.tokens:,} tokens while you were away; "
        f"/generations {event.generation - 1} shows what was folded)"
    )


async def _follow_running_turn(thread: AsyncThread, now: results.ThreadDetail) -> Turn:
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
