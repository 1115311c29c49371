"""Clients that bring a throwaway host and a scripted model, and remove both when they close."""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

import anyio

from sessiond.client.aio import AsyncClient
from sessiond.client.sync import Client
from sessiond.core.errors import Unavailable
from sessiond.embedded.hosting import checked_tables
from sessiond.testing.model import ScriptedModel
from sessiond.testing.sandbox import SandboxedHost
from sessiond.testing.script import Step


class _Throwaway:
    """Owns the folder, the model and the host."""

    model: ScriptedModel
    home: Path
    """The host's folder, as for SESSIOND_HOME."""
    socket: Path
    """Where other clients can connect, once this one has."""

    def _make(self, steps: tuple[Step, ...], settings: dict[str, Any] | None) -> None:
        tables = checked_tables(settings)
        self.model = ScriptedModel(*steps)
        self._folder = TemporaryDirectory(prefix="sessiond-")
        self.home = Path(self._folder.name)
        self._host = SandboxedHost(self.home, self.model.url, tables)
        self.socket = self._host.paths.socket
        self._is_closed = False

    def _serve(self, client: AsyncClient) -> None:
        client._session.link.prepare = partial(anyio.to_thread.run_sync, self._start)

    def _start(self) -> None:
        if self._is_closed:
            raise Unavailable("This scripted host was closed, with its data.", "Make another.")
        self._host.start()

    def _remove(self) -> None:
        __tracebackhide__ = True
        self._is_closed = True
        with self.model, self._folder:
            self._host.stop()


class AsyncScriptedHost(_Throwaway, AsyncClient):
    """An `AsyncClient` of a real host in a temporary folder, whose models follow a script."""

    def __init__(self, *steps: Step, settings: dict[str, Any] | None = None) -> None:
        """`steps` begin the script. `settings` has the tables of config.toml."""
        self._make(steps, settings)
        super().__init__(self.socket)
        self._serve(self)

    async def __aenter__(self) -> Self:
        try:
            return await super().__aenter__()
        except BaseException:
            await self.close()
            raise

    async def close(self) -> None:
        """Stop the host and delete its folder. Raises if the script ran out, or itself raised."""
        with anyio.CancelScope(shield=True):
            await super().close()
            await anyio.to_thread.run_sync(self._remove)


class ScriptedHost(_Throwaway, Client):
    """The blocking form of `AsyncScriptedHost`."""

    def __init__(self, *steps: Step, settings: dict[str, Any] | None = None) -> None:
        self._make(steps, settings)
        super().__init__(self.socket)
        self._serve(self._inner)

    def close(self) -> None:
        """Stop the host and delete its folder. Raises if the script ran out, or itself raised."""
        __tracebackhide__ = True
        try:
            super().close()
        finally:
            self._remove()
