"""Learns memories from a thread's new messages, in the background, reading each message once."""

import logging
from collections.abc import Sequence
from contextlib import suppress

import anyio

from sessiond.config.resolve import Agent
from sessiond.core.branches import Branch
from sessiond.core.breaker import back_off_ms
from sessiond.core.errors import Conflict, NotFound, ProviderError, SessiondError, loggable
from sessiond.core.memories import Memory, Source, TagRule
from sessiond.core.messages import Message
from sessiond.core.threads import Thread
from sessiond.memory import extraction
from sessiond.memory.keeper import Keeper
from sessiond.runtime.live import LiveThread
from sessiond.runtime.registry import Registry
from sessiond.runtime.services import Services
from sessiond.runtime.spending import ask_summarizer
from sessiond.store import messages, retractions

log = logging.getLogger(__name__)

_MAX_MESSAGES = 200
_MAX_CHUNK_TOKENS = 8000
_MAX_OUTPUT_TOKENS = 2000
_RELATED, _LEADING = 25, 40
_TRIES_PER_CHUNK = 3
"""After this many unusable answers a chunk is passed over, so that it cannot block the rest."""


def has_work(thread: Thread, agent: Agent) -> bool:
    """A thread that has had no turn is never mined unasked."""
    wanted = agent.memory.extract and thread.use_memory and thread.last_turn_at is not None
    return wanted and thread.length > thread.mined_length


class Miner:
    def __init__(self, services: Services, registry: Registry, keeper: Keeper) -> None:
        self._services = services
        self._registry = registry
        self._keeper = keeper

    def before_fold(self, live: LiveThread, agent: Agent) -> None:
        """Begin on the messages that a compaction is about to fold. Nobody has to wait for it."""
        resting = self._services.clock.now() < live.thread.mining_retry_at

        async def mine() -> None:
            with suppress(SessiondError):  # Logged, and tried again when the thread is idle.
                async with self._registry.open(live.id) as same:
                    await self.mine(same, agent)

        if has_work(live.thread, agent) and not resting and not live.mining.locked():
            self._services.spawn("memory:extract", mine)

    async def mine(self, live: LiveThread, agent: Agent) -> list[str]:
        """Returns the memories that it added or changed. A failure is stored as a back-off."""
        learned: list[str] = []
        async with live.mining:
            end = live.thread.length
            while live.thread.mined_length < min(end, live.thread.length):
                try:
                    learned += await self._mine_chunk(live, agent, end)
                except NotFound:
                    raise
                except extraction.Unusable:
                    await self._back_off(live, agent, "the answer was unusable", unusable=True)
                    raise ProviderError(
                        "The summarizer's model gave no usable list of memories.",
                        "Try again, or name a stronger summarizer_model.",
                    ) from None
                except SessiondError as error:
                    await self._back_off(live, agent, loggable(error))
                    raise
        return list(dict.fromkeys(learned))

    async def _mine_chunk(self, live: LiveThread, agent: Agent, end: int) -> list[str]:
        start, branch = live.thread.mined_length, live.head.branch
        await self._services.gateway.get_to_know(agent.summarizer)
        window = self._services.gateway.context_window(agent.summarizer)
        chunk, passages, stop = await self._read(
            branch, range(start, min(end, live.thread.length)), window
        )
        proposed: list[extraction.Proposal] = []
        if any(message.author == "human" for message in chunk) or len(chunk) > 1:
            known = await self._known(live.thread.identity, chunk, window)
            answer = await self._ask(live, agent, extraction.request(known, passages), window)
            try:
                proposed = await anyio.to_thread.run_sync(
                    extraction.proposals, answer, known, chunk
                )
            except extraction.Unusable:
                if live.thread.unusable_answers + 1 < _TRIES_PER_CHUNK:
                    raise
                log.warning(
                    "[memory:extract] passed over %d messages thread=%s", len(chunk), live.id
                )

        def still_on_branch() -> bool:
            return live.head.branch.shared_length(branch, min(stop, live.thread.length)) == stop

        learned = []
        for proposal in proposed if still_on_branch() else ():
            with suppress(Conflict, NotFound):  # It, or its target, was forgotten or replaced.
                learned.append((await self._learn(live.thread, agent, proposal)).id)
        async with self._registry.at_door(live.id):
            if still_on_branch() and live.thread.mined_length == start:
                change = live.change()
                change.set(
                    mined_length=stop, mining_failures=0, unusable_answers=0, mining_retry_at=0
                )
                await live.commit(change)
        log.info(
            "[memory:extract] thread=%s messages=%d memories=%d", live.id, len(chunk), len(learned)
        )
        return learned

    async def _read(
        self, branch: Branch, depths: range, window: int
    ) -> tuple[list[Message], list[str], int]:
        """As many messages as fit, their passages, and the depth after the last of them."""
        database, depths = self._services.database, depths[:_MAX_MESSAGES]
        found = list(
            filter(extraction.is_readable, await database.read(messages.read, branch, [depths]))
        )
        ids = {each for message in found for each in (message.id, message.turn_id) if each}
        forgotten = {
            r.item_id for r in await database.read(retractions.of, ids) if not r.current_id
        }
        found = [
            message for message in found if forgotten.isdisjoint((message.id, message.turn_id))
        ]
        passages = await anyio.to_thread.run_sync(lambda: list(map(extraction.passage, found)))
        room = min(_MAX_CHUNK_TOKENS, window // 3)
        for count, size in enumerate(await self._services.counter.count(passages)):
            room -= size
            if room < 0 and count:
                return found[:count], passages[:count], found[count].depth
        return found, passages, depths.stop

    async def _known(self, identity: str, chunk: Sequence[Message], window: int) -> list[Memory]:
        """Those that share words with the messages, then the leading ones: "I moved to Lima"
        replaces "Lives in Oslo", yet has no word of it."""
        said = "\n".join(message.text[:1000] for message in chunk if message.author == "human")
        backend = self._keeper.backend
        related = [
            m for m, _ in await backend.search(identity, said, "active", TagRule(), _RELATED)
        ]
        unique = {m.id: m for m in (*related, *await backend.top(identity, TagRule(), _LEADING))}
        return [m for m in unique.values() if m.identity == identity][: window // 300]

    async def _ask(self, live: LiveThread, agent: Agent, request: str, window: int) -> str:
        cap, system = min(_MAX_OUTPUT_TOKENS, window // 4), extraction.EXTRACTOR
        reply = await ask_summarizer(
            self._services, live.thread, agent, "extraction", system, request, cap
        )
        await live.commit(live.change())  # Raises NotFound if the thread was deleted meanwhile.
        return reply.text

    async def _learn(self, thread: Thread, agent: Agent, proposal: extraction.Proposal) -> Memory:
        # What rests on the assistant's words alone may be a web page's, repeated.
        needs_review = agent.memory.review or proposal.source.author != "human"
        target = proposal.target.id if proposal.target else None
        memory = self._keeper.new(
            thread.identity,
            proposal.text,
            proposal.inferable,
            kind=proposal.kind,
            author="extractor",
            status="pending" if needs_review else "active",
            said_at=proposal.source.created_at,
            confidence=proposal.confidence,
            noted_on=extraction.date_of(proposal.source),
            sources=(Source(proposal.source.id, thread.id),),
            supersedes=target if proposal.action == "supersede" else None,
        )
        if target and proposal.action == "reinforce":
            return await self._keeper.reinforce(target, memory)
        return await self._keeper.add(memory)

    async def _back_off(
        self, live: LiveThread, agent: Agent, why: str, unusable: bool = False
    ) -> None:
        log.warning("[memory:extract] nothing learned thread=%s: %s", live.id, why)
        change, failures = live.change(), live.thread.mining_failures
        retry_at = change.now + back_off_ms(agent.context.summarizer_backoff_s, failures)
        change.set(mining_failures=failures + 1, mining_retry_at=retry_at)
        change.set(unusable_answers=live.thread.unusable_answers + unusable)
        await live.commit(change)
