"""Reads memory for a thread, under deadlines: the block at its start, a note for each request."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from weakref import WeakKeyDictionary

from sessiond.compaction.user_words import GAP
from sessiond.config.resolve import Agent
from sessiond.core import workers
from sessiond.core.breaker import Breaker
from sessiond.core.clock import Clock
from sessiond.core.errors import loggable
from sessiond.core.generations import Fold, MemoryBlock, Quote
from sessiond.core.memories import PASSED, Hit, Note, Retraction
from sessiond.core.messages import Message
from sessiond.core.scopes import Viewer
from sessiond.memory.block import render_block
from sessiond.memory.note import MAX_HITS, render_note
from sessiond.memory.plugin_loader import load_filter
from sessiond.memory.recall import Recall, Recalled, Search
from sessiond.memory.service import MemoryService
from sessiond.memory.write_guard import is_forgotten
from sessiond.prompt.tokens import TokenCounter
from sessiond.protocol import results
from sessiond.runtime.memory.leading import LeadingMemories
from sessiond.runtime.memory.text_indexer import TextIndexer
from sessiond.runtime.state.live_thread import LiveThread
from sessiond.runtime.tasks import Tasks
from sessiond.store.database import Database
from sessiond.store.queries import retractions
from sessiond.store.search import history
from sessiond.store.search.recall import InView, PksInView

log = logging.getLogger(__name__)

_NOTES_PER_WINDOW, _LOOKED_BACK_MESSAGES = 10, 50
_REST_AFTER_FAILURES = 3
_REST_S = 30.0
_CHECK_DEADLINE_MS = 1000
_EMBEDDER_SHARE, _INDEX_SHARE = 0.6, 0.2
"""Of recall's deadline. After that, it goes on without them."""


class MemoryRetriever:
    """Builds a thread's memory block and per-turn recall note, each under a deadline."""

    def __init__(
        self,
        memory_service: MemoryService,
        recall: Recall,
        indexer: TextIndexer,
        *,
        clock: Clock,
        database: Database,
        counter: TokenCounter,
        tasks: Tasks,
    ) -> None:
        self._memory_service = memory_service
        self.breaker = Breaker(clock, _REST_AFTER_FAILURES)
        self._leading = LeadingMemories(memory_service)
        self._recall = recall
        self._indexer = indexer
        self._up_to_date_at: WeakKeyDictionary[LiveThread, tuple[int, ...]] = WeakKeyDictionary()
        """The retraction, departure and head at which a thread's block and notes were current."""
        self._quotes_checked: WeakKeyDictionary[LiveThread, tuple[int, Fold]] = WeakKeyDictionary()
        """The retraction at which a thread's fold was last found to quote nothing forgotten."""
        self._pks_in_view: WeakKeyDictionary[LiveThread, PksInView] = WeakKeyDictionary()
        self._clock = clock
        self._database = database
        self._counter = counter
        self._tasks = tasks

    async def block(self, live: LiveThread, agent: Agent, preview: bool = False) -> MemoryBlock:
        """Build a fresh memory block. If the read fails or is late, keep the head's own."""
        thread, settings, old = live.thread, agent.memory, live.head.block
        epoch = thread.memory_epoch
        if not thread.use_memory or not settings.block_max_tokens:
            return MemoryBlock("empty", epoch=epoch)
        try:
            read = partial(self.fresh_block, thread.viewer, agent, live)
            block = replace(await self._tasks.within(settings.block_deadline_ms, read), epoch=epoch)
        except Exception as error:
            cause = "deadline" if isinstance(error, TimeoutError) else loggable(error)
            log.warning("[memory_block] error thread=%s cause=%s", live.id, cause)
            if not old.text or old.epoch != epoch:
                return MemoryBlock("error", epoch=epoch)
            block = replace(old, state="kept")
        if not preview:
            count = len(block.memory_ids)
            log.info("[memory_block] %s thread=%s memories=%d", block.state, live.id, count)
        return block

    async def fresh_block(
        self, viewer: Viewer, agent: Agent, live: LiveThread | None = None
    ) -> MemoryBlock:
        """Render the leading memories in a viewer's sight as a block, with no deadline."""
        as_of, rule = self._memory_service.as_of, load_filter(agent.memory.filter).for_block
        own = await self._leading.read(
            viewer, replace(rule, excluded=rule.excluded | {PASSED}), live
        )
        offset = self._clock.utc_offset()
        block = await render_block(own, agent.memory.block_max_tokens, offset, self._counter)
        return replace(block, as_of=as_of)

    async def outdated(self, live: LiveThread) -> list[Retraction]:
        """Find what the head's block and notes show that has since been corrected or forgotten.

        A message whose thread is deleted or out of sight counts as forgotten. That is not recorded,
        so that the thread is recalled again if it comes back.
        """
        shown = await _shown(live)
        state = (self._memory_service.as_of, self._indexer.departures, live.head.number)
        is_known = self._up_to_date_at.get(live) == state and not self._database.is_shared
        if not shown or is_known:
            return []
        found = await self._database.read(retractions.of, list(shown))
        found = [
            each
            for each in found
            if each.current_id is None
            or (each.number > shown[each.item_id] and not each.is_a_merge)
        ]
        if quoted := [each for each in shown if not each.startswith("mem_")]:
            gone = await self._database.read(history.out_of_reach, live.thread.viewer, quoted)
            found = [each for each in found if each.item_id not in gone]
            found += [Retraction(0, each, None, "", ()) for each in gone]
        # A message may have been moved or forked out of the scope of the memory that corrects it.
        unchecked = {e.current_id for e in found if e.current_id and e.item_id in quoted}
        hidden = await self._out_of_sight(live, unchecked) if unchecked else set()
        withheld = unchecked if hidden is None else hidden
        found = [each for each in found if each.current_id not in withheld]
        if not found and hidden is not None:
            self._up_to_date_at[live] = state
        return found

    async def _out_of_sight(self, live: LiveThread, ids: set[str]) -> set[str] | None:
        """Find which of these memories a thread may not see. Return None if the backend fails."""

        async def read() -> set[str]:
            found = [await self._memory_service.backend.get(each) for each in ids]
            return ids - {each.id for each in found if each and live.thread.viewer.sees(each.scope)}

        try:
            return await self._tasks.within(_CHECK_DEADLINE_MS, read)
        except Exception as error:
            log.warning("[memory:recall] error thread=%s cause=%s", live.id, loggable(error))
            return None

    async def current_quotes(self, live: LiveThread, fold: Fold) -> list[Quote]:
        """Return a fold's quotes, less those withdrawn, and marked if a correction followed."""
        withdrawn, corrected = await self.withdrawn_quotes(live, fold), set()
        if (depths := [quote.depth for quote in fold.quotes]) and self._memory_service.as_of:
            marks = await self._database.read(retractions.of_depths, live.head.branch, depths)
            corrected = {at for at, _ in marks}
        return [
            replace(quote, is_corrected=quote.depth in corrected)
            for quote in fold.quotes
            if quote.depth not in withdrawn
        ]

    async def withdrawn_quotes(self, live: LiveThread, fold: Fold) -> set[int]:
        """Find the depths of a fold's quotes that were set aside, or that state what is forgotten.

        The latter are a forgotten memory's sources, and messages in its words from before it was
        forgotten.
        """
        depths, as_of = {quote.depth for quote in fold.quotes}, self._memory_service.as_of
        found = depths.intersection(live.head.set_aside)
        if not depths or not as_of or self._quotes_checked.get(live) == (as_of, fold):
            return found
        marks = await self._database.read(retractions.of_depths, live.head.branch, depths)
        found |= {depth for depth, current_id in marks if current_id is None}
        try:
            listing = partial(self._memory_service.all, live.thread.identity, ["forgotten"])
            forgotten = await self._tasks.within(_CHECK_DEADLINE_MS, listing)
        except Exception as error:
            log.warning("[memory_block] error thread=%s cause=%s", live.id, loggable(error))
            return found
        if forgotten:
            found |= await workers.run(
                lambda: {q.depth for q in fold.quotes if is_forgotten(q.text, q.said_at, forgotten)}
            )
        if not found:
            self._quotes_checked[live] = (as_of, fold)
        return found

    async def search(
        self,
        viewer: Viewer,
        agent: Agent,
        query: str,
        limit: int,
        now: int,
        asker: LiveThread | None = None,
    ) -> list[Hit]:
        """Run recall for a client or the model that asks, with no deadline or cut for relevance."""
        await self._indexer.flush()
        wanted = self._search(viewer, agent, query, limit, now)
        wanted = replace(wanted, in_view=self._in_view(asker) if asker else None)
        return list((await self._recall.search(wanted)).hits)

    async def note(
        self, live: LiveThread, agent: Agent, request: Message, waited_ms: int
    ) -> tuple[Note | None, results.RecallRecord | None]:
        """Build a request's recall note, and the record of how recall went.

        `waited_ms` went on the block already, and counts against the deadline.
        """
        settings, clock = agent.memory, self._clock
        if not live.thread.use_memory:
            return None, None
        as_of, started = self._memory_service.as_of, clock.ticks()
        corrections = [each for each in await self.outdated(live) if each.current_id]
        pinned = await self._newly_pinned(live, agent, waited_ms)
        left_ms = settings.recall_each_turn_ms - waited_ms - (clock.ticks() - started)
        outcome, (found, share) = await self._hits(live, agent, request, left_ms)
        hits = list({hit.id: hit for hit in (*pinned, *found)}.values())
        is_fenced = agent.model.profile.fence_notes
        note = await render_note(
            request.depth,
            corrections,
            hits,
            as_of,
            _note_tokens(agent),
            share,
            is_fenced,
            self._counter,
        )
        if outcome == "off" and not note:
            return None, None
        ids = list(note.hit_ids) if note else []
        return note, results.RecallRecord(outcome=outcome, ms=clock.ticks() - started, ids=ids)

    def _search(self, viewer: Viewer, agent: Agent, query: str, limit: int, now: int) -> Search:
        rule, embedder = load_filter(agent.memory.filter).for_recall, agent.memory.embedder
        return Search(
            viewer=viewer,
            query=query,
            now=now,
            utc_offset=self._clock.utc_offset(),
            limit=limit,
            rule=replace(rule, scopes=viewer.scopes),
            embedder=embedder,
        )

    def _in_view(self, live: LiveThread) -> InView:
        """Describe what the model sees already, with the messages that the digest quotes whole."""
        head = live.head
        whole = (q.depth for q in head.fold.quotes if GAP not in q.text and not head.shows(q.depth))
        depths = [*head.visible(live.thread.length), *(range(at, at + 1) for at in whole)]
        depths.sort(key=lambda run: run.start)
        pks = self._pks_in_view.get(live) or self._pks_in_view.setdefault(live, PksInView())
        return InView(head.branch, depths, not head.fold.end, pks)

    async def _newly_pinned(self, live: LiveThread, agent: Agent, waited_ms: int) -> list[Hit]:
        """Find the pinned memories that the block would have shown, had they been pinned then."""
        settings = agent.memory
        if not settings.block_max_tokens or self.breaker.is_open:
            return []
        if (pinned := self._leading.known_pins(live)) is None:
            deadline_ms = (settings.recall_each_turn_ms or settings.block_deadline_ms) - waited_ms
            try:
                pinned = await self._tasks.within(deadline_ms, partial(self._leading.pins, live))
            except Exception:  # Recall meets the same backend next, and reports it.
                return []
        known = {*await _shown(live), *live.head.block.unfitted_pins} if pinned else ()
        return [each.as_hit(1.0, relevant=True) for each in pinned if each.id not in known]

    async def _hits(
        self, live: LiveThread, agent: Agent, request: Message, deadline_ms: int
    ) -> tuple[str, Recalled]:
        if not agent.memory.recall_each_turn_ms:
            return "off", Recalled()
        if self.breaker.is_open:
            return "resting", Recalled()
        thread = live.thread
        wanted = replace(
            self._search(thread.viewer, agent, request.text, MAX_HITS, request.created_at),
            embedder_wait_s=deadline_ms * _EMBEDDER_SHARE / 1000,
            only_relevant=True,
            note_tokens=_note_tokens(agent),
            before=_turn_before((await live.head_messages()).messages, request),
            shown=await _shown(live),
            block=live.head.block.text,
            in_view=self._in_view(live),
        )

        async def read() -> Recalled:
            await self._indexer.flush_for(thread, deadline_ms * _INDEX_SHARE / 1000)
            return await self._recall.search(wanted)

        try:
            hits = await self._tasks.within(deadline_ms, read)
        except Exception as error:
            self.breaker.failed(_REST_S)
            if isinstance(error, TimeoutError):
                log.warning(
                    "[memory:recall] deadline thread=%s ms=%d",
                    live.id,
                    agent.memory.recall_each_turn_ms,
                )
                return "late", Recalled()
            log.warning("[memory:recall] error thread=%s cause=%s", live.id, loggable(error))
            return "failed", Recalled()
        self.breaker.succeeded()
        return "done", hits


def _note_tokens(agent: Agent) -> int:
    return min(agent.memory.recall_max_tokens, agent.model.context_window // _NOTES_PER_WINDOW)


def _turn_before(messages: Sequence[Message], request: Message) -> list[str]:
    """Return the user's message before a request, and the last reply to that, if they are near."""
    earlier = [m for m in messages[-_LOOKED_BACK_MESSAGES:] if m.depth < request.depth and m.text]
    said = next((each for each in reversed(earlier) if each.author == "human"), None)
    if said is None:
        return []
    replies = [m.text for m in earlier if m.author == "model" and m.depth > said.depth]
    return [said.text, *replies[-1:]]


async def _shown(live: LiveThread) -> dict[str, int]:
    """Map each id in the head's block and notes to the last retraction known at the time."""
    notes, block = (await live.head_messages()).notes, live.head.block
    shown = dict.fromkeys(block.memory_ids, block.as_of)
    for depth in sorted(notes):
        shown |= dict.fromkeys(notes[depth].hit_ids, notes[depth].as_of)
    return shown
