"""What a running turn does: call the model, wait for its tools, and again until it answers."""

import logging
import sys
from dataclasses import dataclass, replace

import anyio

from sessiond.config.resolve import Agent
from sessiond.core.errors import ContextOverflow, RequestRejected, sole
from sessiond.core.messages import Message
from sessiond.core.turns import Turn
from sessiond.core.usage import ModelCall, Usage
from sessiond.prompt.request import RequestBuilder
from sessiond.prompt.sizes import sized
from sessiond.protocol.results import RecallRecord
from sessiond.protocol.rpc import limit_exceeded
from sessiond.providers.exchange import Reply
from sessiond.runtime.background import BackgroundCompactor
from sessiond.runtime.budget import Budget, token_scale
from sessiond.runtime.change import Change
from sessiond.runtime.compactor import Compactor
from sessiond.runtime.indexer import Indexer
from sessiond.runtime.lock import Hold
from sessiond.runtime.opening import next_head
from sessiond.runtime.remembering import Remembering
from sessiond.runtime.reply import StreamingReply
from sessiond.runtime.tool_round import ToolRound
from sessiond.store import generations, turns
from sessiond.tools.builtin import Caller

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Helpers:
    remembering: Remembering
    compactor: Compactor
    background: BackgroundCompactor
    indexer: Indexer


class Conversation:
    def __init__(self, turn_id: str, request: Message, hold: Hold, helpers: Helpers) -> None:
        self.request = request
        self.reply: StreamingReply | None = None
        """The model's message, until it is in the transcript."""
        self.last_reply: Message | None = None
        self.tools: ToolRound | None = None
        """The calls of `last_reply`, until their results are in the transcript."""
        self.usages: list[Usage] = []
        self.first_text_at: int | None = None
        self.recall: RecallRecord | None = None
        self._turn_id = turn_id
        self._hold = hold
        self._live = hold.live
        self._services = hold.live.services
        self._helpers = helpers
        self._recalled_in: int | None = None
        self._budget: Budget | None = None
        self._unaccounted: ModelCall | None = None

    async def run(self) -> Message:
        """Returns the answer, which the turn commits along with its end."""
        live, helpers = self._live, self._helpers
        agent = self._services.agent(live.thread)
        self._budget = budget = Budget(
            self._hold, agent, self.request, helpers.compactor, helpers.background
        )
        if self.tools:  # Resumed after a restart: its request has been sent already.
            self._recalled_in = live.head.number
        await self._collect_results(agent)
        waited_ms = await self._open_head(agent)
        await budget.before_call()
        await self._recall(agent, waited_ms)
        limit = self._services.settings.limits.max_model_calls
        try:
            while len(self.usages) < limit:
                message = await self._ask(agent, budget)
                if not message.calls:
                    return message
                await self._request_tools(message)
                await self._collect_results(agent)
                await budget.before_call()
        finally:
            if agent.memory.recall_note == "ephemeral" and live.loaded_window:
                await live.loaded_window.annotate(self.request.depth, None)
        raise limit_exceeded("max_model_calls", limit, "The turn made too many model calls")

    def partial_reply(self) -> Message | None:
        """What had streamed when the turn was cut short. Half-written tool calls are dropped."""
        if self.reply and (text := self.reply.so_far):
            return replace(self._message(self.reply.message_id, text), interrupted=True)
        return None

    async def recorded_results(self) -> Change:
        """A change that begins with the results of the open calls, if there are any."""
        if self.tools is None:
            return self._live.change()
        room = await self._budget.room_for_results() if self._budget else sys.maxsize
        return await self.tools.record(room)

    def account(self, change: Change) -> None:
        """Add the latest model call to `change`, so that it is stored with the reply."""
        if call := self._unaccounted:
            thread = change.thread
            change.also(turns.record_call, thread.pk, call)
            scale = token_scale(thread.tokens, call.usage.input_tokens, thread.token_scale)
            change.set(token_scale=scale, last_turn_at=change.now)
            change.effects.append(lambda: setattr(self, "_unaccounted", None))

    def after_end(self, record: Turn) -> None:
        if self._budget and record.status == "completed":
            self._budget.look_ahead()
        log.info(
            "[turn] time-to-first-visible turn=%s ms=%s status=%s calls=%d",
            record.id,
            (record.timing or {})["first_text_ms"],
            record.status,
            len(self.usages),
        )

    async def _open_head(self, agent: Agent) -> int:
        """Returns how long the memory block kept the turn waiting."""
        live, clock = self._live, self._services.clock
        started, is_first = clock.now(), live.head.block.state == "pending"
        head = await next_head(live, agent, self._helpers.remembering)
        waited_ms = clock.now() - started if is_first else 0
        if head is not live.head:
            window = await live.window()
            change = live.change()
            change.set_head(head, window.tokens)
            await self._hold.commit(change)
        return waited_ms

    async def _recall(self, agent: Agent, waited_ms: int = 0) -> None:
        """Once for each generation, since a compaction inside the turn drops the note."""
        live = self._live
        if self._recalled_in == live.head.number:
            return
        note, record = await self._helpers.remembering.note(live, agent, self.request, waited_ms)
        self.recall, self._recalled_in = record, live.head.number
        if note:
            if agent.memory.recall_note == "replay":  # Durable before it is sent.
                change = live.change()
                change.also(generations.add_note, live.thread.pk, note)
                change.add_tokens(note.tokens)
                await self._hold.commit(change)
            with anyio.CancelScope(shield=True):
                await (await live.window()).annotate(note.depth, note)

    async def _ask(self, agent: Agent, budget: Budget) -> Message:
        self.reply = stream = StreamingReply(self._hold, self._turn_id, agent.model.name)
        for last_try in (False, True):
            await self._recall(agent)
            try:
                reply = await self._stream(agent, stream)
                break
            except ContextOverflow as error:
                stream.reset()
                if last_try or not await budget.after_overflow():
                    raise budget.explained(error) from None
        self.usages.append(reply.usage)
        now = self._services.clock.now()
        self._unaccounted = ModelCall("turn", agent.model.name, reply.usage, now, self._turn_id)
        tools = self._live.head.prefix.tools
        calls = tuple(replace(call, name=tools.from_wire(call.name)) for call in reply.calls)
        message = replace(self._message(stream.message_id, reply.text), calls=calls)
        return (await sized([message], self._services.counter))[0]

    async def _stream(self, agent: Agent, stream: StreamingReply) -> Reply:
        live = self._live
        request = await (await live.window()).request(agent.model, live.head)
        log.info(
            "[turn] prompt summary turn=%s generation=%d messages=%d tokens=%d %s",
            self._turn_id,
            live.head.number,
            request.taken,
            live.thread.tokens,
            " ".join(f"{name}={tokens}" for name, tokens in live.head.segments.items()),
        )
        body = request.body(live.head)
        try:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(stream.keep_saving)
                reply = await self._services.gateway.complete(agent.model, body, stream)
                tasks.cancel_scope.cancel()
        except ExceptionGroup as group:
            if isinstance(error := sole(group), RequestRejected):
                error = self._blamed(error, request)
            raise error from None
        finally:
            self.first_text_at = self.first_text_at or stream.first_text_at
        return reply

    def _blamed(self, error: RequestRejected, request: RequestBuilder) -> RequestRejected:
        """Name the message that the provider refused, so that it can be set aside."""
        named = request.source(self._live.head, error.details.get("index", -1))
        suspect = named or self.request
        repair = f"set message {suspect.id} aside with thread/repair, and the thread goes on."
        message, hint = error.message, f"{error.hint} If the newest request is at fault, {repair}"
        if named:
            message, hint = f"{message} It refused message {named.id}.", f"You can {repair}"
        return RequestRejected(message, hint, message_id=suspect.id)

    async def _request_tools(self, message: Message) -> None:
        change = self._live.change()
        placed = change.append(message)
        self.account(change)
        change.also(turns.set_reply, self._turn_id, placed.id, None)
        tools = ToolRound.begin(self._live, self._turn_id, message.calls, change)

        def now_waiting() -> None:
            self.reply, self.last_reply, self.tools = None, placed, tools

        change.effects.append(now_waiting)
        await self._hold.commit(change)

    async def _collect_results(self, agent: Agent) -> None:
        if self.tools:
            await self.tools.wait(await self._caller(agent))
            await self._hold.commit(await self.recorded_results())
            self.tools = None

    async def _caller(self, agent: Agent) -> Caller:
        live, helpers, window = self._live, self._helpers, await self._live.window()
        remembering, identity = helpers.remembering, live.thread.identity
        return Caller(
            thread=live.thread,
            agent=agent,
            head=live.head,
            messages=window.messages,
            database=self._services.database,
            keeper=remembering.keeper,
            flush_index=helpers.indexer.flush,
            recall=lambda query, limit: remembering.search(
                identity, agent, query, limit, self.request.created_at, live
            ),
        )

    def _message(self, message_id: str, text: str) -> Message:
        now = self._services.clock.now()
        return Message(message_id, "assistant", "model", text, now, turn_id=self._turn_id)
