"""What the provider's cache will make of a thread's next request, and so what its input costs."""

from dataclasses import dataclass

from sessiond.config.resolve import Agent
from sessiond.core.clock import Clock
from sessiond.core.generations import Generation
from sessiond.core.threads import LastCall
from sessiond.core.usage import Usage
from sessiond.prompt import cache_misses
from sessiond.providers.catalogue.lookup import Catalogue
from sessiond.runtime.state.live_thread import LiveThread
from sessiond.store.database import Database
from sessiond.store.queries import generations


@dataclass(frozen=True)
class CacheForecast:
    """A request's expected usage, and how it differs from the thread's last call."""

    last: LastCall | None
    difference: str | None
    idle_ms: int | None
    expired: bool
    expected: Usage

    def miss(self, reported: Usage) -> str | None:
        """Name the reason for a cache miss, or return None if there was no miss to explain."""
        return cache_misses.explain(self.difference, self.last, self.expired, reported)

    def uncompacted(self, reported: Usage, tokens: int, unsent: int) -> Usage:
        """Estimate a call's usage had its thread never been compacted.

        It had `tokens` of input, and compaction had taken out `unsent` more.
        """
        whole, cached = tokens + unsent, 0
        is_lost = self.difference not in (None, "recall", "memory", "summary", "messages")
        has_cache = reported.cached_tokens is not None and self.miss(reported) not in (
            "idle",
            "provider",
        )
        if self.last and has_cache and not is_lost:
            cached = min(whole, self.last["tokens"] + self.last.get("unsent", 0))
        written = whole - cached if reported.cache_write_tokens else 0
        return Usage(whole, cached, reported.output_tokens, None, written)


class CacheForecaster:
    """Predicts how much of a thread's next request the provider's cache will serve."""

    def __init__(self, *, clock: Clock, database: Database, catalogue: Catalogue) -> None:
        self._clock = clock
        self._database = database
        self._catalogue = catalogue

    async def forecast(
        self, live: LiveThread, head: Generation, agent: Agent, tokens: int
    ) -> CacheForecast:
        """Predict the next request's cached tokens and cost. `tokens` is its size, by our count."""
        profile, last = agent.model.profile, live.thread.last_call
        scale = live.thread.token_scale
        whole, cached, difference, idle_ms, expired = round(tokens * scale), 0, None, None, False
        if last:
            number, idle_ms = last["generation"], max(0, self._clock.now() - last["at"])
            expired, old = idle_ms >= profile.cache_ttl_s * 1000, head
            if number != head.number:
                sealed = await self._database.read(generations.get, live.thread.pk, number)
                old = sealed or head
            note_kept = (
                last["note_depth"] is None
                or last["note_depth"] in (await live.head_messages()).notes
            )
            difference = cache_misses.first_difference(old, head, note_kept)
            if not expired:
                cached = min(whole, cache_misses.shared_tokens(head, difference, last, scale))
        written = whole - cached if profile.cache_marks else 0
        expected = self._catalogue.priced(agent.model, Usage(whole, cached, 0, None, written))
        return CacheForecast(last, difference, idle_ms, expired, expected)
