"""Keeps memories clean in the background: merges repeats, settles contradictions by date, and
retires what has passed. What a person wrote or pinned is never changed.

Each identity is visited once a day, and after its memories have changed. Steps that call a model
wait until the identity is idle, and each memory is compared with the others only once.
"""

import logging
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from datetime import date
from functools import partial

from sessiond.config.resolve import Agent
from sessiond.core import workers
from sessiond.core.clock import Clock, local_date
from sessiond.core.errors import Conflict, NotFound, SessiondError, loggable
from sessiond.core.memories import PASSED, Memory, is_a_persons, last_said_on
from sessiond.core.threads import Thread
from sessiond.memory import expiry
from sessiond.memory.service import MemoryService
from sessiond.memory.similarity import fingerprint, says_more
from sessiond.runtime.config import Config
from sessiond.runtime.memory.comparer import Match, MemoryComparer
from sessiond.runtime.usage.spending import UsageMeter
from sessiond.store.database import Database
from sessiond.store.queries import consolidation
from sessiond.store.search import history

log = logging.getLogger(__name__)

_LOOK_EVERY_S = 30.0
"""Timers stand still while a laptop sleeps, so it looks at the clock this often."""
_COMPARED_PER_VISIT = 20
_SOURCE_CHARS = 2000
_RETRY_MS = 3_600_000


class MemoryConsolidator:
    """Visits each identity in the background, to merge, outdate and retire its memories."""

    def __init__(
        self,
        memory_service: MemoryService,
        comparer: MemoryComparer,
        *,
        config: Config,
        clock: Clock,
        database: Database,
        meter: UsageMeter,
    ) -> None:
        self._memory_service = memory_service
        self._comparer = comparer
        self._due: dict[str, int] = {}
        self.working = database.mutex("consolidate")
        """Held for each step, so that the deletion of an identity can keep it out."""
        self._config = config
        self._clock = clock
        self._database = database
        self._meter = meter

    def changed(self, identity: str) -> None:
        """Schedule a visit to an identity, unless one is scheduled already."""
        self._due.setdefault(identity, 0)

    async def run(self) -> None:
        clock, swept_on = self._clock, ""
        while True:
            await clock.sleep(_LOOK_EVERY_S)
            if (today := local_date(clock.now(), clock.utc_offset())) != swept_on:
                with suppress(SessiondError):  # The database is down.
                    for identity in await self._database.read(consolidation.identities):
                        self.changed(identity)
                    swept_on = today
            for identity in [each for each, due in self._due.items() if due <= clock.now()]:
                del self._due[identity]
                try:
                    await self._visit(identity, date.fromisoformat(today))
                except Exception as error:
                    log.warning("[memory:consolidate] will try again: %s", loggable(error))
                    self._due[identity] = clock.now() + _RETRY_MS

    async def _visit(self, identity: str, today: date) -> None:
        thread, agent = await self._last_used(identity)
        if not agent.memory.consolidate:
            return
        stored = await self._memory_service.all(identity)
        if all(is_a_persons(memory) for memory in stored):
            return
        offset = self._clock.utc_offset()
        active = [memory for memory in stored if memory.status == "active"]
        for repeat, kept in await workers.run(_repeats, active):
            with suppress(Conflict, NotFound):
                await self._memory_service.merge(repeat.id, kept.id)
        for memory in await workers.run(_passed, active, today, offset):
            with suppress(Conflict, NotFound):
                await self._memory_service.retire(memory)
        if thread and agent.memory.extract:  # With no turn ever, its history runs up no bill.
            await self._compare_new(identity, stored)

    async def _compare_new(self, identity: str, stored: Sequence[Memory]) -> None:
        """Compare the next few memories that have not been compared yet.

        `stored` is in the order of first saving, so a count says how far this has got.
        """
        database = self._database
        first = await database.read(consolidation.compared, identity)
        for index in range(first, len(stored))[:_COMPARED_PER_VISIT]:
            async with self.working():
                thread, agent = await self._last_used(identity)
                if not thread:
                    return
                idle_at = thread.last_write_at + round(agent.extract_after_s * 1000)
                if thread.lock_holder or self._clock.now() < idle_at:
                    self._due[identity] = idle_at
                    return
                with suppress(Conflict, NotFound):
                    memory = await self._memory_service.get(stored[index].id)
                    await self._compare(memory, {each.id for each in stored[index:]}, thread, agent)
                await database.write(consolidation.set_compared, identity, index + 1)
        if len(stored) > first + _COMPARED_PER_VISIT:
            self.changed(identity)

    async def _compare(self, memory: Memory, later: set[str], thread: Thread, agent: Agent) -> None:
        """Compare a memory with those saved before it, and merge or outdate a match.

        Its source message is read too, since that may say "also" where the memory does not.
        """
        if memory.status != "active":
            return
        source_ids = [source.message_id for source in memory.sources[:1]]
        found = await self._database.read(history.of_identity, memory.identity, source_ids)
        said = "".join(message.text[:_SOURCE_CHARS] for message in found)
        ask = partial(self._meter.ask_briefly, thread, agent)
        match await self._comparer.match(memory, said, agent.summarizer.name, ask, later):
            case Match("same", other):
                await self._memory_service.merge(
                    *(each.id for each in _repeat_and_kept(memory, other))
                )
            case Match("changed", other):
                by_date = sorted((other, memory), key=lambda each: each.said_at)
                await self._memory_service.outdate(*(each.id for each in by_date))

    async def _last_used(self, identity: str) -> tuple[Thread | None, Agent]:
        """Find the thread that last had a turn, and its agent, whose model and caps apply."""
        if thread := await self._database.read(consolidation.last_used_thread, identity):
            with suppress(SessiondError):  # Its agent has left the config file.
                return thread, self._config.agent(thread)
        return None, self._config.agents.resolve("default", None, "")


def _repeats(active: Sequence[Memory]) -> list[tuple[Memory, Memory]]:
    """Pair each memory that differs from another only in its wording with the one to keep."""
    alike = defaultdict(list)
    for memory in active:
        alike[memory.scope, fingerprint(memory.text)].append(memory)
    pairs = []
    for group in alike.values():
        kept = max(group, key=lambda memory: (is_a_persons(memory), memory.said_at))
        pairs += [(each, kept) for each in group if each is not kept and not is_a_persons(each)]
    return pairs


def _repeat_and_kept(one: Memory, other: Memory) -> tuple[Memory, Memory]:
    """Order two memories as (repeat, kept). The fuller is kept or, of equals, a person's."""
    if says_more(one.text, other.text) != says_more(other.text, one.text):
        return (other, one) if says_more(one.text, other.text) else (one, other)
    return (other, one) if is_a_persons(one) else (one, other)


def _passed(active: Sequence[Memory], today: date, utc_offset: int) -> list[Memory]:
    return [
        memory
        for memory in active
        if not is_a_persons(memory)
        and PASSED not in memory.tags
        and (expiry.last_day(memory.text, last_said_on(memory, utc_offset)) or today) < today
    ]
