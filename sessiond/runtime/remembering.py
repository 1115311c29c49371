"""Reads memory for a thread, under deadlines: the block at its start, a note for each request."""

import logging
from dataclasses import replace

from sessiond.config.resolve import Agent
from sessiond.core.breaker import Breaker
from sessiond.core.errors import loggable
from sessiond.core.generations import MemoryBlock
from sessiond.core.memories import Note
from sessiond.core.messages import Message
from sessiond.memory.backend import MemoryBackend
from sessiond.memory.block import MAX_CANDIDATES, render_block
from sessiond.memory.note import MAX_HITS, render_note
from sessiond.runtime.live import LiveThread
from sessiond.runtime.services import Services

log = logging.getLogger(__name__)

_REST_AFTER_FAILURES = 3
_REST_S = 30.0


class Remembering:
    def __init__(self, services: Services, backend: MemoryBackend) -> None:
        self.backend = backend
        self.breaker = Breaker(services.clock, _REST_AFTER_FAILURES)
        self._services = services

    async def block(self, live: LiveThread, agent: Agent, preview: bool = False) -> MemoryBlock:
        """A fresh block. If the read fails or is late, the head's own."""
        thread, settings, old = live.thread, agent.memory, live.head.block
        if not thread.use_memory or not settings.block_max_tokens:
            return MemoryBlock("empty")

        async def read() -> MemoryBlock:
            memories = await self.backend.top(thread.identity, MAX_CANDIDATES)
            own = [memory for memory in memories if memory.identity == thread.identity]
            return await render_block(own, settings.block_max_tokens, self._services.counter)

        try:
            block = await self._services.within(settings.block_deadline_ms, read)
        except Exception as error:
            cause = "deadline" if isinstance(error, TimeoutError) else loggable(error)
            log.warning("[memory_block] error thread=%s cause=%s", live.id, cause)
            if not old.text:
                return MemoryBlock("error")
            block = replace(old, state="kept")
        if not preview:
            count = len(block.memory_ids)
            log.info("[memory_block] %s thread=%s memories=%d", block.state, live.id, count)
        return block

    async def note(self, live: LiveThread, agent: Agent, request: Message) -> Note | None:
        thread, settings = live.thread, agent.memory
        if not thread.use_memory or not settings.recall_each_turn_ms or self.breaker.is_open:
            return None
        notes = (await live.window()).notes.values()
        shown = {*live.head.block.memory_ids, *(id_ for note in notes for id_ in note.hit_ids)}

        async def read() -> Note | None:
            hits = await self.backend.recall(thread.identity, request.text, MAX_HITS + len(shown))
            counter = self._services.counter
            return await render_note(
                request.depth, hits, shown, settings.recall_max_tokens, counter
            )

        try:
            note = await self._services.within(settings.recall_each_turn_ms, read)
        except TimeoutError:
            log.warning(
                "[memory:recall] deadline thread=%s ms=%d", live.id, settings.recall_each_turn_ms
            )
        except Exception as error:
            log.warning("[memory:recall] error thread=%s cause=%s", live.id, loggable(error))
        else:
            self.breaker.succeeded()
            return note
        self.breaker.failed(_REST_S)
        return None
