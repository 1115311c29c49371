"""The way to every model: finds its endpoint, retries within bounds and prices the call."""

import logging
import os
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import count

import anyio
from anyio.abc import TaskGroup

from sessiond.config.models import Model
from sessiond.config.presets import LOCAL
from sessiond.config.settings import ModelSettings
from sessiond.core.clock import Clock
from sessiond.core.errors import ContextOverflow, ProviderError, loggable
from sessiond.core.usage import Prices, Usage
from sessiond.providers import errors, http
from sessiond.providers.formats import registry
from sessiond.providers.formats.request_base import has_long_ttl
from sessiond.providers.local.supervisor import LocalModels
from sessiond.providers.loops import LoopGuard, RepeatingReply
from sessiond.providers.model_list import Listing, look_up, read_listing
from sessiond.providers.types import Listener, Reply

log = logging.getLogger(__name__)

_LISTING_WAIT_S, _LISTING_TIMEOUT_S = 2.0, 30.0
_LISTING_RETRY_MS = 60_000


class Gateway:
    """Makes every model call: finds the endpoint, retries within bounds and prices the usage."""

    def __init__(self, local: LocalModels, clock: Clock, tasks: TaskGroup) -> None:
        self._local = local
        self._clock = clock
        self._tasks = tasks
        self._endpoints: dict[tuple[object, ...], http.Endpoint] = {}
        self._connecting = anyio.Lock()
        self._overflowed_at: dict[str, int] = {}
        self._listings: dict[str, Listing] = {}
        self._asked: dict[str, tuple[int, anyio.Event]] = {}

    def forget(self) -> None:
        """Forget what the servers have said, so that each is asked again after a reload."""
        self._overflowed_at, self._asked = {}, {}

    async def ensure_model_info(self, model: Model) -> None:
        """Ask the server for a window that the settings lack. Only the first call waits for it."""
        url, now = model.profile.base_url, self._clock.ticks()
        if model.profile.context_window or not model.profile.list_models:
            return
        is_first = url not in self._asked
        if is_first or (url not in self._listings and now > self._asked[url][0]):
            self._asked[url] = (now + _LISTING_RETRY_MS, anyio.Event())
            self._tasks.start_soon(self._fetch_listing, model, self._asked[url][1])
        if is_first:
            with anyio.move_on_after(_LISTING_WAIT_S):
                await self._asked[url][1].wait()

    def context_window(self, model: Model) -> int:
        """Return a model's context window, from the settings, the server or the default.

        It is less if an overflow has shown it to be.
        """
        known = model.profile.context_window or self._listed(model).context_window
        return min(known or model.context_window, self._overflowed_at.get(model.name, 2**62))

    def prices(self, model: Model) -> Prices | None:
        for table in (model.profile, self._listed(model)):
            if table.input_price is not None and table.output_price is not None:
                fresh, cached, written = (
                    table.input_price,
                    table.cached_price,
                    table.cache_write_price,
                )
                if written is None:
                    written = fresh * (2 if has_long_ttl(model) else 1.25)
                return Prices(
                    fresh, fresh if cached is None else cached, written, table.output_price
                )
        return None

    async def complete(
        self,
        model: Model,
        body: bytes,
        listener: Listener,
        attempts: int | None = None,
        in_background: bool = False,
    ) -> Reply:
        """Make one model call. On the embedded model, one `in_background` gives way to others."""
        call = partial(self._complete, model, body, listener, attempts)
        if model.provider != LOCAL:
            return await call()
        priority = self._local.priority
        return await (priority.background if in_background else priority.urgent)(call)

    async def _complete(
        self, model: Model, body: bytes, listener: Listener, attempts: int | None
    ) -> Reply:
        profile, wire = model.profile, registry.wire_of(model)
        guard = LoopGuard(listener) if profile.stop_loops else None
        listener = guard or listener
        attempts = min(attempts or profile.max_attempts, profile.max_attempts)
        for attempt in count(1):
            try:
                endpoint = await self._endpoint(model, listener)
                reply = await http.attempt(endpoint, wire, body, listener, profile, self._clock)
                break
            except RepeatingReply:
                assert guard
                # The server reported no usage, so the caps are given a guess at the cost.
                guess, prices = Usage(len(body) // 4, 0, len(guard.shown) // 4), self.prices(model)
                usage = Usage(cost=prices.of(guess) if prices else None)
                return Reply(guard.shown.rstrip(), (), False, False, usage, looped=True)
            except ProviderError as error:
                if isinstance(error, ContextOverflow) and "context_window" in error.details:
                    self._overflowed_at[model.name] = max(256, error.details["context_window"])
                wait = errors.retry_wait(error, attempt, attempts, profile)
                log.info("[provider] retrying model=%r after=%s", model.name, error.kind)
                listener.retrying(attempt, wait, error)
                await self._clock.sleep(wait)
        if guard:
            guard.release()
        if reply.usage.cost is None and (prices := self.prices(model)):
            return replace(reply, usage=replace(reply.usage, cost=prices.of(reply.usage)))
        return reply

    async def embed(self, model: Model, texts: Sequence[str]) -> tuple[list[list[float]], Usage]:
        endpoint, timeout_s = await self._endpoint(model, Listener()), model.profile.stall_timeout_s
        vectors, usage = await http.embed(endpoint, model.id, texts, timeout_s, self._clock)
        if usage.input_tokens is not None and model.profile.input_price is not None:
            usage = replace(usage, cost=usage.input_tokens * model.profile.input_price / 1e6)
        return vectors, usage

    async def post(self, model: Model, body: bytes, attempts: int) -> str:
        """Post to the model's address itself, with retries, for an API that does not stream."""
        endpoint, profile, attempt = await self._endpoint(model, Listener()), model.profile, 1
        while True:
            try:
                return await http.post(endpoint, profile.base_url, body, self._clock)
            except ProviderError as error:
                await self._clock.sleep(errors.retry_wait(error, attempt, attempts, profile))
                attempt += 1

    async def list_models(self, model: Model, timeout_s: float = _LISTING_TIMEOUT_S) -> Listing:
        endpoint = await self._endpoint(model, Listener())
        text = await http.list_models(endpoint, timeout_s, self._clock)
        return await anyio.to_thread.run_sync(read_listing, text)

    async def close(self) -> None:
        for endpoint in self._endpoints.values():
            await endpoint.client.aclose()

    def _listed(self, model: Model) -> ModelSettings:
        return look_up(self._listings.get(model.profile.base_url, {}), model.id)

    async def _fetch_listing(self, model: Model, done: anyio.Event) -> None:
        try:
            self._listings[model.profile.base_url] = await self.list_models(model)
        except Exception as error:
            log.info("[provider] no list of models from %r: %s", model.provider, loggable(error))
        done.set()

    async def _endpoint(self, model: Model, listener: Listener) -> http.Endpoint:
        if model.provider == LOCAL:
            return await self._local.endpoint(model, listener)
        profile = model.profile
        place = (profile.base_url, profile.api, profile.api_key_env, *profile.headers.items())
        if place not in self._endpoints:
            async with self._connecting:
                if place not in self._endpoints:
                    key = _key(model)
                    client = await anyio.to_thread.run_sync(
                        http.new_client, registry.base_url(profile)
                    )
                    self._endpoints[place] = http.Endpoint(
                        client, key, registry.headers(profile, key)
                    )
        return self._endpoints[place]


def _key(model: Model) -> str | None:
    variable = model.profile.api_key_env
    key = os.environ.get(variable, "").strip() if variable else None
    if key is not None and not (key and key.isascii() and key.isprintable()):
        raise ProviderError(
            f"Provider {model.provider!r} needs a key, and {variable} holds none in the "
            "daemon's environment.",
            f"Set {variable}, run `sessiond stop`, and start the daemon again from that shell.",
        )
    return key
