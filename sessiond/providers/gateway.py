"""The way to every model: finds its endpoint, retries within bounds and prices the call."""

import logging
import os
from collections.abc import Sequence
from dataclasses import replace
from itertools import count

import anyio

from sessiond.config.presets import LOCAL
from sessiond.config.resolve import Model
from sessiond.config.settings import ModelSettings
from sessiond.core.clock import Clock
from sessiond.core.errors import ContextOverflow, ProviderError
from sessiond.core.usage import Usage
from sessiond.providers import failures, http
from sessiond.providers.exchange import Listener, Reply
from sessiond.providers.local.supervisor import LocalModels

log = logging.getLogger(__name__)


class Gateway:
    def __init__(self, local: LocalModels, clock: Clock) -> None:
        self._local = local
        self._clock = clock
        self._endpoints: dict[str, http.Endpoint] = {}
        self._connecting = anyio.Lock()
        self._reported_windows: dict[str, int] = {}

    def context_window(self, model: Model) -> int:
        """The configured window, or a smaller one that the server has reported."""
        return min(model.context_window, self._reported_windows.get(model.name, 2**62))

    async def complete(
        self, model: Model, body: bytes, listener: Listener, attempts: int | None = None
    ) -> Reply:
        profile = model.profile
        attempts = min(attempts or profile.max_attempts, profile.max_attempts)
        for attempt in count(1):
            try:
                endpoint = await self._endpoint(model, listener)
                reply = await http.attempt(
                    endpoint, body, listener, profile.stall_timeout_s, self._clock
                )
                break
            except ProviderError as error:
                if isinstance(error, ContextOverflow) and "context_window" in error.details:
                    self._reported_windows[model.name] = max(256, error.details["context_window"])
                wait = failures.retry_wait(error, attempt, attempts, profile)
                log.info("[provider] retrying model=%r after=%s", model.name, error.kind)
                listener.retrying(attempt, wait, error)
                await self._clock.sleep(wait)
        return replace(reply, usage=_priced(reply.usage, model.settings))

    async def embed(self, model: Model, texts: Sequence[str]) -> list[list[float]]:
        endpoint, timeout_s = await self._endpoint(model, Listener()), model.profile.stall_timeout_s
        return await http.embed(endpoint, model.id, texts, timeout_s, self._clock)

    async def close(self) -> None:
        for endpoint in self._endpoints.values():
            await endpoint.client.aclose()

    async def _endpoint(self, model: Model, listener: Listener) -> http.Endpoint:
        if model.provider == LOCAL:
            return await self._local.endpoint(model, listener)
        if model.provider not in self._endpoints:
            async with self._connecting:
                if model.provider not in self._endpoints:
                    key = _key(model)
                    client = await anyio.to_thread.run_sync(http.new_client, model.profile.base_url)
                    self._endpoints[model.provider] = http.Endpoint(client, key)
        return self._endpoints[model.provider]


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


def _priced(usage: Usage, prices: ModelSettings) -> Usage:
    """Fill in the cost from configured prices, unless the provider reported it."""
    if usage.cost is not None or usage.input_tokens is None or usage.output_tokens is None:
        return usage
    if prices.input_price is None or prices.output_price is None:
        return usage
    cached = usage.cached_tokens or 0
    cached_price = prices.input_price if prices.cached_price is None else prices.cached_price
    cost = (
        (usage.input_tokens - cached) * prices.input_price
        + cached * cached_price
        + usage.output_tokens * prices.output_price
    )
    return replace(usage, cost=cost / 1e6)
