"""Runs sub-agents. Each is an ordinary thread, and each task is one of its turns.

A task's turn and its row in `subtasks` commit together, and the turn's id follows from the call
that made it, so a call that runs again after a restart starts nothing twice. A report is marked as
given in the commit that gives it: with the call's result, or later as a message.
"""

from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

import anyio

from sessiond.config.resolve import Agent
from sessiond.config.settings import DelegationSettings
from sessiond.core import jsontext, outputs, workers
from sessiond.core.clock import Clock
from sessiond.core.errors import NotFound, SessiondError
from sessiond.core.messages import Message
from sessiond.core.text import chars_within, fence, one_line, shorten
from sessiond.core.threads import Assignment, Thread
from sessiond.prompt.tokens import TokenCounter
from sessiond.protocol import params
from sessiond.protocol.events import SubagentStarted
from sessiond.providers.catalogue.lookup import Catalogue
from sessiond.runtime.config import Config
from sessiond.runtime.state.change import Change
from sessiond.runtime.state.live_thread import LiveThread
from sessiond.runtime.state.new_messages import daemon_message
from sessiond.runtime.state.thread_cache import ThreadCache
from sessiond.runtime.tasks import first_of
from sessiond.runtime.threads.factory import ThreadFactory
from sessiond.runtime.turns.manager import TurnManager
from sessiond.runtime.turns.steering import Inbox
from sessiond.runtime.usage.spending import UsageMeter
from sessiond.store.database import Database
from sessiond.store.queries import messages, subtasks, threads, turns
from sessiond.store.queries.subtasks import Subtask
from sessiond.tools import delegate
from sessiond.tools.builtin import Output, ToolError

_LEAST_REPORT_BYTES = 256


class SubagentRunner:
    """Carries out `delegate_task`, and brings each sub-agent's report back to its parent."""

    def __init__(
        self,
        cache: ThreadCache,
        *,
        config: Config,
        clock: Clock,
        database: Database,
        counter: TokenCounter,
        catalogue: Catalogue,
        meter: UsageMeter,
        turns: TurnManager,
        factory: ThreadFactory,
    ) -> None:
        self._cache = cache
        self._read = database.read
        self._slots: WeakValueDictionary[str, _Slots] = WeakValueDictionary()
        self._config = config
        self._clock = clock
        self._database = database
        self._counter = counter
        self._catalogue = catalogue
        self._meter = meter
        self._turns = turns
        self._factory = factory

    @asynccontextmanager
    async def slot(self, thread: Thread, agent: Agent) -> AsyncIterator[None]:
        """Take one of the parent's `max_parallel` slots for the block.

        Only a sub-agent needs one.
        """
        if thread.parent_id is None:
            yield
            return
        slots = self._slots.setdefault(thread.parent_id, _Slots(agent.delegation.max_parallel))
        async with slots.free:
            yield

    async def run_tool_call(
        self,
        live: LiveThread,
        agent: Agent,
        turn_id: str,
        inbox: Inbox,
        call_id: str,
        arguments: dict[str, Any],
    ) -> Output:
        """Carry out a `delegate_task` call, and wait a while for the tasks that it starts."""
        if not agent.may_delegate:
            raise ToolError("This thread may no longer delegate.")
        order = await workers.run(delegate.read_order, arguments, agent)
        try:
            if order.action == "list":
                return Output(await self._list(live))
            if order.action == "spawn":
                async with self._assigning(live, agent, turn_id, len(order.tasks)) as assignment:
                    tasks = [
                        await self._spawn(live, turn_id, f"{call_id}/{index}", task, assignment)
                        for index, task in enumerate(order.tasks)
                    ]
            else:
                child = await self._child(live, order.subagent_id)
                if order.action == "steer":
                    return await self._steer(child, order.message)
                if order.action == "stop":
                    return await self._stop(live, child)
                async with self._assigning(live, agent, turn_id, 1) as assignment:
                    tasks = [await self._assign(live, child.id, call_id, order.message, assignment)]
        except SessiondError as error:
            raise ToolError(error.message) from None
        wait_s = partial(self._clock.sleep, agent.delegation.wait_s)
        await first_of(partial(self._all_done, tasks), inbox.wait, wait_s)
        done = [task for task in tasks if not self._is_running(task)]
        said = [
            await self._report(agent, task, len(done))
            if task in done
            else f"Sub-agent {task.child_id} is still working; its report will follow."
            for task in tasks
        ]
        return Output("\n".join(said), reported=[task.turn_id for task in done])

    async def reports(
        self, live: LiveThread, agent: Agent | None, turn_id: str
    ) -> tuple[Callable[[Change], None], bool]:
        """Return a function that adds the new reports to a change, and whether more are to come."""
        owed = await self._unreported(live)
        done = [task for task in owed if not self._is_running(task)]
        text = "\n".join([await self._report(agent, task, len(done)) for task in done])
        named = {"author": "tool", "name": delegate.NAME}
        message = (
            await daemon_message(self._clock, self._counter, turn_id, "user", text, **named)
            if done
            else None
        )

        def add(change: Change) -> None:
            if message:
                change.append(message)
                change.also(subtasks.mark_reported, [task.turn_id for task in done])

        return add, len(done) < len(owed)

    async def wait_for_input(self, live: LiveThread, inbox: Inbox) -> None:
        """Wait until every sub-agent is done, or a message steers the turn."""
        await first_of(partial(self._all_done, await self._unreported(live)), inbox.wait)

    async def cancel_subagents(self, live: LiveThread) -> None:
        """Cancel the tasks that have not reported, and wait for them to end."""
        owed = await self._unreported(live)
        for task in owed:
            if turn := self._turns.active.get(task.turn_id):
                turn.stop("cancelled")
        await self._all_done(owed)

    async def _spawn(
        self, live: LiveThread, turn_id: str, key: str, task: delegate.Task, assignment: Assignment
    ) -> Subtask:
        parent, title = live.thread, shorten(one_line(task.goal[:500]), 80)
        has_own_model = self._config.agents.resolve(task.agent, None, parent.app).own.model
        wanted = params.ThreadCreate(
            agent=task.agent,
            identity=parent.identity,
            title=title,
            model=None if has_own_model else live.head.prefix.model,
            app=parent.app or None,
            external_id=key,
            memory=False,
            scope=parent.scope,
            isolated=parent.isolated,
            ephemeral=parent.ephemeral,
        )
        assignment = assignment | {"output_schema": task.output_schema}
        child = await self._factory.create(wanted, live, parent_id=parent.id, assignment=assignment)
        made = await self._assign(live, child.id, key, delegate.brief(task), assignment)
        if not child.length:
            change = live.change()
            change.events.append(
                SubagentStarted(turn_id=turn_id, subagent_id=child.id, title=title)
            )
            await live.commit(change)
        return made

    async def _assign(
        self, parent: LiveThread, child_id: str, key: str, text: str, assignment: Assignment
    ) -> Subtask:
        task = Subtask(f"turn_{jsontext.fingerprint(key)[:16]}", child_id)
        if await self._read(subtasks.find, parent.thread.pk, turn_id=task.turn_id):
            return task
        request = await daemon_message(self._clock, self._counter, task.turn_id, "user", text)
        pins = await self._pins(parent, task.turn_id)
        async with self._cache.serialized(child_id) as live:
            if live.lock_queue:
                raise ToolError("That sub-agent is still working. Use `steer`, or wait for it.")
            change = live.change()
            if pins and not live.thread.length:
                change.set(pins=(change.append(pins).depth,))
            change.set(assignment=assignment)
            if live.tools != parent.tools:
                live.set_tools(change, parent.tools)
            change.also(subtasks.insert, parent.thread.pk, task)
            await self._turns.assign(live, request, change)
        return task

    @asynccontextmanager
    async def _assigning(
        self, live: LiveThread, agent: Agent, turn_id: str, count: int
    ) -> AsyncIterator[Assignment]:
        """Yield the assignment for `count` new tasks.

        Calls pass one at a time and cannot be cancelled, so no share is given twice, and no child
        is left empty.
        """
        slots = self._slots.setdefault(live.id, _Slots(agent.delegation.max_parallel))
        async with slots.assigning:
            with anyio.CancelScope(shield=True):
                thread, above = live.thread, live.thread.assignment
                yield Assignment(
                    ancestors=[*(above["ancestors"] if above else ()), thread.agent],
                    root_id=thread.root_id,
                    root_turn_id=above["root_turn_id"] if above else turn_id,
                    output_schema=None,
                    cap=await self._share(thread, agent, count),
                )

    async def _share(self, parent: Thread, agent: Agent, count: int) -> float | None:
        """Work out each new task's spending cap, from what no working sibling has been given.

        The parent keeps one share too, to answer with.
        """
        if not (left := await self._meter.left(parent, agent)):
            return None
        working = (turn.live.thread for turn in self._turns.active.values())
        given = [
            t.assignment["cap"] or 0 for t in working if t.assignment and t.parent_id == parent.id
        ]
        return max(0.0, min(left.values()) - sum(given)) / (count + 1)

    async def _pins(self, parent: LiveThread, turn_id: str) -> Message | None:
        depths = [range(depth, depth + 1) for depth in parent.thread.pins]
        if not (pinned := await self._read(messages.read, parent.head.branch, depths)):
            return None
        quoted = (
            fence("message", message.whole_text, author=message.author)
            for message in parent.head.readable(pinned)
        )
        text = "\n".join(["Pinned in the conversation that your task comes from:", *quoted])
        return await daemon_message(self._clock, self._counter, turn_id, "user", text, name="pins")

    async def _report(self, parent: Agent | None, task: Subtask, among: int) -> str:
        """Word a finished task for its parent. It is fenced, since any tool's output is data.

        `among` reports arrive together, and share about a quarter of the parent's window.
        """
        read, most = self._database.read, DelegationSettings().max_report_bytes
        if parent:
            room = max(_LEAST_REPORT_BYTES, self._catalogue.context_window(parent.model) // among)
            most = min(parent.delegation.max_report_bytes, room)
        turn = (await read(turns.by_id, [task.turn_id])).get(task.turn_id)
        child = await read(threads.load, task.child_id)
        if turn is None or child is None:
            return fence("subagent", "Its thread was deleted.", id=task.child_id, status="deleted")
        status, text = str(turn.status), turn.text
        schema = child.thread.assignment and child.thread.assignment["output_schema"]
        remark = turn.error["message"] if turn.error else " ".join(turn.warnings or ())
        if schema and status == "completed":
            problem = await workers.run(outputs.misfit, text, schema)
            if problem:
                status, remark = (
                    "invalid_output",
                    f"Its answer does not fit output_schema: {problem}",
                )
        if (shown := chars_within(text, most)) is not None:
            gap = f"[{len(text) - shown} characters left out; use `continue` to ask for a part]"
            text = f"{text[: shown // 2]}\n{gap}\n{text[len(text) - shown // 2 :]}"
        said = "\n".join(filter(None, (remark, text))) or "(no answer)"
        return fence("subagent", said, id=task.child_id, status=status)

    async def _list(self, live: LiveThread) -> str:
        lines = (
            f"{child.id} {'running' if self._turns.running(child.id) else 'done'}: {child.title}"
            for child in (await self._read(threads.children, live.id))[-50:]
        )
        return "\n".join(lines) or "There are no sub-agents."

    async def _child(self, live: LiveThread, child_id: str) -> Thread:
        with suppress(NotFound):
            async with self._cache.open(child_id) as child:
                if child.thread.parent_id == live.id:
                    return child.thread
        raise ToolError('This thread has no sub-agent with that id. {"action": "list"} shows them.')

    async def _steer(self, child: Thread, text: str) -> Output:
        if await self._turns.steer(
            child.id, await daemon_message(self._clock, self._counter, "", "user", text)
        ):
            return Output("It will get the message at its next step.")
        raise ToolError("That sub-agent is done. Use `continue` to give it more.")

    async def _stop(self, live: LiveThread, child: Thread) -> Output:
        for task in await self._read(subtasks.find, live.thread.pk, child_id=child.id):
            if self._is_running(task):
                await self._turns.cancel(task.turn_id)
                return Output("Stopped. Its report follows.")
        return Output("It was done already.")

    async def _unreported(self, live: LiveThread) -> list[Subtask]:
        if not live.head.prefix.tools.mark(delegate.NAME, "builtin"):
            return []
        return await self._read(subtasks.find, live.thread.pk, reported=False)

    def _is_running(self, task: Subtask) -> bool:
        return task.turn_id in self._turns.active

    async def _all_done(self, tasks: Sequence[Subtask]) -> None:
        for task in tasks:
            if turn := self._turns.active.get(task.turn_id):
                await turn.done.wait()


class _Slots:
    """The locks that limit one parent's sub-agents: how many work, and one assignment at a time."""

    def __init__(self, count: int) -> None:
        self.free = anyio.Semaphore(count)
        self.assigning = anyio.Lock()
