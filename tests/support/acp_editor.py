"""An editor on the official SDK's client, with real files and processes, and ACP's own schema.

The SDK takes seconds to import, so tests import this module when they run, not at collection.
"""

import asyncio
import json
import os
import signal
import sys
from collections import deque
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import Path
from socket import socketpair
from unittest import mock

import acp
import anyio
import jsonschema
from acp import schema

from sessiond import AsyncClient
from sessiond.bridges.acp.agent import serve
from sessiond.bridges.binding import Binding
from tests.support.samples import data_folder

EVERYTHING = schema.ClientCapabilities(
    fs=schema.FileSystemCapabilities(read_text_file=True, write_text_file=True), terminal=True
)


class Editor:
    """`answers` are the kinds of option that its user picks. With none left, the user is away."""

    def __init__(self):
        self.frames, self.answers, self.terminals, self.withdrawn = [], deque(), [], 0
        self._seen = 0
        self._observers = [lambda event: self.frames.append(event.message)]

    @asynccontextmanager
    async def spawning(self, env, *flags):
        """With the bridge as a process."""
        command = (sys.executable, "-m", "sessiond", "acp", *flags)
        patient = {"shutdown_timeout": 30, "stderr": asyncio.subprocess.PIPE}
        async with acp.spawn_agent_process(
            self, *command, env=env, observers=self._observers, transport_kwargs=patient
        ) as (agent, process):
            self.hello = await agent.initialize(1, EVERYTHING)
            yield agent
        assert (process.returncode, await process.stderr.read()) == (0, b"")

    @asynccontextmanager
    async def running(self, identity="default"):
        """With the bridge on this event loop, behind a socket that stands for its stdio."""
        (reader, writer), its = [await asyncio.open_connection(sock=end) for end in socketpair()]
        on_socket = partial(acp.run_agent, input_stream=its[1], output_stream=its[0])
        with mock.patch("acp.run_agent", on_socket):
            async with AsyncClient() as host:
                bridge = asyncio.create_task(serve(Binding(host, identity, "default", None)))
                agent = acp.connect_to_agent(self, writer, reader, observers=self._observers)
                try:
                    self.hello = await agent.initialize(1, EVERYTHING)
                    yield agent
                finally:
                    await agent.close()
                    # Closing a socket with unread data would reset its peer. A pipe just ends.
                    writer.write_eof()
                    draining = asyncio.create_task(reader.read())
                    try:
                        await bridge
                    finally:
                        its[1].close()
                        await draining
                        writer.close()

    def sent(self, method):
        return [frame["params"] for frame in self.frames if frame.get("method") == method]

    def updates(self):
        """Those since the last look."""
        updates = [params["update"] for params in self.sent("session/update")]
        new, self._seen = updates[self._seen :], len(updates)
        return new

    async def until(self, check):
        with anyio.fail_after(30):
            while not check():
                await anyio.sleep(0.01)

    async def session_update(self, **_):
        pass

    async def request_permission(self, options, **_):
        try:
            await self.until(lambda: self.answers)
        except asyncio.CancelledError:
            self.withdrawn += 1
            raise
        if (kind := self.answers.popleft()) == "cancelled":
            return schema.RequestPermissionResponse(outcome=schema.DeniedOutcome(outcome=kind))
        chosen = next(option.option_id for option in options if option.kind == kind)
        return schema.RequestPermissionResponse(outcome=schema.AllowedOutcome(option_id=chosen))

    async def read_text_file(self, path, line, limit, **_):
        if not Path(path).exists():
            raise acp.RequestError.resource_not_found(path)
        lines = Path(path).read_text().splitlines(keepends=True)
        return schema.ReadTextFileResponse(content="".join(lines[(line or 1) - 1 :][:limit]))

    async def write_text_file(self, path, content, **_):
        Path(path).write_text(content)
        return schema.WriteTextFileResponse()

    async def create_terminal(self, command, args, cwd, **_):
        pipe = asyncio.subprocess.PIPE
        self.terminals.append(
            await asyncio.create_subprocess_exec(
                command, *args, cwd=cwd, stdout=pipe, start_new_session=True
            )
        )
        return schema.CreateTerminalResponse(terminal_id=str(len(self.terminals) - 1))

    async def wait_for_terminal_exit(self, terminal_id, **_):
        status = await self.terminals[int(terminal_id)].wait()
        return schema.WaitForTerminalExitResponse(exit_code=max(status, 0))

    async def terminal_output(self, terminal_id, **_):
        output = await self.terminals[int(terminal_id)].stdout.read()
        return schema.TerminalOutputResponse(output=output.decode(), truncated=False)

    async def kill_terminal(self, terminal_id, **_):
        if (process := self.terminals[int(terminal_id)]).returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            await process.wait()

    release_terminal = kill_terminal


def text_block(text):
    return schema.TextContentBlock(text=text)


def said(updates, kind="agent_message_chunk"):
    return "".join(u["content"].get("text", "") for u in updates if u["sessionUpdate"] == kind)


def calls(updates):
    """Each tool call, as the editor shows it once all the updates are applied."""
    found = {}
    for update in updates:
        if update["sessionUpdate"] == "tool_call":
            assert update["toolCallId"] not in found
            found[update["toolCallId"]] = update
        elif update["sessionUpdate"] == "tool_call_update":
            found[update["toolCallId"]] = found[update["toolCallId"]] | update
    return list(found.values())


def check_frames(frames):
    """Against each method's own definition, since the root takes anything as an extension."""
    definitions = json.loads((data_folder("acp") / "schema.json").read_text())["$defs"]
    names = {
        (body["x-method"], name.endswith("Response")): name
        for name, body in definitions.items()
        if "x-method" in body
    }
    waiting = {}  # Each side counts its own ids. Of two alike, the later is answered first.
    for frame in frames:
        assert frame["jsonrpc"] == "2.0"
        if "method" in frame:
            name, value = names[frame["method"], False], frame["params"]
            if "id" in frame:
                waiting.setdefault(frame["id"], []).append(frame["method"])
        else:
            method = waiting[frame["id"]].pop()
            name = "Error" if "error" in frame else names[method, True]
            value = frame.get("error") or frame["result"]
        validator = jsonschema.Draft202012Validator({"$defs": definitions, **definitions[name]})
        assert not [error.message for error in validator.iter_errors(value)], frame
