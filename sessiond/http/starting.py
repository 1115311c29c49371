"""Brings a thread to where a request stands, and has the model go on from there."""

from contextlib import suppress
from typing import Any, NamedTuple

import anyio

from sessiond.core.errors import Busy, Conflict, thread_not_found
from sessiond.core.exchanges import Attempt, Exchange, Owner
from sessiond.core.ids import new_id
from sessiond.core.jsontext import Json
from sessiond.http import errors, late_results, thread_setup, unrecorded
from sessiond.http.caller import Caller
from sessiond.http.holds import Hold
from sessiond.http.models import Target
from sessiond.store.queries import exchanges, threads, turns

_LOOK_AGAIN_S = 0.1


class Started(NamedTuple):
    """The turn that is answering a request. Its caller has been subscribed to the thread."""

    thread_id: str
    turn_id: str
    after_seq: int
    """The answer is in the events that follow this one."""
    parent: Exchange | None
    resume_id: str | None = None
    """The request's last message, if that is stored by now."""
    after_call_pk: int = 0
    """The turn's model calls up to this one were counted in an earlier answer."""


class Starter:
    """Stores what is new in one request, and starts its turn or carries an open one on."""

    _thread_id: str

    def __init__(self, call: Caller, owner: Owner, hold: Hold, target: Target) -> None:
        self._call = call
        self._owner = owner
        self._hold = hold
        self._target = target
        self._request, self._place = hold.request, hold.place
        self._history = hold.request.history
        self._parent = hold.place.parent

    async def start(self) -> Started:
        """Give an open turn its results or, failing that, rewind as needed and start a turn."""
        place, results = self._place, self._check_results()
        self._thread_id = await thread_setup.choose_thread(
            self._call, self._owner, self._hold, self._target
        )
        stored, is_at_end = await self._load(), place.at_end and not results
        new = list(range(place.start, len(self._history.messages)))
        sent = self._history.messages[place.start :]
        left_at = await unrecorded.resume_id(self._call, self._owner, stored, self._parent, sent)
        if turn_id := stored.thread.turn_id:
            if attempt := await self._hand_in(turn_id, results, is_all=len(results) == len(new)):
                if len(results) == len(new) and attempt["setup"] == self._request.setup:
                    return await self._carry_on(attempt)
                if (await self._call("turn/wait", turn_id=turn_id))["status"] == "completed":
                    new, is_at_end = [index for index in new if index not in results], True
            await self._end_turn(turn_id)
            stored = await self._load()
        context = await thread_setup.update(self._call, self._hold, self._target, stored)
        if left_at and not place.earlier:
            return await self._start_turn("turn/continue", left_at, message_id=left_at)
        if place.earlier and place.earlier.attempt:
            resume_id = place.earlier.attempt["resume_id"]
            return await self._start_turn("turn/continue", resume_id, message_id=resume_id)
        after_id = self._parent.message_id if self._parent else None
        lead_in, read = [], self._call.host.database.read
        if self._parent and results and not is_at_end:
            lead_in = await read(late_results.lead_in, self._parent, self._history)
        if not is_at_end and after_id != stored.thread.tip_id:
            await self._on_thread("thread/rewind", message_id=after_id)
        if lead_in:
            await self._on_thread("thread/append", messages=lead_in)
        return await self._answer(new, stored.thread.tip_id, context)

    def _check_results(self) -> list[int]:
        """Check the last results against their calls. Return those that an open turn may want."""
        history, parent, start = self._history, self._parent, self._history.unanswered
        given = {
            message["tool_call_id"]: index
            for index, message in enumerate(history.messages[start:], start)
            if message["role"] == "tool"
        }
        calls = parent.attempt["calls"] if parent and parent.attempt else []
        if history.replies:
            calls = [call["id"] for call in history.messages[start - 1].get("tool_calls", ())]
        if unknown := given.keys() - calls:
            problem = f"has a result for {min(unknown)[:80]!r}, which the last reply did not call"
            raise errors.invalid("messages", problem, "Send that reply too, or its response's id.")
        if given and (missing := calls - given.keys()):
            raise errors.invalid("messages", f"has no result for {min(missing)[:80]!r}", "Add it.")
        return [] if self._place.start < start or self._place.earlier else list(given.values())

    async def _hand_in(self, turn_id: str, results: list[int], is_all: bool) -> Attempt | None:
        """Give an open turn the results that it waits for, and return the attempt that asked.

        If the request has more to say, or other settings, they end the turn.
        """
        attempt = self._parent.attempt if self._parent else None
        if not (results and attempt and attempt["turn_id"] == turn_id):
            return None
        pending = (await self._on_thread("thread/get"))["pending_calls"]
        waiting = {c["call_id"]: c["turn_id"] for c in pending if c["call_id"] in attempt["calls"]}
        ends = not is_all or attempt["setup"] != self._request.setup
        if not waiting or (ends and set(waiting.values()) != {turn_id}):  # Some are a sub-agent's.
            return None
        with suppress(Conflict):  # One has just timed out.
            for result in (self._history.messages[index] for index in results):
                if (call_id := result["tool_call_id"]) in waiting:
                    content = result["content"]
                    body = {"content" if isinstance(content, list) else "output": content}
                    await self._call("tool/respond", call_id=call_id, end_turn=ends, **body)
            return attempt
        return None

    async def _carry_on(self, attempt: Attempt) -> Started:
        """Follow a turn that has been given its results, from where the last reply ended."""
        seq = await self._call.subscribe(self._thread_id, attempt["seqs"][1])
        counted = attempt["last_call_pk"]
        return Started(self._thread_id, attempt["turn_id"], seq, self._parent, None, counted)

    async def _end_turn(self, turn_id: str) -> None:
        """Cancel a turn whose client has moved on. Wait for one that came in by another door."""
        turn = (await self._call.host.database.read(turns.by_id, [turn_id]))[turn_id]
        await self._call("turn/cancel" if turn.app_driven else "turn/wait", turn_id=turn_id)

    async def _answer(self, new: list[int], tip_id: str | None, context: str | None) -> Started:
        """Store the new messages. The user's last goes in as the turn's own, after any others."""
        messages, unanswered = self._history.messages, self._history.unanswered
        new.sort(key=lambda index: index >= unanswered and messages[index]["role"] != "tool")
        last = next((i for i in reversed(new) if messages[i]["role"] != "system"), None)
        if last is None or messages[last]["role"] != "user" or not messages[last]["content"]:
            return await self._start_turn("turn/continue", await self._append(new) or tip_id)
        await self._append([index for index in new if index != last])
        content = messages[last]["content"]
        return await self._start_turn(
            "turn/start", content=content, context=context, on_busy="reject"
        )

    async def _start_turn(self, method: str, resume_id: str | None = None, **given: Any) -> Started:
        """Start the turn once the thread is free. One that queued might never store its message."""
        seq, turn = await self._call.subscribe(self._thread_id), None
        while turn is None:
            try:
                turn = await self._on_thread(
                    method, options=self._request.options, app_driven=True, **given
                )
            except Busy:  # As with a compaction that was asked for elsewhere.
                await anyio.sleep(_LOOK_AGAIN_S)
        resume_id = resume_id or turn["message_id"]
        return Started(self._thread_id, turn["turn_id"], seq, self._parent, resume_id)

    async def _append(self, indexes: list[int]) -> str | None:
        """Store messages, with an exchange for each reply among them. Return the last one's id."""
        if not indexes:
            return None
        history, start, made = self._history, indexes[0], []
        messages = [history.messages[index] for index in indexes]
        ids = (await self._on_thread("thread/append", messages=messages))["message_ids"]
        for index, message, message_id in zip(indexes, messages, ids, strict=True):
            if message["role"] == "assistant" and not self._hold.is_side:
                trail = history.trail(self._parent, range(start, index), history.digests[index])
                self._parent = Exchange(
                    id=new_id("resp"),
                    thread_id=self._thread_id,
                    parent_id=self._parent.id if self._parent else None,
                    created_at=self._call.host.clock.now(),
                    message_id=message_id,
                    is_known=self._place.parent is not None,
                    is_named=self._hold.is_named,
                    **trail._asdict(),
                )
                made.append(self._parent)
                start = index + 1
        if made:
            await self._call.host.database.write(exchanges.add, made)
        return str(ids[-1])

    async def _load(self) -> threads.Stored:
        if stored := await self._call.host.database.read(threads.load, self._thread_id):
            return stored
        raise thread_not_found(self._thread_id)

    async def _on_thread(self, method: str, **given: Any) -> Json:
        return await self._call(method, thread_id=self._thread_id, **given)
