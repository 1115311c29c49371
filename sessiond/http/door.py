"""Answers a request in OpenAI's API with a turn, and records the exchange for the next one."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace

import anyio

from sessiond.core.errors import SessiondError
from sessiond.core.exchanges import Attempt, Exchange, Owner
from sessiond.core.ids import new_id
from sessiond.http import caller, history, models, placing, side_calls, thread_setup
from sessiond.http.caller import Caller
from sessiond.http.delivery import Delivery
from sessiond.http.holds import Hold, Holds
from sessiond.http.reply import Reply, ReplyReader
from sessiond.http.request import ChatRequest
from sessiond.http.starting import Started, Starter
from sessiond.server.methods import Daemon
from sessiond.store.queries import exchanges


class Door:
    """Places a request, starts its turn, and reads the reply. `docs/http.md` has the rules."""

    def __init__(self, daemon: Daemon) -> None:
        self._daemon = daemon
        self._holds = Holds()

    async def answer(self, owner: Owner, request: ChatRequest, delivery: Delivery) -> Reply:
        """Return the reply once it is recorded. A turn that fails gives one with an `error`."""
        async with caller.connected(self._daemon) as call:

            async def find(busy: Collection[str]) -> placing.Place:
                now = call.host.clock.now()
                return await call.host.database.read(placing.find, owner, request, busy, now)

            target = await models.resolve(call, owner.app, request.model)
            is_side = request.is_side or side_calls.is_side_call(request)
            async with self._holds.taken(owner, request, find, is_side, delivery.gone) as hold:
                await self._close_earlier(hold, delivery)
                if earlier := _owed_exchange(hold):
                    return await replay(call, earlier)
                started = await Starter(call, owner, hold, target).start()
                await self._holds.extend(owner, hold, started.thread_id)
                opened = await _open_exchange(call, hold, started)
                reply, _ = await _close_exchange(
                    call, hold, opened, started.parent, delivery, shows=True
                )
                return reply

    async def _close_earlier(self, hold: Hold, delivery: Delivery) -> None:
        """Follow an earlier try to its end, if a crash or another daemon has left it open."""
        place = hold.place
        if (earlier := place.earlier) and earlier.attempt and earlier.attempt["outcome"] == "open":
            async with caller.connected(self._daemon) as call:
                await call.subscribe(earlier.thread_id, earlier.attempt["seqs"][0])
                _, closed = await _close_exchange(
                    call, hold, earlier, place.parent, delivery, shows=False
                )
            hold.place = place._replace(earlier=closed)


async def replay(call: Caller, exchange: Exchange) -> Reply:
    """Read an earlier reply again, from its thread's events."""
    attempt = exchange.attempt
    assert attempt
    reply = Reply(exchange.id, exchange.thread_id, exchange.created_at, usage=attempt["usage"])
    await call.subscribe(exchange.thread_id, attempt["seqs"][0])
    await _read_reply(call, ReplyReader(reply, attempt["turn_id"], attempt["answered"]), None)
    if attempt["outcome"] == "unheard":
        heard = replace(exchange, attempt={**attempt, "outcome": "answered"})
        await call.host.database.write(exchanges.update, heard)
    return reply


def _owed_exchange(hold: Hold) -> Exchange | None:
    """Return the earlier try whose reply is to be sent again. Any other repeat is regenerated."""
    request, earlier = hold.request, hold.place.earlier
    if not (earlier and (attempt := earlier.attempt)):
        return None
    is_retry = request.key or request.is_retry or hold.has_twin or request.ends_with_result
    is_owed = attempt["outcome"] == "unheard" or (attempt["outcome"] == "answered" and is_retry)
    return earlier if is_owed and attempt["setup"] == request.setup else None


async def _read_reply(call: Caller, reader: ReplyReader, delivery: Delivery | None) -> None:
    while not reader.is_done:
        for event in await call.next_events():
            for piece in () if reader.is_done else reader.take(event):
                if delivery:
                    await delivery.show(piece)


async def _open_exchange(call: Caller, hold: Hold, started: Started) -> Exchange:
    """Record that a turn is answering the request, so that a retry finds it after a crash."""
    request, parent = hold.request, started.parent
    may_resend = bool(hold.place.parent) and not hold.place.sends_only_new
    attempt = Attempt(
        outcome="open",
        kind=thread_setup.kind_of(hold),
        setup=request.setup,
        turn_id=started.turn_id,
        seqs=[started.after_seq, started.after_seq],
        resume_id=started.resume_id,
        calls=[],
        answered=parent.attempt["calls"] if parent and parent.attempt else [],
        usage=None,
        last_call_pk=started.after_call_pk,
        resends=may_resend and request.history.has_whole_turn,
        standing_lines=thread_setup.standing_lines(hold),
    )
    reply = Reply(new_id("resp"), started.thread_id, call.host.clock.now())
    message_id = started.resume_id or (parent.message_id if parent else None)
    exchange = _build_exchange(hold, parent, reply, message_id, attempt)
    await call.host.database.write(exchanges.add, [exchange])
    return exchange


async def _close_exchange(
    call: Caller,
    hold: Hold,
    opened: Exchange,
    parent: Exchange | None,
    delivery: Delivery,
    shows: bool,
) -> tuple[Reply, Exchange]:
    """Read an open exchange's reply to its end, and record it. The caller has subscribed.

    Without `shows`, the reply is an earlier try's, and none of it is sent to the client.
    """

    async def cancel() -> None:
        with suppress(SessiondError):  # The thread has been deleted.
            await call("turn/cancel", turn_id=turn_id)

    async def cancel_once_gone() -> None:
        await delivery.gone.wait()
        await cancel()

    assert opened.attempt
    request, attempt, database = hold.request, opened.attempt.copy(), call.host.database
    reply, turn_id = Reply(opened.id, opened.thread_id, opened.created_at), attempt["turn_id"]
    reply.warnings += request.warnings
    streams = shows and request.stream and "output_schema" not in request.options
    reader = ReplyReader(reply, turn_id, attempt["answered"], streams)
    if shows:
        delivery.begin(reply)
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(cancel_once_gone)
        await _read_reply(call, reader, delivery)
        tasks.cancel_scope.cancel()
    if reply.error and not reader.turn_is_over:
        await cancel()
    reply.usage, attempt["last_call_pk"] = await database.read(
        exchanges.usage_since, opened.thread_id, turn_id, attempt["last_call_pk"]
    )
    is_heard = shows and not delivery.gone.is_set()
    attempt["outcome"] = "failed" if reply.error else "answered" if is_heard else "unheard"
    attempt["seqs"] = [attempt["seqs"][0], reader.last_seq]
    attempt["calls"], attempt["usage"] = [each["id"] for each in reply.calls], reply.usage
    if reader.last_input_id and (reply.error or request.ends_with_result):
        attempt["resume_id"] = reader.last_input_id
    message_id = reader.last_reply_id or attempt["resume_id"] or opened.message_id
    exchange = _build_exchange(hold, parent, reply, message_id, attempt)
    await database.write(exchanges.update, exchange)
    return reply, exchange


def _build_exchange(
    hold: Hold, parent: Exchange | None, reply: Reply, message_id: str | None, attempt: Attempt
) -> Exchange:
    request, seen = hold.request, hold.request.history
    asked = range(seen.unanswered, len(seen.messages))
    trail = seen.trail(parent, asked, history.digest(reply.as_message()))
    # Should a side call turn out to be part of the chat, the chat's own thread is to go on.
    is_apart = attempt["kind"] == "side" and not reply.calls
    if is_apart or (attempt["outcome"] in ("open", "failed") and not reply.text):
        trail = trail._replace(chain=None, ending=None)
    return Exchange(
        id=reply.id,
        thread_id=reply.thread_id,
        parent_id=parent.id if parent and not is_apart else None,
        created_at=reply.created_at,
        message_id=message_id,
        is_known=True,
        is_named=hold.is_named,
        asked=request.asked,
        key=request.key,
        attempt=attempt,
        **trail._asdict(),
    )
