"""Answers questions about a thread. Nothing here writes."""

import json
from dataclasses import asdict, replace

from sessiond.compaction.policy import Decision
from sessiond.core import workers
from sessiond.core.decisions import MAX_STATE_CHARS
from sessiond.core.errors import NotFound
from sessiond.core.generations import Fold, Generation, before, since
from sessiond.core.messages import Message
from sessiond.core.threads import Thread
from sessiond.core.usage import Usage
from sessiond.prompt.tokens import TokenCounter
from sessiond.protocol import params, results, views
from sessiond.protocol.options import nearest
from sessiond.protocol.paging import PageSize, make_cursor, read_cursor
from sessiond.providers.gateway import Gateway
from sessiond.runtime.compaction.advisor import CompactionAdvisor
from sessiond.runtime.config import Config
from sessiond.runtime.state.branching import HistoryEditor
from sessiond.runtime.state.live_thread import LiveThread
from sessiond.runtime.turns.manager import TurnManager
from sessiond.runtime.turns.next_generation import GenerationPlanner
from sessiond.runtime.usage.cache_forecast import CacheForecaster
from sessiond.store.database import Database
from sessiond.store.queries import generations, messages, siblings

_DIGEST_DEPTH = -1


class ThreadReader:
    """Describes a thread: its messages, its generations, what it waits for, its next request."""

    def __init__(
        self,
        *,
        config: Config,
        database: Database,
        counter: TokenCounter,
        gateway: Gateway,
        forecaster: CacheForecaster,
        advisor: CompactionAdvisor,
        planner: GenerationPlanner,
        turns: TurnManager,
        editor: HistoryEditor,
    ) -> None:
        self._config = config
        self._database = database
        self._counter = counter
        self._gateway = gateway
        self._forecaster = forecaster
        self._advisor = advisor
        self._planner = planner
        self._turns = turns
        self._editor = editor

    async def detail(self, live: LiveThread) -> results.ThreadDetail:
        pins = [range(depth, depth + 1) for depth in live.thread.pins]
        pinned = await self._database.read(messages.ids, live.head.branch, pins) if pins else []
        running = self._turns.running(live.id)
        calls: list[results.PendingCall] = []
        for thread, tools in self._turns.rounds_under(live.id):
            whose = {"subagent_id": None if thread.id == live.id else thread.id}
            calls += [call.model_copy(update=whose) for call in tools.pending()]
        return results.ThreadDetail(
            **dict(views.thread(live.thread)),
            tools=live.tools.schemas,
            pinned=pinned,
            running_turn=running.snapshot() if running else None,
            queue=[
                results.QueuedTurn(turn_id=turn.record.id, message_id=request.id, text=request.text)
                for turn in self._turns.of_thread(live.id)
                if turn is not running and (request := turn.state.requests[0])
            ],
            pending_calls=calls,
            pending_approvals=[approval for _, approval in self.approvals(live.id)],
        )

    def approvals(self, thread_id: str | None) -> list[tuple[Thread, results.PendingApproval]]:
        """List the pending approvals of a thread and its sub-agents, or of every thread.

        A sub-agent's are listed under the thread that the user sees.
        """

        def placed(thread: Thread) -> dict[str, str]:
            return (
                {"thread_id": thread.root_id, "subagent_id": thread.id} if thread.assignment else {}
            )

        return [
            (thread, approval.model_copy(update=placed(thread)))
            for thread, tools in self._turns.rounds_under(thread_id)
            for approval in tools.approvals()
        ]

    async def read(
        self, live: LiveThread, wanted: params.ThreadRead, size: PageSize
    ) -> results.Messages:
        """Read a page of the current branch, or of what the model saw in one generation."""
        thread, generation = live.thread, live.head
        runs = [range(thread.length)]
        if wanted.generation is not None:
            if wanted.generation != thread.head:
                generation = await self._sealed(live, wanted.generation)
            length = thread.length if generation.final_length is None else generation.final_length
            runs = generation.visible(length)
            if generation.fold.digest:
                runs.insert(0, range(_DIGEST_DEPTH, 0))
        is_newest = wanted.order == "newest"

        def after(depth: int) -> list[range]:
            return before(runs, depth) if is_newest else since(runs, depth + 1)

        if cursor := read_cursor(wanted.cursor, 1):
            runs = after(*cursor)
        read, stored = self._database.read, since(runs, 0)
        abridged = wanted.attachments == "reference"
        page = await read(messages.page, generation.branch, stored, size, wanted.order, abridged)
        if before(runs, 0) and not is_newest:
            page.insert(0, _digest(live, generation))
        elif before(runs, 0) and len(page) == sum(map(len, stored)):
            page.append(_digest(live, generation))
        del page[size.items :]
        fold = Fold() if wanted.generation is None else generation.fold
        beside = await read(siblings.of, thread.pk, page, generation.number)
        shown = [
            views.message(
                replace(m, withheld=generation.withholds(m)), fold.stub_at(m.depth), beside[m.id]
            )
            for m in page
        ]
        shown = list(map(views.by_reference, shown)) if abridged else shown
        more = make_cursor(page[-1].depth) if page and after(page[-1].depth) else None
        return results.Messages(messages=shown, seq=thread.last_seq, next_cursor=more)

    async def message(self, live: LiveThread, message_id: str) -> results.Message:
        """Read one message of any of a thread's branches."""
        source, depth = await self._editor.locate(live, message_id)
        (found,) = await self._database.read(
            messages.read, source.branch, [range(depth, depth + 1)]
        )
        beside = await self._database.read(siblings.of, live.thread.pk, [found], live.head.number)
        found = replace(found, withheld=source.withholds(found))
        return views.message(found, None, beside[found.id])

    async def list_generations(
        self, live: LiveThread, cursor: str | None, size: PageSize
    ) -> results.Generations:
        (first,) = read_cursor(cursor, 1) or (0,)
        found, has_more = await self._database.read(generations.page, live.thread.pk, first, size)
        return results.Generations(
            generations=[views.generation(each, live.thread.tokens) for each in found],
            next_cursor=make_cursor(found[-1].number + 1) if has_more else None,
        )

    async def context(self, live: LiveThread) -> results.Context:
        """Build the request that the provider would get now, with its sizes and expected cost."""
        await self._counter.settled()
        agent = await self._config.prepared_agent(live.thread)
        if agent.decider:  # It is sent the next offer, and nothing that is in the thread now.
            return results.Context(
                request={},
                segments=[],
                tokens=0,
                context_window=MAX_STATE_CHARS // 3,
                model=agent.decider.name,
                generation=live.head.number,
                memory_block="",
                next_call=results.NextCall(input_tokens=0, cached_tokens=0, cost=None, miss=None),
            )
        while True:
            current = live.head
            head = await self._planner.next_head(
                live, agent, await self._planner.wanted_prefix(live, agent), None
            )
            head_messages = await live.head_messages()
            if live.head is current:
                break
        options = nearest(agent.own.options.chosen(), live.thread.options)
        builder = await head_messages.request(agent.model, head)
        body = self._gateway.encode(agent.model, builder.parts(head, live.id, options))
        notes = (
            sum(note.tokens for note in head_messages.notes.values())
            if head.number == head_messages.number
            else 0
        )
        sizes = {
            **head.segments,
            "messages": head_messages.tokens,
            **({"recall": notes} if notes else {}),
        }
        ahead = await self._forecaster.forecast(live, head, agent, sum(sizes.values()))
        return results.Context(
            memory_block=head.block.text,
            next_call=results.NextCall(**asdict(ahead.expected), miss=ahead.miss(Usage())),
            request=await workers.run(json.loads, body),
            segments=[results.Segment(name=name, tokens=tokens) for name, tokens in sizes.items()],
            tokens=sum(sizes.values()),
            context_window=agent.model.context_window,
            model=agent.model.name,
            generation=head.number,
            before_next_call=_plan((await self._advisor.before_call(live, agent)).decision),
            when_idle=_plan(await self._advisor.idle_outlook(live, agent)),
        )

    async def _sealed(self, live: LiveThread, number: int) -> Generation:
        head = live.thread.head
        found = await self._database.read(generations.get, live.thread.pk, number)
        if not found:
            raise NotFound(
                f"Thread {live.id} has no generation {number}.", f"Its newest is {head}."
            )
        return found


def _plan(decision: Decision) -> results.CompactionPlan:
    return results.CompactionPlan(action=decision.action, reason=decision.reason)


def _digest(live: LiveThread, generation: Generation) -> Message:
    return Message(
        id=f"summary_{live.id}_{generation.number}",
        role="user",
        author="daemon",
        text=generation.fold.digest,
        created_at=generation.created_at,
        tokens=generation.segments["summary"],
        depth=_DIGEST_DEPTH,
    )
