"""Learns memories from a thread's new messages, in the background, reading each message once."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from weakref import WeakKeyDictionary

import anyio

from sessiond.config.resolve import Agent
from sessiond.core import workers
from sessiond.core.breaker import back_off_ms
from sessiond.core.clock import Clock
from sessiond.core.errors import Conflict, NotFound, ProviderError, SessiondError, loggable
from sessiond.core.generations import Generation
from sessiond.core.memories import Memory, Source
from sessiond.core.messages import Message
from sessiond.core.statements import FRAME_MESSAGES
from sessiond.core.threads import Thread
from sessiond.memory import comparison, durability, extraction, languages
from sessiond.memory.extraction import Excerpt, Fact
from sessiond.memory.service import MemoryService
from sessiond.memory.similarity import says_more
from sessiond.providers.types import Prompt, Reply
from sessiond.runtime.memory.comparer import MemoryComparer
from sessiond.runtime.state.live_thread import LiveThread
from sessiond.runtime.state.thread_cache import ThreadCache
from sessiond.runtime.tasks import Tasks
from sessiond.runtime.usage.spending import UsageMeter
from sessiond.store.database import Database
from sessiond.store.queries import messages, retractions

log = logging.getLogger(__name__)

_BATCH_MESSAGES = 40
_TRIES_PER_BATCH = 3
"""A batch with no usable answer is then passed over, so that it cannot block the rest."""


def has_work(thread: Thread, agent: Agent) -> bool:
    """Whether a thread has messages to extract from. One that has had no turn is left alone."""
    wanted = agent.memory.extract and thread.is_remembered and thread.learn
    return wanted and thread.last_turn_at is not None and thread.length > thread.mined_length


@dataclass
class Learned:
    """The outcome of one extraction."""

    memory_ids: list[str] = field(default_factory=list)
    """The memories that were added or changed."""
    unusable: list[str] = field(default_factory=list)
    """The ids of the messages that were passed over, for want of a usable answer."""


class MemoryExtractor:
    """Asks a model for the facts in a thread's messages, and stores them as memories."""

    def __init__(
        self,
        cache: ThreadCache,
        memory_service: MemoryService,
        comparer: MemoryComparer,
        *,
        clock: Clock,
        database: Database,
        tasks: Tasks,
        meter: UsageMeter,
    ) -> None:
        self._cache = cache
        self._memory_service = memory_service
        self._comparer = comparer
        self._locks: WeakKeyDictionary[LiveThread, anyio.Lock] = WeakKeyDictionary()
        self._clock = clock
        self._database = database
        self._tasks = tasks
        self._meter = meter

    def lock(self, live: LiveThread) -> anyio.Lock:
        """Return the mutex held during a thread's extraction. Take it to wait for or block one."""
        return self._locks.setdefault(live, anyio.Lock())

    def before_fold(self, live: LiveThread, agent: Agent) -> None:
        """Start extracting, in the background, from messages that are about to be folded."""
        resting = self._clock.now() < live.thread.mining_retry_at

        async def extract() -> None:
            with suppress(SessiondError):  # Logged, and tried again when the thread is idle.
                async with self._cache.open(live.id) as same:
                    await self.extract(same, agent)

        if has_work(live.thread, agent) and not resting and not self.lock(live).locked():
            self._tasks.spawn("memory:extract", extract)

    async def extract(self, live: LiveThread, agent: Agent, again: bool = False) -> Learned:
        """Extract from the new messages, or all of them `again`. A failure stores a back-off."""
        learned = Learned()
        async with self.lock(live):
            if again:
                await self._advance(live, live.head, live.thread.mined_length, 0)
            end = live.thread.length
            while live.thread.is_remembered and live.thread.mined_length < min(
                end, live.thread.length
            ):
                try:
                    await self._extract_batch(live, agent, end, learned)
                except NotFound:
                    raise
                except extraction.Unusable:
                    await self._back_off(live, agent, "every answer was unusable", unusable=True)
                    raise ProviderError(
                        "The summarizer's answers were unusable: none stated a fact in the user's "
                        "words, or said that there was none.",
                        "Try again, or name a stronger summarizer_model.",
                    ) from None
                except SessiondError as error:
                    await self._back_off(live, agent, loggable(error))
                    raise
        return Learned(
            *(list(dict.fromkeys(ids)) for ids in (learned.memory_ids, learned.unusable))
        )

    async def _extract_batch(
        self, live: LiveThread, agent: Agent, end: int, learned: Learned
    ) -> None:
        head, start = live.head, live.thread.mined_length
        stop = min(end, live.thread.length, start + _BATCH_MESSAGES)
        excerpts = await self._excerpts(head, range(start, stop))
        usual = languages.language_of(" ".join(each.text for each in excerpts)) or languages.ENGLISH
        unusable: list[str] = []
        before = len(learned.memory_ids)
        for done, excerpt in enumerate(excerpts):
            try:
                question = extraction.question(
                    excerpt, languages.language_of(excerpt.text) or usual
                )
                reply = await self._ask(live, agent, question)
                noted = await workers.run(extraction.facts, reply, excerpt)
                found = [await self._doubted_if_passing(live, agent, fact) for fact in noted]
                if not (_is_on_branch(live, head, stop) and live.thread.is_remembered):
                    return
                learned.memory_ids += await self._learn_all(live, agent, excerpt, found)
            except extraction.Unusable:
                unusable.append(excerpt.source.id)
            except SessiondError:
                if done and not unusable:  # So that what was paid for is not asked again.
                    await self._advance(live, head, start, excerpt.source.depth)
                raise
        if unusable:
            if (
                len(unusable) == len(excerpts)
                and live.thread.unusable_answers + 1 < _TRIES_PER_BATCH
            ):
                raise extraction.Unusable
            learned.unusable += unusable
            log.warning(
                "[memory:extract] no usable answer thread=%s: %s", live.id, " ".join(unusable)
            )
        await self._advance(live, head, start, stop)
        log.info(
            "[memory:extract] thread=%s messages=%d questions=%d memories=%d",
            live.id,
            stop - start,
            len(excerpts),
            len(learned.memory_ids) - before,
        )

    async def _excerpts(self, head: Generation, depths: range) -> list[Excerpt]:
        """Read the excerpts to ask about, leaving out what is forgotten or off the record.

        The messages before `depths` are read too, since one may have begun a role-play.
        """
        read = self._database.read
        wider = range(max(0, depths.start - 2 * FRAME_MESSAGES), depths.stop)
        found = head.readable(await read(messages.read, head.branch, [wider]))
        ids = {each for message in found for each in (message.id, message.turn_id) if each}
        forgotten = {r.item_id for r in await read(retractions.of, ids) if not r.current_id}

        def is_kept(message: Message) -> bool:
            return not message.off_record and forgotten.isdisjoint((message.id, message.turn_id))

        excerpts = await workers.run(extraction.excerpts, found, depths.start)
        unread = forgotten | {message.id for message in found if message.off_record}
        return [
            each._replace(asked="") if each.source.parent_id in unread else each
            for each in excerpts
            if is_kept(each.source)
        ]

    async def _ask(self, live: LiveThread, agent: Agent, question: Prompt) -> Reply:
        reply = await self._meter.ask_briefly(live.thread, agent, question)
        await live.commit(live.change())  # Raises NotFound if the thread was deleted meanwhile.
        return reply

    async def _doubted_if_passing(self, live: LiveThread, agent: Agent, fact: Fact) -> Fact:
        """Leave a fact for review if the model, asked again, says that it will not last."""
        question = durability.question(fact)
        if question and durability.is_passing((await self._ask(live, agent, question)).text):
            return replace(fact, confidence=0.5, is_doubtful=True)
        return fact

    async def _learn_all(
        self, live: LiveThread, agent: Agent, excerpt: Excerpt, found: Sequence[Fact]
    ) -> list[str]:
        """Store an excerpt's facts, and return the ids of their memories.

        Endings go last, so that "Is a pilot", and not "Quit", is what replaces "Teaches".
        """
        ids = []
        for fact in sorted(found, key=lambda fact: comparison.tells_of_an_ending(fact.text)):
            with suppress(Conflict, NotFound):  # It, or its match, was forgotten or replaced.
                ids.append((await self._learn(live, agent, excerpt, fact)).id)
        return ids

    async def _learn(self, live: LiveThread, agent: Agent, excerpt: Excerpt, fact: Fact) -> Memory:
        source = excerpt.source
        memory = self._memory_service.new(
            live.thread.identity,
            fact.text,
            scope=live.thread.scope,
            kind=fact.kind,
            author="extractor",
            status="pending" if agent.memory.review or fact.is_doubtful else "active",
            said_at=source.created_at,
            confidence=fact.confidence,
            noted_on=source.date(self._clock.utc_offset()),
            sources=(Source(source.id, live.id),),
        )
        ask = partial(self._ask, live, agent)
        match = await self._comparer.match(memory, excerpt.text, agent.summarizer.name, ask)
        if match and match.verdict == "changed":
            memory = replace(memory, supersedes=match.memory.id)  # Refused if it is the older.
            if match.is_unsure:
                memory = replace(memory, status="pending")
        elif match and not says_more(memory.text, match.memory.text):
            return await self._memory_service.reinforce(match.memory.id, memory)
        return await self._memory_service.add(memory)

    async def _advance(self, live: LiveThread, head: Generation, start: int, stop: int) -> None:
        """Record how far the thread has been read, unless it was rewound meanwhile."""
        async with self._cache.serialized(live.id):
            if _is_on_branch(live, head, stop) and live.thread.mined_length == start:
                change = live.change()
                change.set(
                    mined_length=stop, mining_failures=0, unusable_answers=0, mining_retry_at=0
                )
                await live.commit(change)

    async def _back_off(
        self, live: LiveThread, agent: Agent, why: str, unusable: bool = False
    ) -> None:
        log.warning("[memory:extract] nothing learned thread=%s: %s", live.id, why)
        change, failures = live.change(), live.thread.mining_failures
        retry_at = change.now + back_off_ms(agent.context.summarizer_backoff_s, failures)
        change.set(mining_failures=failures + 1, mining_retry_at=retry_at)
        change.set(unusable_answers=live.thread.unusable_answers + unusable)
        await live.commit(change)


def _is_on_branch(live: LiveThread, head: Generation, length: int) -> bool:
    """Whether the first `length` messages of `head` are still the thread's."""
    return live.head.branch.shared_length(head.branch, min(length, live.thread.length)) == length
