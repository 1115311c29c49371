"""What a turn settles before a model call: the generation that it sends, and its recall note."""

from dataclasses import replace
from functools import partial

import anyio

from sessiond.config.resolve import Agent
from sessiond.core import workers
from sessiond.core.clock import Clock
from sessiond.core.errors import ContextOverflow, RequestRejected
from sessiond.core.generations import LAYOUT, Generation
from sessiond.core.messages import Message
from sessiond.core.toolsets import SEARCH
from sessiond.prompt import omissions
from sessiond.prompt.content import has_unfit_image
from sessiond.protocol.results import RecallRecord
from sessiond.runtime.compaction.context_budget import ContextBudget
from sessiond.runtime.memory.retriever import MemoryRetriever
from sessiond.runtime.state.change import Change
from sessiond.runtime.state.turn_lock import TurnLock
from sessiond.runtime.tasks import Tasks
from sessiond.runtime.turns.model_call import CallSettings, ModelCaller, StaleReasoning
from sessiond.runtime.turns.next_generation import GenerationPlanner, without_tools
from sessiond.store.queries import generations
from sessiond.tools.finder import ToolFinder
from sessiond.tools.registry import offers


class RequestPreparer:
    """Opens the right generation for a turn, adds its recall note, and calls the model."""

    def __init__(
        self,
        lock: TurnLock,
        caller: ModelCaller,
        retriever: MemoryRetriever,
        *,
        clock: Clock,
        tasks: Tasks,
        planner: GenerationPlanner,
    ) -> None:
        self.recall: RecallRecord | None = None
        self._lock = lock
        self._live = lock.live
        self._caller = caller
        self._retriever = retriever
        self._waited_ms = 0
        """For the memory block. It counts against the deadline of the first recall."""
        self._recalled_for: tuple[int, str] | None = None
        self._noted_at: list[int] = []
        self._has_moved = False
        """To another model or profile, since the last call."""
        self._clock = clock
        self._tasks = tasks
        self._planner = planner

    def mark_recall_done(self, request: Message) -> None:
        """Do not run recall again for this message in this generation."""
        self._recalled_for = (self._live.head.number, request.id)

    async def open_head(self, agent: Agent, request: Message, finder: ToolFinder) -> None:
        """Bring the head up to date for this turn, opening a successor if it needs one."""
        live, head = self._live, await self._wanted_head(agent, request.depth)
        if head is not live.head:
            await self._open(head)
            if lacking := without_tools(agent, head.prefix, live.tools):
                self._caller.warn(lacking)
        if offers(head.prefix.tools, SEARCH):
            self._tasks.spawn("tool_search", partial(finder.prepare, head.prefix.tools, agent))

    async def open_first_head(self, agent: Agent, change: Change) -> None:
        """Do as `open_head` does, in the change that is about to take the thread's request."""
        head = await self._wanted_head(agent, self._live.thread.length)
        change.set_head(head, (await self._live.head_messages()).tokens)

    async def ask(
        self, agent: Agent, request: Message, budget: ContextBudget, call: CallSettings
    ) -> Message:
        """Call the model. If the provider refuses the head, ask again from a successor."""
        live, has_overflowed = self._live, False
        while True:
            await self._add_note(agent, request)
            await self._warn_of_omissions(agent)
            notes = (await live.head_messages()).notes
            note_depth = next((depth for depth in self._noted_at if depth in notes), None)
            try:
                return await self._caller.ask(agent, note_depth, call)
            except StaleReasoning:
                await self._open(live.head.successor("repair", self._clock.now()))
            except ContextOverflow as error:
                if has_overflowed or not await budget.after_overflow():
                    raise budget.explained(error) from None
                has_overflowed = True
            except RequestRejected:
                if not await self._fit_images(agent):
                    raise
            self._caller.reset_reply()

    async def drop_ephemeral_notes(self) -> None:
        """Take the notes that were for this turn alone out of the encoded request."""
        if head_messages := self._live.loaded_head_messages:
            for depth in self._noted_at:
                await head_messages.annotate(depth, None)

    async def _wanted_head(self, agent: Agent, request_depth: int) -> Generation:
        live, clock = self._live, self._clock
        prefix = await self._planner.wanted_prefix(live, agent, self._caller.warn)
        started, is_first = clock.ticks(), live.head.block.state == "pending"
        head = await self._planner.next_head(live, agent, prefix, request_depth)
        if is_first:
            self._waited_ms = clock.ticks() - started
        return head

    async def _warn_of_omissions(self, agent: Agent) -> None:
        seen, moved, self._has_moved = await self._live.head_messages(), self._has_moved, False
        omitted = (await seen.request(agent.model, self._live.head)).dialogue.omitted
        for notice in omissions.notices(seen.messages, omitted, agent.model.name, moved):
            self._caller.warn(*notice)

    async def _fit_images(self, agent: Agent) -> bool:
        """Open a successor that fits images to the model, if the head sends any that do not fit."""
        head, seen = self._live.head, (await self._live.head_messages()).messages
        look = partial(has_unfit_image, seen, agent.model.profile)
        if head.prefix.layout > 1 or not await workers.run(look):
            return False
        prefix = replace(head.prefix, layout=LAYOUT)
        await self._open(head.successor("repair", self._clock.now(), prefix=prefix))
        return True

    async def _open(self, head: Generation) -> None:
        old, new = self._live.head.prefix, head.prefix
        self._has_moved |= (old.model, old.profile) != (new.model, new.profile)
        head_messages = await self._live.head_messages()
        change = self._live.change()
        change.set_head(head, head_messages.tokens)
        await self._lock.commit(change)

    async def _add_note(self, agent: Agent, request: Message) -> None:
        """Run recall, and attach its note to the request.

        It runs once for each request and generation, since a compaction in the turn drops the note.
        """
        live, waited_ms, self._waited_ms = self._live, self._waited_ms, 0
        if self._recalled_for == (live.head.number, request.id):
            return
        note, self.recall = await self._retriever.note(live, agent, request, waited_ms)
        self.mark_recall_done(request)
        if note:
            if agent.memory.recall_note == "replay":  # Durable before it is sent.
                change = live.change()
                change.also(generations.add_note, live.thread.pk, note)
                change.add_tokens(note.tokens)
                await self._lock.commit(change)
            else:
                self._noted_at.append(note.depth)
            with anyio.CancelScope(shield=True):
                await (await live.head_messages()).annotate(note.depth, note)
