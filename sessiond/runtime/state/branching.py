"""Moves a thread's view of its past: rewind, switch, fork, uncompact, repair and pin."""

from collections.abc import Sequence
from dataclasses import replace

from sessiond.compaction import user_words
from sessiond.core.branches import Strand
from sessiond.core.clock import Clock
from sessiond.core.errors import Conflict, NotFound
from sessiond.core.generations import Generation
from sessiond.core.ids import new_id
from sessiond.core.messages import Message
from sessiond.core.threads import Thread
from sessiond.prompt.sizes import measured
from sessiond.prompt.tokens import TokenCounter
from sessiond.runtime.state.change import Change
from sessiond.runtime.state.live_thread import LiveThread
from sessiond.runtime.state.turn_lock import TurnLock
from sessiond.store.database import Database
from sessiond.store.queries import generations, messages
from sessiond.store.queries.threads import Stored


class HistoryEditor:
    """Opens the generations that change which of a thread's messages the model sees."""

    def __init__(self, *, clock: Clock, database: Database, counter: TokenCounter) -> None:
        self._clock = clock
        self._database = database
        self._counter = counter

    async def uncompact(self, lock: TurnLock) -> int:
        """Undo the last compaction, and return the new head's number."""
        live, head = lock.live, lock.live.head
        if not (head.fold.end or head.fold.stubs):
            raise Conflict(
                f"Thread {live.id} has no compaction to undo.", "See thread/generations."
            )
        fold = await self._database.read(generations.undone, live.thread.pk, head.fold)
        return await self._open(lock, head.successor("uncompact", self._clock.now(), fold=fold))

    async def set_aside(self, lock: TurnLock, refused: Sequence[Message]) -> int:
        """Stop sending these messages to the model, and return the head's number."""
        head, now = lock.live.head, self._clock.now()
        new = [message.depth for message in refused if message.depth not in head.set_aside]
        if refused and not new:
            return head.number
        changes = {"set_aside": (*head.set_aside, *new), "fold": user_words.without(head.fold, new)}
        return await self._open(lock, head.successor("repair", now, **changes))

    async def release(self, lock: TurnLock, message_id: str) -> int:
        """Let the model see a withheld tool result, and return the new head's number."""
        head, message = lock.live.head, await self.on_branch(lock.live, message_id)
        if not head.withholds(message):
            raise Conflict(f"Message {message.id} is not withheld.", "See `sessiond thread show`.")
        now = self._clock.now()
        return await self._open(
            lock, head.successor("release", now, released=(*head.released, message.depth))
        )

    async def pin(self, live: LiveThread, message_id: str, pinned: bool) -> None:
        depth = (await self.on_branch(live, message_id)).depth
        change, others = live.change(), set(live.thread.pins) - {depth}
        change.set(pins=tuple(sorted(others | {depth} if pinned else others)))
        await live.commit(change)

    async def rewind(self, lock: TurnLock, message_id: str | None) -> int:
        """Make a message the newest, or with None leave none. It may be on an abandoned branch."""
        source, depth = lock.live.head, -1
        if message_id is not None:
            source, depth = await self.locate(lock.live, message_id)
        change = lock.live.change()
        await self.cut(lock.live, change, source, depth + 1, message_id, depth + 1)
        await lock.commit(change, release=True)
        return change.head.number

    async def switch(self, lock: TurnLock, message_id: str) -> int:
        """Go to the branch through a message, as it was when the thread last left it."""
        live = lock.live
        source, _ = await self.locate(live, message_id)
        if (length := source.final_length) is None:
            return live.head.number
        (tip_id,) = await self._database.read(messages.ids, source.branch, [range(length)[-1:]])
        change = live.change()
        await self.cut(live, change, source, length, tip_id, length)
        await lock.commit(change, release=True)
        return change.head.number

    async def undo_turn(
        self, live: LiveThread, change: Change, message_id: str | None, keep_request: bool
    ) -> Message:
        """Add to `change` a rewind to a request, or to just before it, and return the request.

        It is the message named or the one that it answers or, with none named, the last.
        """
        source, length = live.head, live.thread.length
        if message_id is not None:
            source, depth = await self.locate(live, message_id)
            length = depth + 1
        request = await self._database.read(messages.last_request, source.branch, length)
        if request is None:
            where = "yet" if message_id is None else f"before {message_id}"
            raise Conflict(
                f"Thread {live.id} has no user message {where}.", "Send one with turn/start."
            )
        if not keep_request and message_id not in (None, request.id):
            raise Conflict(
                f"Message {message_id} is not the user's, so it cannot be edited.",
                f"Edit {request.id}, or use turn/regenerate.",
            )
        tip_id = request.id if keep_request else request.parent_id
        source = replace(source, set_aside=tuple(d for d in source.set_aside if d != request.depth))
        await self.cut(live, change, source, request.depth + keep_request, tip_id, request.depth)
        return request

    async def go_on_from(self, live: LiveThread, change: Change, message_id: str | None) -> Message:
        """Add to `change` what makes a message the newest, and return the request before it."""
        if (message_id := message_id or live.thread.tip_id) is None:
            raise Conflict(f"Thread {live.id} has no message yet.", "Send one with turn/start.")
        read, (source, depth) = self._database.read, await self.locate(live, message_id)
        message = (await read(messages.by_id, [message_id]))[message_id]
        if message.role == "assistant":
            raise Conflict(
                f"Message {message_id} is a reply, so it leaves the model nothing to answer.",
                "Name a tool's result, or use turn/regenerate.",
            )
        if message.author == "human":
            return await self.undo_turn(live, change, message_id, keep_request=True)
        if message_id != live.thread.tip_id:
            await self.cut(live, change, source, depth + 1, message_id, depth)
        return await read(messages.last_request, source.branch, depth) or message

    async def fork(self, live: LiveThread, message_id: str | None, title: str | None) -> Stored:
        """Build a new thread that shares the messages up to `message_id`, ready to be stored."""
        thread, source, now = live.thread, live.head, self._clock.now()
        length, tip_id = thread.length, thread.tip_id
        if message_id is not None:
            source, depth = await self.locate(live, message_id)
            length, tip_id = depth + 1, message_id
        head = await self._shortened(live, source, length, length)
        # The fold's own history stays with the source; undoing it in the fork unfolds everything.
        head = replace(head, number=0, reason="fork", fold=replace(head.fold, undo_to=None))
        copy = Thread(
            pk=0,
            id=new_id("thr"),
            identity=thread.identity,
            agent=thread.agent,
            created_at=now,
            last_write_at=now,
            app=thread.app,
            title=thread.title if title is None else title,
            metadata=thread.metadata,
            model=thread.model,
            options=thread.options,
            instructions=thread.instructions,
            use_memory=thread.use_memory,
            learn=thread.learn,
            scope=thread.scope,
            isolated=thread.isolated,
            memory_epoch=thread.memory_epoch,
            auto_title=thread.auto_title,
            ephemeral=thread.ephemeral,
            forked_from=thread.id,
            pins=_pins(live, source, length),
            length=length,
            mined_length=min(
                thread.mined_length, live.head.branch.shared_length(source.branch, length)
            ),
            tip_id=tip_id,
            tokens=sum(head.segments.values()) + await self._message_tokens(live, head, length),
            token_scale=thread.token_scale,
        )
        return Stored(copy, live.tools, head)

    async def cut(
        self,
        live: LiveThread,
        change: Change,
        source: Generation,
        length: int,
        tip_id: str | None,
        unfolded_from: int,
    ) -> None:
        """Add to `change` a new head that branches off after `length` messages of `source`."""
        head = await self._shortened(live, source, length, unfolded_from)
        head = replace(
            head, branch=head.branch.diverge(Strand(live.thread.pk, head.number, length))
        )
        change.set(length=length, tip_id=tip_id, idle_mark=length, last_write_at=change.now)
        change.set_head(head, await self._message_tokens(live, head, length))
        shared = live.head.branch.shared_length(source.branch, length)
        # Extraction may have read another branch before. If so, it only finds what is known.
        change.set(mined_length=min(live.thread.mined_length, shared))
        if (pins := _pins(live, source, length)) != live.thread.pins:
            change.set(pins=pins)

    async def on_branch(self, live: LiveThread, message_id: str) -> Message:
        """Read a message of the thread's current branch, or raise NotFound."""
        message = await self._database.read(messages.on_branch, live.head.branch, message_id)
        if message is None:
            raise _no_message(live, message_id)
        return message

    async def locate(self, live: LiveThread, message_id: str) -> tuple[Generation, int]:
        """Find the newest generation whose branch contains a message, and the message's depth."""
        read = self._database.read
        if place := await read(messages.place_of, message_id):
            source = await read(generations.newest_holding, live.thread.pk, place)
            if source:
                return source, place[2]
        raise _no_message(live, message_id)

    async def _shortened(
        self, live: LiveThread, source: Generation, length: int, unfolded_from: int
    ) -> Generation:
        """Build a successor over the first `length` messages of `source`, with no later summary."""
        fold = await self._database.read(
            generations.fold_before, live.thread.pk, source.fold, unfolded_from
        )
        set_aside = tuple(depth for depth in source.set_aside if depth < length)
        released = tuple(depth for depth in source.released if depth < length)
        head = live.head.successor(
            "rewind",
            self._clock.now(),
            branch=source.branch,
            fold=fold,
            set_aside=set_aside,
            released=released,
        )
        return await measured(head, self._counter, like=live.head)

    async def _open(self, lock: TurnLock, successor: Generation) -> int:
        live, length = lock.live, lock.live.thread.length
        successor = await measured(successor, self._counter, like=live.head)
        tokens = await self._message_tokens(live, successor, length)
        change = live.change()
        change.set_head(successor, tokens)
        change.set(idle_mark=length)  # The scheduler leaves it be until there is something new.
        await lock.commit(change, release=True)
        return successor.number

    async def _message_tokens(self, live: LiveThread, head: Generation, length: int) -> int:
        seen = live.loaded_head_messages
        if seen and (tokens := seen.tokens_after_rewind(head, length)) is not None:
            return tokens
        read, shown = self._database.read, filter(head.shows, head.released)
        runs = [range(depth, depth + 1) for depth in shown]
        released = await read(messages.read, head.branch, runs) if runs else ()
        uncounted = sum(head.as_seen(message).tokens - message.tokens for message in released)
        return uncounted + await read(messages.tokens_sent, head, length)


def _pins(live: LiveThread, source: Generation, length: int) -> tuple[int, ...]:
    shared = live.head.branch.shared_length(source.branch, length)
    return tuple(depth for depth in live.thread.pins if depth < shared)


def _no_message(live: LiveThread, message_id: str) -> NotFound:
    return NotFound(
        f"Thread {live.id} has no message {message_id[:80]!r}.", "List them with thread/read."
    )
