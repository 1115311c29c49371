"""Adds conversations from other programs to threads, branches and all.

A message's id follows from its thread and its key, so what is known is recognised without a record
of past imports. Each commit leaves a valid thread, and repeating a request finishes it.
"""

from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

import anyio

from sessiond.core import jsontext, workers
from sessiond.core.clock import Clock, to_instant
from sessiond.core.errors import InvalidParams, NotFound
from sessiond.core.messages import Message, Reasoning
from sessiond.core.redaction import MASK
from sessiond.core.threads import Thread
from sessiond.prompt.sizes import sized
from sessiond.prompt.tokens import TokenCounter
from sessiond.protocol import params
from sessiond.protocol.transfer import Conversation, Import, Outcome
from sessiond.runtime.config import Config
from sessiond.runtime.ownership import ThreadOwnership
from sessiond.runtime.state.branching import HistoryEditor
from sessiond.runtime.state.change import Change
from sessiond.runtime.state.live_thread import LiveThread
from sessiond.runtime.state.new_messages import appended_messages
from sessiond.runtime.state.thread_cache import ThreadCache
from sessiond.runtime.state.turn_lock import TurnLock
from sessiond.runtime.threads.factory import ThreadFactory
from sessiond.store.database import Database
from sessiond.store.queries import transfer

RUN = 200
"""Messages in one commit, so that no turn waits long for the writer."""

_THREADS_AT_ONCE = 6
"""Threads that are written at the same time share the writer's transactions."""
_IMPORTED = "i"
"""Ends the id of an imported message. No hexadecimal id does."""
_SOURCE_TITLE = "imported_title"
_KEPT_WHEN_CONTINUED = ("last_turn_at", "last_write_at", "pins", "mined_length", "idle_mark")


@asynccontextmanager
async def loading(
    cache: ThreadCache, ownership: ThreadOwnership, thread_id: str
) -> AsyncIterator[TurnLock]:
    """Hold a thread's turn lock, for bulk writes that must not fill the cache of heads."""
    async with ownership.claimed(thread_id, "wait"), cache.open(thread_id) as live:
        async with cache.locked(thread_id, "import") as lock:
            yield lock
        is_wanted = live.lock_queue or live.thread.last_turn_at
        if not is_wanted and cache.users(thread_id) == 1:
            cache.forget(thread_id)


class ForeignImporter:
    """Adds other programs' conversations to threads, and passes over what is known."""

    def __init__(
        self,
        *,
        config: Config,
        clock: Clock,
        database: Database,
        counter: TokenCounter,
        ownership: ThreadOwnership,
        editor: HistoryEditor,
        cache: ThreadCache,
        factory: ThreadFactory,
    ) -> None:
        self._config = config
        self._clock = clock
        self._database = database
        self._counter = counter
        self._ownership = ownership
        self._editor = editor
        self._cache = cache
        self._factory = factory

    async def add_conversations(self, wanted: Import) -> list[Outcome]:
        self._config.agents.require_somewhere(wanted.agent)
        for app in {conversation.app for conversation in wanted.conversations}:
            self._config.agents.require_for(wanted.agent, app)
        await self._counter.settled()
        outcomes = [Outcome(source_id=each.external_id) for each in wanted.conversations]
        by_source: dict[tuple[str, str], list[tuple[Conversation, Outcome]]] = {}
        for part, outcome in zip(wanted.conversations, outcomes, strict=True):
            by_source.setdefault((part.app, part.external_id), []).append((part, outcome))
        known = await self._database.read(transfer.by_external_ids, wanted.identity, by_source)
        waiting = iter(by_source.items())

        async def work() -> None:
            for source, parts in waiting:
                for part, outcome in parts:
                    try:
                        outcome.thread_id = known.get(source) or await self._create(wanted, part)
                        async with loading(self._cache, self._ownership, outcome.thread_id) as lock:
                            await self._graft(lock, part, outcome)
                    except (InvalidParams, NotFound) as error:
                        outcome.error = str(error)

        async with anyio.create_task_group() as tasks:
            for _ in range(_THREADS_AT_ONCE):
                tasks.start_soon(work)
        return outcomes

    async def _create(self, wanted: Import, conversation: Conversation) -> str:
        identity, app, external_id = wanted.identity, conversation.app, conversation.external_id
        new = params.ThreadCreate(
            identity=identity,
            agent=wanted.agent,
            title=conversation.title,
            app=app,
            external_id=external_id,
            metadata={_SOURCE_TITLE: conversation.title},
        )
        return (await self._factory.create(new)).id

    async def _graft(self, lock: TurnLock, conversation: Conversation, outcome: Outcome) -> None:
        live, before = lock.live, lock.live.thread
        given = await workers.run(_messages, live.id, conversation, self._clock.now())
        current = _message_id(live.id, conversation.current)
        is_empty = not (before.length or before.head)
        wanted = {*given, *filter(None, (current, *(m.parent_id for m in given.values())))}
        stored = (
            set() if is_empty else set(await self._database.read(transfer.stored_messages, wanted))
        )
        new = await sized([m for m in given.values() if m.id not in stored], self._counter)
        outcome.known = len(given) - len(new)
        if not new:
            return
        _require_parents(new, stored)
        outcome.created = is_empty

        # A thread that was continued here keeps its own branch; what is new goes beside it.
        continued = before.last_turn_at is not None or (
            not is_empty and not (before.tip_id or "").endswith(_IMPORTED)
        )
        newest = current if current in stored or current in given else new[-1].id
        ends_at = before.tip_id if continued else newest
        values = _described(before, conversation, new, is_empty) | _retitled(
            before, conversation.title
        )
        for run in _runs(new):
            change = await self._change_at(live, run[0].parent_id)
            for message in run:
                change.append(message)
            change.set(**values)
            await lock.commit(change, release=run[-1].id == new[-1].id == ends_at)
            outcome.added += len(run)
        if new[-1].id != ends_at:
            change = await self._change_at(live, ends_at)
            kept = {name: getattr(before, name) for name in _KEPT_WHEN_CONTINUED}
            change.set(**(kept if continued else values))
            await lock.commit(change, release=True)

    async def _change_at(self, live: LiveThread, message_id: str | None) -> Change:
        """Begin a change after which `message_id` is the newest message."""
        change = live.change()
        if message_id != live.thread.tip_id:
            source, depth = (
                await self._editor.locate(live, message_id) if message_id else (live.head, -1)
            )
            await self._editor.cut(live, change, source, depth + 1, message_id, depth + 1)
        return change


def _require_parents(new: Sequence[Message], stored: set[str]) -> None:
    placed = {None, *stored}
    for message in new:
        if message.parent_id not in placed:
            raise InvalidParams(
                "A message's `parent` is not in the thread.", "Send parents before their children."
            )
        placed.add(message.id)


def _described(
    thread: Thread, conversation: Conversation, new: Sequence[Message], is_empty: bool
) -> dict[str, Any]:
    """Return the thread's fields after an import.

    It takes the conversation's own times, and has no turn to be idle after.
    """
    times = [message.created_at for message in new]
    if not is_empty:
        return {"last_turn_at": None, "last_write_at": max(thread.last_write_at, *times)}
    began = to_instant(conversation.created_at) if conversation.created_at else min(times)
    return {"created_at": began, "last_write_at": max(times), "archived": conversation.archived}


def _retitled(thread: Thread, title: str | None) -> dict[str, Any]:
    """Return the fields that make the title follow the source's, unless edited or redacted here."""
    metadata = thread.metadata or {}
    if MASK in (thread.title or ""):
        return {}
    if not title or title == thread.title or thread.title != metadata.get(_SOURCE_TITLE):
        return {}
    return {"title": title, "metadata": metadata | {_SOURCE_TITLE: title}}


def _messages(thread_id: str, conversation: Conversation, now: int) -> dict[str, Message]:
    found: dict[str, Message] = {}
    given = conversation.messages
    id_of = lru_cache(
        partial(_message_id, thread_id)
    )  # Most keys come twice, the second as a parent.
    for keyed, message in zip(given, appended_messages(given, now), strict=True):
        own, parent = id_of(keyed.key), id_of(keyed.parent)
        assert own
        thought = Reasoning(text=keyed.reasoning) if keyed.reasoning else None
        found.setdefault(own, replace(message, id=own, parent_id=parent, reasoning=thought))
    return found


def _message_id(thread_id: str, key: str | None) -> str | None:
    return key and f"msg_{jsontext.fingerprint([thread_id, key])[:16]}{_IMPORTED}"


def _runs(messages: Sequence[Message]) -> Iterator[list[Message]]:
    """Split messages wherever one is not the child of the one before."""
    run: list[Message] = []
    for message in messages:
        if run and (message.parent_id != run[-1].id or len(run) == RUN):
            yield run
            run = []
        run.append(message)
    yield run
