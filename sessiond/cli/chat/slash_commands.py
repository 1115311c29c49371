"""The chat's slash commands."""

import re
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, NamedTuple

from sessiond.cli.chat import model_choice
from sessiond.cli.chat.attachments import paths_in
from sessiond.cli.chat.thread_choice import find_thread, pick_thread
from sessiond.cli.commands.memory import emit_memories, memory_among
from sessiond.cli.commands.usage import emit_totals, explain_total
from sessiond.cli.render import describe
from sessiond.cli.render.output import emit, percent, say
from sessiond.client.aio import CompactOptions
from sessiond.core.errors import InvalidParams, NotFound
from sessiond.core.suggestions import near_names
from sessiond.protocol import results

if TYPE_CHECKING:
    from sessiond.cli.chat.repl import Chat

COMMAND = re.compile(r"/([a-z]+)(?:\s+(.*))?", re.DOTALL | re.IGNORECASE)

_ALIASES = {"exit": "quit"}
_HELP_COLUMN = 24
_KEYS = {
    "Alt-Enter": 'start a new line; so does Enter after a \\, or between """ and """',
    "Ctrl-X Ctrl-E": "write the message in your editor",
    "Tab": "complete a command, its argument or a path",
    "Ctrl-R": "search what you typed before",
    "Ctrl-C": "cancel the reply, or clear the line",
}


class Command(NamedTuple):
    """A slash command, and its line of `/help`."""

    run: Callable[[str], Awaitable[None]]
    argument: str
    meaning: str


class SlashCommands:
    """Each `do_` method is a command, and its docstring is the command's line of `/help`."""

    def __init__(self, chat: "Chat") -> None:
        self.by_name: dict[str, Command] = {}
        self._chat = chat
        self._host = chat.host
        for name in vars(SlashCommands):
            if name.startswith("do_"):
                argument, _, meaning = (getattr(self, name).__doc__ or "").partition(": ")
                self.by_name[name[3:]] = Command(getattr(self, name), argument, meaning)

    async def run(self, name: str, argument: str) -> None:
        name = _ALIASES.get(name.lower(), name.lower())
        if name not in self.by_name:
            meant = near_names(name, self.by_name) or ["help"]
            raise InvalidParams(f"There is no command /{name}.", f"Try /{meant[0]}.")
        await self.by_name[name].run(argument.strip())

    async def do_attach(self, typed: str) -> None:
        """[PATH...]: send files with your next message, or list them"""
        if typed:
            self._chat.attach(paths_in(typed))
        elif names := [each.name for each in self._chat.files]:
            say(f"Your next message has {', '.join(names)}.")
        else:
            say("Nothing is attached. Write /attach PATH, or drop a file here.")

    async def do_detach(self, name: str) -> None:
        """[NAME]: take back an attached file, or all of them"""
        files = self._chat.files
        if not (gone := [each for each in files if name in ("", each.name)]):
            raise NotFound(
                f"{name or 'Nothing'} is {'not ' if name else ''}attached.",
                "/attach lists the files.",
            )
        self._chat.files = [each for each in files if each not in gone]
        say(f"Took back {', '.join(each.name for each in gone)}.")

    async def do_remember(self, text: str) -> None:
        """FACT: remember it, in this and every later thread"""
        text, scope = _needed(text, "/remember FACT"), self._chat.options["scope"]
        await self._host.add_memory(text, identity=self._chat.identity, scope=scope)
        say("Remembered.")

    async def do_memories(self, _: str) -> None:
        """: list what is remembered"""
        emit_memories(await self._chat.memories())

    async def do_forget(self, given: str) -> None:
        """MEMORY: forget one, by the start of its id"""
        known = await self._chat.memories()
        say(await self._host.forget_memory(memory_among(known, _needed(given, "/forget MEMORY"))))

    async def do_context(self, _: str) -> None:
        """: show what the model is sent, and its size"""
        context = await self._chat.thread.context()
        describe.emit_context(context)
        if context.memory_block:
            emit(context.memory_block)

    async def do_usage(self, _: str) -> None:
        """: show this thread's tokens and cost"""
        thread_id, identity = self._chat.thread.id, self._chat.identity
        if not (
            totals := await self._host.usage(by="total", identity=identity, thread_id=thread_id)
        ):
            say("No model has been called in this thread yet.")
            return
        by_model = await self._host.usage(by="model", identity=identity, thread_id=thread_id)
        emit_totals("model", by_model, totals[0])
        if self._chat.last_turn and self._chat.last_turn.thread_id == thread_id:
            emit(f"Last turn: {describe.turn_usage(self._chat.last_turn)}.")
        context = await self._chat.thread.context()
        share = percent(context.tokens / context.context_window)
        emit(f"Context: {context.tokens:,} of {context.context_window:,} tokens ({share}).")
        explain_total(totals[0])

    async def do_compact(self, instructions: str) -> None:
        """[FOCUS]: compact now"""
        # Asked for by hand, it should do something even in a short thread.
        context = await self._chat.thread.context()
        size = sum(segment.tokens for segment in context.segments if segment.name == "messages")
        planned = await self._host.compact_thread(
            self._chat.thread.id, CompactOptions(dry_run=True)
        )
        keep = None if planned.receipt else size // 4
        options = CompactOptions(keep_recent_tokens=keep, instructions=instructions or None)
        emit(describe.compaction(await self._host.compact_thread(self._chat.thread.id, options)))

    async def do_uncompact(self, _: str) -> None:
        """: undo the last compaction"""
        await self._chat.thread.uncompact()
        say("The compaction is undone.")

    async def do_generations(self, number: str) -> None:
        """[NUMBER]: list the thread's generations, or read one"""
        if number.isdecimal():
            describe.emit_messages(await self._chat.thread.read(generation=int(number[:9])))
        else:
            describe.emit_generations(await self._chat.thread.generations())

    async def do_pin(self, _: str) -> None:
        """: keep your last message verbatim through every compaction"""
        if not (own := await self._last_own_message()):
            raise NotFound("There is no message to pin.", "Send one first.")
        await self._chat.thread.pin(own.id)
        say("Pinned.")

    async def do_retry(self, _: str) -> None:
        """: answer your last message again"""
        await self._chat.show(self._chat.thread.regenerate(options=self._chat.turn_options))

    async def do_edit(self, text: str) -> None:
        """TEXT: replace your last message's text; its files stay"""
        _needed(text, "/edit TEXT")
        own = await self._last_own_message()
        kept = [part for part in (own and own.content) or () if part["type"] != "text"]
        await self._chat.send(text, self._chat.thread.edit, kept)

    async def do_model(self, name: str) -> None:
        """[PROVIDER/ID]: change this thread's model, or pick one"""
        current, can_ask = await self._chat.model(), self._chat.can_pick
        if can_ask and not name:
            chosen = await model_choice.pick_model(self._host, current)
        else:
            name = _needed(name, "/model PROVIDER/ID")
            chosen = await model_choice.check_name(self._host, name, current, can_ask)
        if chosen:
            await self._chat.thread.update(model=chosen)
        say(f"The model is now {chosen}." if chosen else f"The model is still {current}.")

    async def do_fork(self, _: str) -> None:
        """: go on in a copy of this thread"""
        await self._chat.enter(await self._chat.thread.fork())

    async def do_new(self, _: str) -> None:
        """: start a new thread"""
        await self._chat.enter(await self._host.create_thread(**self._chat.options))

    async def do_resume(self, given: str) -> None:
        """[THREAD]: go back to a thread, or pick one"""
        chat = self._chat
        if not chat.can_pick:
            chat.thread = await find_thread(self._host, given, chat.identity)
        elif picked := await pick_thread(self._host, given, chat.thread.id, chat.identity):
            chat.thread = picked
        else:
            return
        await chat.introduce()

    async def do_help(self, _: str) -> None:
        """: show this list"""
        rows = {f"/{name} {each.argument}": each.meaning for name, each in self.by_name.items()}
        for what, meaning in (rows | _KEYS).items():
            say(f"{what:<{_HELP_COLUMN}}{meaning}", indent=_HELP_COLUMN)
        say("To send a line that looks like a command, double its slash.")

    async def do_quit(self, _: str) -> None:
        """: leave (or Ctrl-D); the daemon stays"""
        raise EOFError

    async def _last_own_message(self) -> results.Message | None:
        for limit in (4, 500):
            for message in await self._chat.thread.read(order="newest", limit=limit):
                if message.author == "human":
                    return message
        return None


def _needed(argument: str, usage: str) -> str:
    if not argument:
        raise InvalidParams("That command needs more.", f"Write {usage}.")
    return argument
