"""Starts a worker process for each embedded model on first use, and ends it with the daemon."""

import importlib.util
import json
import logging
import secrets
from dataclasses import dataclass, field
from pathlib import Path

import anyio
from anyio.abc import Process, TaskGroup
from anyio.streams.buffered import BufferedByteReceiveStream

from sessiond.config.extras import how_to_get
from sessiond.config.models import Model
from sessiond.core import workers
from sessiond.core.errors import ProviderError, loggable
from sessiond.platform import frozen, processes
from sessiond.providers import http, network
from sessiond.providers.local.priority import Priority
from sessiond.providers.types import Listener

log = logging.getLogger(__name__)

_NEEDS = ("xllamacpp", "huggingface_hub", "gguf")


def check_installed() -> None:
    if not all(importlib.util.find_spec(name) for name in _NEEDS):
        raise ProviderError(
            "The embedded model needs the `local` extra.",
            f"{how_to_get('local')}, or name another model.",
        )
    if not frozen.can_run_modules():
        raise ProviderError(
            "This app was frozen without sessiond's hook, so it cannot start the embedded model.",
            "Freeze it with PyInstaller, or name another model.",
        )


@dataclass
class _Worker:
    """The state of one model's process: who waits for it, and its endpoint or its error."""

    settled: anyio.Event = field(default_factory=anyio.Event)
    listeners: list[Listener] = field(default_factory=list)
    endpoint: http.Endpoint | None = None
    error: ProviderError = field(
        default_factory=lambda: ProviderError(
            "The embedded model's process ended before it was ready.",
            "Check that the model is a GGUF file that llama.cpp supports, and fits in memory.",
        )
    )


class LocalModels:
    """Runs one worker process for each embedded model that is in use."""

    def __init__(self, tasks: TaskGroup, folder: Path, offline: bool) -> None:
        self.priority = Priority()
        self._tasks = tasks
        self._folder = folder
        self._offline = offline
        self._workers: dict[str, _Worker] = {}

    async def endpoint(self, model: Model, listener: Listener) -> http.Endpoint:
        """Return a model's endpoint, starting its worker if need be.

        A caller that gives up does not stop the download.
        """
        if model.id not in self._workers:
            self._workers[model.id] = _Worker()
            self._tasks.start_soon(self._supervise, model, self._workers[model.id])
        worker = self._workers[model.id]
        worker.listeners.append(listener)
        try:
            await worker.settled.wait()
        finally:
            worker.listeners.remove(listener)
        if worker.endpoint is None:
            raise worker.error
        return worker.endpoint

    async def _supervise(self, model: Model, worker: _Worker) -> None:
        try:
            check_installed()
            command = frozen.module_command("sessiond.providers.local.worker")
            # Its stderr is discarded, because llama.cpp's log can quote prompts.
            process = await processes.start_worker(command)
            try:
                await self._follow(process, model, worker)
            finally:
                await _end(process)
        except ProviderError as error:
            worker.error = error
        except Exception as error:
            log.warning("[local] the worker for %r ended: %s", model.id, loggable(error))
        finally:
            del self._workers[model.id]  # The next call starts a new one.
            worker.settled.set()

    async def _follow(self, process: Process, model: Model, worker: _Worker) -> None:
        assert process.stdin and process.stdout
        key = secrets.token_hex(16)
        orders = {
            "model": model.id,
            "folder": str(self._folder),
            "offline": self._offline,
            "context_window": model.context_window,
            "tools": model.profile.tools,
            "key": key,
        }
        await process.stdin.send(json.dumps(orders).encode() + b"\n")
        reports = BufferedByteReceiveStream(process.stdout)
        while "address" not in (report := json.loads(await reports.receive_until(b"\n", 65536))):
            if "error" in report:
                raise ProviderError(report["error"], report["hint"])
            for listener in worker.listeners:
                listener.loading(report["stage"], report["done"], report["total"])
        log.info("[local] ready model=%r pid=%d", model.id, process.pid)
        origin, socket = report["address"], None
        if origin.startswith("unix://"):
            origin, socket = "http://localhost", origin.removeprefix("unix://")
        client = await workers.run(network.new_client, f"{origin}/v1", socket)
        async with client:
            worker.endpoint = http.Endpoint(client, key, {"authorization": f"Bearer {key}"})
            worker.settled.set()
            await process.wait()


async def _end(process: Process) -> None:
    """End a worker by closing its input, its cue to tidy up. If it lingers, it is killed."""
    with anyio.move_on_after(3, shield=True):
        await process.aclose()
