"""The editor's files and terminal, as tools for the model.

Everything goes through the editor, so the model sees unsaved changes and the user sees what runs.
"""

import os
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import anyio
from acp import RequestError, schema

from sessiond.bridges.acp.editor import Editor
from sessiond.core.jsontext import Json
from sessiond.core.text import one_line, printable, shorten
from sessiond.platform.terminal import SHELL, SHELL_NAME

Show = Callable[[Any], Awaitable[None]]
"""Puts a diff or a terminal in the call's place in the editor."""

_COMMAND_S = 120
_MAX_OUTPUT_BYTES = 2**20
_CLEAN_UP_S = 2.0


class Failed(Exception):
    """A call of one of the editor's tools failed.

    The message becomes the call's result, so it is worded for the model.
    """


@dataclass(frozen=True)
class Face:
    """How a call looks in the editor."""

    title: str
    kind: schema.ToolKind = "other"
    locations: list[schema.ToolCallLocation] | None = None


class Workspace:
    """Runs the file and terminal tools through the editor, as far as it supports them."""

    def __init__(self, editor: Editor, folder: Path, offered: schema.ClientCapabilities) -> None:
        self._editor = editor.connection
        self._session_id = editor.session_id
        self._folder = folder
        self._writing = anyio.Lock()
        reads, writes = (
            bool(offered.fs and offered.fs.read_text_file),
            bool(offered.fs and offered.fs.write_text_file),
        )
        usable = {
            "read_file": reads,
            "write_file": writes,
            "edit_file": reads and writes,
            "run_command": offered.terminal,
        }
        self.tools = {each["name"]: each for each in _functions(folder) if usable[each["name"]]}

    def face(self, name: str, arguments: Json) -> Face:
        """Choose a call's title, kind and locations.

        The arguments may be any that a model wrote.
        """
        path, command = arguments.get("path"), arguments.get("command")
        if name == "run_command" and isinstance(command, str):
            return Face(printable(command), "execute")
        if name in ("read_file", "write_file", "edit_file") and isinstance(path, str):
            whole, verb = self._path(arguments), name.partition("_")[0].title()
            shown = whole.relative_to(self._folder) if self._is_inside(whole) else _real(whole)
            place = [schema.ToolCallLocation(path=str(whole))]
            return Face(printable(f"{verb} {shown}"), "read" if verb == "Read" else "edit", place)
        return Face(shorten(one_line(name), 200))

    def is_outside(self, name: str, arguments: Json) -> bool:
        return name != "run_command" and not self._is_inside(self._path(arguments))

    async def preview(self, name: str, arguments: Json) -> schema.FileEditToolCallContent | None:
        """Return the diff of a call. Nothing outside the project is read before the user agrees."""
        if name not in ("write_file", "edit_file"):
            return None
        if not self.is_outside(name, arguments):
            return await self._diff(name, arguments)
        return schema.FileEditToolCallContent(
            path=str(self._path(arguments)),
            old_text=arguments["old_text"] if name == "edit_file" else None,
            new_text=arguments["new_text" if name == "edit_file" else "content"],
        )

    async def run(self, name: str, arguments: Json, show: Show) -> str:
        if name == "run_command":
            seconds = arguments.get("timeout_s", _COMMAND_S)
            return await self._execute(arguments["command"], seconds, show)
        if name == "read_file":
            lines = {key: arguments.get(key) for key in ("line", "limit")}
            return await self._read(self._path(arguments), **lines) or "(empty)"
        async with self._writing:  # Or two edits of one file would each undo the other.
            diff = await self._diff(name, arguments)
            await self._editor.write_text_file(self._session_id, diff.path, diff.new_text)
        await show(diff)
        return f"Wrote {diff.path}."

    def _path(self, arguments: Json) -> Path:
        return Path(os.path.normpath(self._folder / arguments["path"]))

    def _is_inside(self, path: Path) -> bool:
        """Whether a path is really in the project. A link in the project may lead out of it."""
        real = os.path.realpath
        return path.is_relative_to(self._folder) and Path(real(path)).is_relative_to(
            real(self._folder)
        )

    async def _read(self, path: Path, line: int | None = None, limit: int | None = None) -> str:
        return (await self._editor.read_text_file(self._session_id, str(path), line, limit)).content

    async def _diff(self, name: str, arguments: Json) -> schema.FileEditToolCallContent:
        path, old = self._path(arguments), None
        if name == "edit_file":
            old = await self._read(path)
            if (count := old.count(arguments["old_text"])) != 1:
                raise Failed(
                    f"Not changed: old_text occurs {count} times in the file, and must occur once. "
                    "Read the file, and quote enough of it exactly."
                )
            new = old.replace(arguments["old_text"], arguments["new_text"])
        else:
            new = arguments["content"]
            if "read_file" in self.tools:
                with suppress(RequestError):  # It is a new file.
                    old = await self._read(path)
        return schema.FileEditToolCallContent(path=str(path), old_text=old, new_text=new)

    async def _execute(self, command: str, seconds: float, show: Show) -> str:
        editor = self._editor
        made = await editor.create_terminal(
            self._session_id,
            SHELL[0],
            [*SHELL[1:], command],
            cwd=str(self._folder),
            output_byte_limit=_MAX_OUTPUT_BYTES,
        )
        terminal, ended = (self._session_id, made.terminal_id), None
        try:
            await show(schema.TerminalToolCallContent(terminal_id=made.terminal_id))
            with anyio.move_on_after(seconds):
                ended = await editor.wait_for_terminal_exit(*terminal)
            if ended is None:
                await editor.kill_terminal(*terminal)
            printed = await editor.terminal_output(*terminal)
        finally:  # Releasing a terminal ends its command.
            with (
                anyio.move_on_after(_CLEAN_UP_S, shield=True),
                suppress(RequestError, ConnectionError),
            ):
                await editor.release_terminal(*terminal)
        output = printed.output
        if printed.truncated:
            output = f"(The start was dropped.)\n{output}"
        if ended is None:
            raise Failed(f"{output}\n(Killed after {seconds:g} s.)".lstrip())
        if ended.exit_code != 0:
            how = f"Ended by {ended.signal}" if ended.signal else f"Exit status {ended.exit_code}"
            raise Failed(f"{output}\n({how}.)".lstrip())
        return output or "(no output)"


def _real(path: Path) -> Path:
    """Follow links, but not on another machine: to look there, Windows would sign in to it."""
    return path if path.drive.startswith("\\\\") else Path(os.path.realpath(path))


def _functions(folder: Path) -> list[Json]:
    def function(name: str, description: str, required: Json, **optional: Json) -> Json:
        parameters = {"type": "object", "properties": required | optional, "required": [*required]}
        return {"name": name, "description": description, "parameters": parameters}

    text, count = {"type": "string"}, {"type": "integer", "minimum": 1}
    path = {"path": text | {"description": f"Absolute, or relative to {folder}"}}
    return [
        function(
            "read_file",
            "Read a text file, or `limit` lines from `line`.",
            path,
            line=count,
            limit=count,
        ),
        function("write_file", "Create or replace a text file.", path | {"content": text}),
        function(
            "edit_file",
            "Replace the one occurrence of `old_text` in a file.",
            path | {"old_text": text, "new_text": text},
        ),
        function(
            "run_command",
            f"Run a {SHELL_NAME} command in {folder}, and wait for its output.",
            {"command": text},
            timeout_s=count | {"default": _COMMAND_S},
        ),
    ]
