"""Asks servers about their models, and keeps their answers across restarts."""

import json
import logging
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import anyio
from anyio.abc import TaskGroup

from sessiond.config.models import Model
from sessiond.core import jsontext, workers
from sessiond.core.clock import Clock
from sessiond.core.errors import ProviderError, loggable
from sessiond.providers import http
from sessiond.providers.catalogue import listing
from sessiond.providers.catalogue.listing import Facts, Listing
from sessiond.providers.endpoints import Endpoints
from sessiond.providers.formats.registry import wire_of
from sessiond.providers.formats.request_base import encoded

log = logging.getLogger(__name__)

_WAIT_S, _TIMEOUT_S = 2.0, 30.0
_RETRY_MS, _FRESH_MS = 60_000, 24 * 3_600_000
_LOAD_ON_DEMAND = ("ollama", "lmstudio")
"""Servers that know a model's window only once a call has loaded it."""


@dataclass
class _Inquiry:
    """One round of questions to a server, and when the next is due."""

    again_at: int
    done: anyio.Event = field(default_factory=anyio.Event)


class ServerLists:
    """What each server has said of its models. With no `endpoints`, it has only what is stored."""

    def __init__(
        self, folder: Path, endpoints: Endpoints | None, clock: Clock, tasks: TaskGroup
    ) -> None:
        self.version = 0
        """Rises whenever a list changes."""
        self._folder = folder
        self._endpoints = endpoints
        self._clock = clock
        self._tasks = tasks
        self._lists: dict[str, Listing] = {}
        self._inquiries: dict[tuple[str, str], _Inquiry] = {}
        self._writing = anyio.Lock()

    def forget(self) -> None:
        """Have each server asked again. What it last said stands until it answers."""
        self._inquiries.clear()

    def of(self, model: Model) -> Listing:
        """Return the list of a model's server."""
        return self._lists.get(model.profile.base_url, {})

    def facts(self, model: Model) -> Facts:
        listed = self.of(model)
        if name := listing.listed_id(listed, model.id):
            return listed[name]
        answers_to_any_name = len(listed) == 1 and model.profile.server not in _LOAD_ON_DEMAND
        return next(iter(listed.values())) if answers_to_any_name else {}

    async def load(self, model: Model) -> None:
        """Read what is stored of a model's server, once."""
        if (url := model.profile.base_url) not in self._lists:
            stored = await workers.run(self._read, url)
            self._lists.setdefault(url, stored)
            self.version += bool(stored)

    async def refresh_if_due(self, model: Model) -> None:
        """Ask a model's server in the background. Wait a moment, if the answer may matter now."""
        kind = model.profile.server
        key = (model.profile.base_url, model.id if kind == "ollama" else "")
        last = self._inquiries.get(key)
        awaits_loading = (
            kind in _LOAD_ON_DEMAND
            and "context_window" not in {*model.configured, *self.facts(model)}
            and last is not None
            and last.done.is_set()
            and bool(self.of(model))
        )
        if self._endpoints and (not last or awaits_loading or self._clock.ticks() > last.again_at):
            self._inquiries[key] = inquiry = _Inquiry(self._clock.ticks() + _RETRY_MS)
            self._tasks.start_soon(self._inquire, model, inquiry)
            # A local server may have been started again with another window.
            if awaits_loading or (not last and (kind or not self.of(model))):
                with anyio.move_on_after(_WAIT_S):
                    await inquiry.done.wait()

    async def refresh(self, model: Model, timeout_s: float = _TIMEOUT_S) -> None:
        """Ask a model's server now, and store its answer. Raises if it gives none."""
        if self._endpoints is None:
            return
        url = model.profile.base_url
        found = await _ask(await self._endpoints.of(model), model, timeout_s, self._clock)
        # What only a loaded model shows is kept while it is not loaded.
        found = {name: self.of(model).get(name, {}) | facts for name, facts in found.items()}
        if found and found != self.of(model):
            self._lists[url] = found
            self.version += 1
            async with self._writing:
                await workers.run(self._write, url, self._lists[url])

    async def _inquire(self, model: Model, inquiry: _Inquiry) -> None:
        try:
            await self.refresh(model)
            inquiry.again_at = self._clock.ticks() + _FRESH_MS
        except Exception as error:
            log.info("[provider] no list of models from %r: %s", model.provider, loggable(error))
        inquiry.done.set()

    def _file(self, url: str) -> Path:
        return self._folder / f"{jsontext.fingerprint(url)}.json"  # The address may hold a key.

    def _read(self, url: str) -> Listing:
        with suppress(OSError, ValueError, TypeError, AttributeError):  # It will be fetched again.
            stored = json.loads(self._file(url).read_bytes())
            return {name: listing.valid(**facts) for name, facts in stored.items()}
        return {}

    def _write(self, url: str, found: Listing) -> None:
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            self._file(url).write_bytes(encoded(found))
        except OSError as error:
            log.warning("[provider] a list of models could not be stored: %s", error.strerror)


async def _ask(endpoint: http.Endpoint, model: Model, timeout_s: float, clock: Clock) -> Listing:
    """Fetch a server's list of models, and add what the pages of its own kind say."""
    kind, root = model.profile.server, str(endpoint.client.base_url).removesuffix("v1/")

    async def page(path: str, body: bytes | None = None) -> str:
        with suppress(ProviderError):  # An older version lacks it.
            return await http.fetch(endpoint, root + path, timeout_s, clock, body)
        return ""

    text = await http.fetch(endpoint, wire_of(model).models_page, timeout_s, clock)
    found = await workers.run(listing.read_listing, text)
    more: Listing = {}
    if kind == "lmstudio":
        more = listing.read_listing(await page("api/v0/models"))
    elif kind == "ollama":
        if name := listing.listed_id(found, model.id):
            found[name] |= listing.read_ollama_model(
                await page("api/show", encoded({"model": name}))
            )
        more = listing.read_ollama_loaded(await page("api/ps"))
    elif len(found) == 1 and (kind == "llamacpp" or listing.is_llama_cpp(text)):
        more = dict.fromkeys(found, listing.read_llama_cpp_props(await page("props")))
    return {name: facts | more.get(name, {}) for name, facts in found.items()}
