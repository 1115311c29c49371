"""What Tab offers in the chat: commands, their arguments, and paths."""

import os
import re
from collections.abc import AsyncGenerator, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document

from sessiond.cli.chat.thread_choice import other_threads
from sessiond.cli.render.output import gist, short_id
from sessiond.core.errors import SessiondError
from sessiond.core.text import printable

if TYPE_CHECKING:
    from sessiond.cli.chat.repl import Chat

_MOST = 200
_NAME = re.compile(r"/[a-z]*", re.IGNORECASE)
_SHELL_WORD = re.compile(r"""(?:[^\s\\'"]|\\.?|'[^']*+'?|"[^"]*+"?)++""")
_QUOTING = re.compile(r"""\\(.?)|'([^']*+)'?|"([^"]*+)"?""")
_NEEDS_ESCAPE = re.compile(r"""[\s\\'"]""")


class ChatCompleter(Completer):
    """Completes a slash command, its argument, or a word of a message that starts like a path."""

    def __init__(self, chat: "Chat") -> None:
        self._chat = chat

    def get_completions(self, document: Document, _: CompleteEvent) -> Iterator[Completion]:
        """Offer what needs no answer from the daemon."""
        before = document.text_before_cursor
        command, space, argument = before.partition(" ")
        if _NAME.fullmatch(before):
            for name, each in self._chat.commands.by_name.items():
                if name.startswith(before[1:].lower()):
                    text = f"/{name} " if each.argument else f"/{name}"
                    yield Completion(text, -len(before), f"/{name}", each.meaning)
        elif command.lower() == "/attach" and space:
            yield from _attachable(argument)
        elif (word := document.get_word_before_cursor(WORD=True)).startswith(
            ("/", "~/", "./", "../")
        ):
            for path, name in _paths(word):
                yield Completion(path, -len(word), name)

    async def get_completions_async(
        self, document: Document, complete_event: CompleteEvent
    ) -> AsyncGenerator[Completion, None]:
        for completion in self.get_completions(document, complete_event):
            yield completion
        command, space, argument = document.text_before_cursor.partition(" ")
        offers: list[tuple[str, str]] = []
        with suppress(SessiondError):  # The command itself will say what is wrong.
            offers = await self._arguments(command.lower()) if space else []
        typed = argument.strip().casefold()
        found = [each for each in offers if each[0].casefold().startswith(typed)]
        found = found or [each for each in offers if typed in " ".join(each).casefold()]
        for value, meaning in found[:_MOST]:
            shown = printable(gist(meaning, 40))
            yield Completion(printable(value), -len(argument), display_meta=shown)

    async def _arguments(self, command: str) -> list[tuple[str, str]]:
        """List what a command may be given, each with a few words about it."""
        chat = self._chat
        match command:
            case "/model":
                return [(each.model, "") for each in (await chat.host.list_models()).models]
            case "/resume":
                threads = await other_threads(chat.host, chat.thread.id, chat.identity)
                return [(short_id(each.thread_id) or "", each.title or "") for each in threads]
            case "/forget":
                memories = await chat.memories()
                return [(short_id(each.memory_id) or "", each.text) for each in memories]
            case "/generations":
                return [(str(each.number), each.reason) for each in await chat.thread.generations()]
            case "/detach":
                return [(each.name, "") for each in chat.files]
        return []


def _attachable(argument: str) -> Iterator[Completion]:
    """Complete the last path, whether its spaces are escaped, in quotes or bare."""
    word, found = argument.lstrip(), []
    if " " in word:
        found = _paths(word)
    if not found:
        ending = (each[0] for each in _SHELL_WORD.finditer(argument) if each.end() == len(argument))
        word = next(ending, "")
        found = _paths(_QUOTING.sub(lambda quoted: "".join(quoted.groups("")), word))
    for path, name in found:
        yield Completion(_NEEDS_ESCAPE.sub(r"\\\g<0>", path), -len(word), name)


def _paths(typed: str) -> list[tuple[str, str]]:
    """List the paths that start with `typed`, each with its last part."""
    if typed == "~":
        return [("~/", "~/")]
    start, names = typed.rpartition("/")[2], []
    folder = typed.removesuffix(start)
    with suppress(OSError, RuntimeError, ValueError), os.scandir(Path(folder).expanduser()) as all_:
        for entry in all_:
            is_shown = entry.name.isprintable() and (start or not entry.name.startswith("."))
            if is_shown and entry.name.startswith(start):
                names.append(f"{entry.name}/" if entry.is_dir() else entry.name)
    return [(folder + name, name) for name in sorted(names)[:_MOST]]
