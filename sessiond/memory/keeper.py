"""Every change to a memory goes through here, whoever asks and whichever backend stores it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import anyio

from sessiond.core import words
from sessiond.core.clock import Clock, local_date
from sessiond.core.errors import Conflict, NotFound
from sessiond.core.ids import new_id
from sessiond.core.memories import GENERIC, NON_INFERABLE, Memory, Revision, TagRule, Writer
from sessiond.memory.backend import MemoryBackend
from sessiond.store import retractions
from sessiond.store.database import Database

_SAME_FACT = 0.75
"""The share of a forgotten memory's words that makes another text the same fact."""
_MAX_HISTORY = 100


def settled_tags(tags: Sequence[str], inferable: bool) -> tuple[str, ...]:
    """A memory is non-inferable unless its writer says otherwise, by flag or by tag."""
    own = [tag for tag in dict.fromkeys(tags) if tag != NON_INFERABLE]
    return tuple(own) if inferable or {GENERIC, "inferable"} & set(own) else (*own, NON_INFERABLE)


class Keeper:
    def __init__(
        self,
        backend: MemoryBackend,
        database: Database,
        clock: Clock,
        on_change: Callable[[], None],
    ) -> None:
        self.backend = backend
        self.as_of = 0
        """The last retraction that the backend is known to reflect."""
        self._on_change = on_change
        self._database = database
        self._clock = clock
        self._writing = anyio.Lock()

    async def start(self) -> None:
        self.as_of = await self._database.read(retractions.latest)

    def new(self, identity: str, text: str, inferable: bool = False, **fields: Any) -> Memory:
        """A memory that is not stored yet."""
        now = self._clock.now()
        fields.setdefault("noted_on", local_date(now, self._clock.utc_offset()))
        fields["tags"] = settled_tags(fields.get("tags", ()), inferable)
        return Memory(
            id=new_id("mem"), identity=identity, text=text.strip(), created_at=now, **fields
        )

    async def get(self, memory_id: str, identity: str | None = None) -> Memory:
        memory = await self.backend.get(memory_id)
        if not memory or memory.status == "forgotten" or identity not in (None, memory.identity):
            raise NotFound(f"There is no memory {memory_id[:80]!r}.", "See memory/list.")
        return memory

    async def add(self, memory: Memory) -> Memory:
        """Store a new memory, or reinforce one that says the same. Returns the one that holds.

        Only a person can bring back what was forgotten; for anyone else that is a Conflict.
        """
        async with self._writing:
            if memory.author != "human" and await self._was_forgotten(memory):
                raise Conflict("The user asked for that to be forgotten.", "Only they can add it.")
            old = (
                await self._current(memory.supersedes, memory.identity)
                if memory.supersedes
                else None
            )
            twins = await self.backend.find(memory.identity, memory.key)
            if twin := next((t for t in twins if t.status in ("active", "pending")), None):
                memory = self._reinforced(twin, memory)
            else:
                memory = self._revised(memory, "added", memory.author)
            return await self._store(memory, old)

    async def reinforce(self, memory_id: str, evidence: Memory) -> Memory:
        async with self._writing:
            memory = await self._current(memory_id, evidence.identity)
            return await self._store(self._reinforced(memory, evidence))

    async def edit(self, memory_id: str, inferable: bool | None = None, **fields: Any) -> Memory:
        async with self._writing:
            old = await self._current(memory_id)
            if inferable is not None or "tags" in fields:
                inferable = NON_INFERABLE not in old.tags if inferable is None else inferable
                fields["tags"] = settled_tags(fields.get("tags", old.tags), inferable)
            if (edited := replace(old, **fields)) == old:
                return old
            action = (
                "edited"
                if fields.keys() != {"pinned"}
                else "pinned"
                if edited.pinned
                else "unpinned"
            )
            edited = self._revised(edited, action, "human")
            await self._save(
                [edited], retracted=old if edited.text != old.text else None, by=edited
            )
            return edited

    async def review(self, memory_id: str, approve: bool) -> Memory:
        async with self._writing:
            memory = await self.get(memory_id)
            if memory.status != "pending":
                raise Conflict(f"Memory {memory_id} is not waiting for review.", "See memory/list.")
            if not approve:
                return await self._store(
                    self._revised(memory, "rejected", "human", status="forgotten")
                )
            old = await self.backend.get(memory.supersedes) if memory.supersedes else None
            approved = self._revised(memory, "approved", "human", status="active")
            return await self._store(approved, old if old and old.status == "active" else None)

    async def forget(self, memory_id: str, author: Writer, identity: str | None = None) -> None:
        async with self._writing:
            memory = await self.get(memory_id, identity)
            forgotten = self._revised(memory, "forgotten", author, status="forgotten", pinned=False)
            await self._save([forgotten], retracted=memory)

    async def restore(self, memories: Sequence[Memory]) -> int:
        """Store exported memories as they are, and count them. One that is known is left alone."""
        async with self._writing:
            new: dict[str, Memory] = {}
            keys: set[tuple[str, str]] = set()
            for memory in memories:
                twins = await self.backend.find(memory.identity, memory.key)
                is_known = (memory.identity, memory.key) in keys or any(
                    twin.status != "superseded" for twin in twins
                )
                if memory.status != "superseded":
                    keys.add((memory.identity, memory.key))
                if (memory.status == "superseded" or not is_known) and not await self.backend.get(
                    memory.id
                ):
                    new[memory.id] = memory
            await self._save(list(new.values()))
            return len(new)

    async def _current(self, memory_id: str, identity: str | None = None) -> Memory:
        memory = await self.get(memory_id, identity)
        if memory.status == "superseded":
            raise Conflict(
                f"Memory {memory_id} was superseded by {memory.superseded_by}.", "Change that one."
            )
        return memory

    async def _was_forgotten(self, memory: Memory) -> bool:
        message_ids = [source.message_id for source in memory.sources]
        marks = await self._database.read(retractions.of, message_ids)
        if any(mark.current_id is None for mark in marks):
            return True
        own = set(words.terms(memory.text))
        found = await self.backend.search(memory.identity, memory.text, "forgotten", TagRule(), 20)
        candidates = [*(m for m, _ in found), *await self.backend.find(memory.identity, memory.key)]
        for other in (each for each in candidates if each.status == "forgotten"):
            theirs = set(words.terms(other.text)) - {"user"}
            if other.key == memory.key or len(own & theirs) >= _SAME_FACT * max(1, len(theirs)):
                return True
        return False

    async def _store(self, memory: Memory, old: Memory | None = None) -> Memory:
        """Save a memory. Once it is active, it supersedes `old`."""
        if old and old.id != memory.id and memory.status == "active":
            memory = replace(memory, supersedes=old.id, pinned=memory.pinned or old.pinned)
            links = {"status": "superseded", "superseded_by": memory.id, "pinned": False}
            ended = self._revised(old, "superseded", memory.revisions[-1].author, **links)
            await self._save([memory, ended], retracted=old, by=memory)
        else:
            await self._save([memory])
        return memory

    async def _save(
        self, memories: Sequence[Memory], retracted: Memory | None = None, by: Memory | None = None
    ) -> None:
        # Retracted first: after a crash between the two, a thread may drop a memory that is still
        # stored, but never goes on showing one that is not.
        number = await self._database.write(retractions.record, retracted, by) if retracted else 0
        try:
            await self.backend.save(memories)
        finally:
            self.as_of = max(self.as_of, number)
        self._on_change()

    def _reinforced(self, memory: Memory, evidence: Memory) -> Memory:
        """The same message, read twice, is no new evidence."""
        sources = tuple(dict.fromkeys((*memory.sources, *evidence.sources)))[:_MAX_HISTORY]
        if evidence.author == "human":
            tags = settled_tags((*memory.tags, *evidence.tags), NON_INFERABLE not in evidence.tags)
            confidence = max(memory.confidence, evidence.confidence)
            stronger = replace(memory, status="active", tags=tags, confidence=confidence)
        elif set(evidence.sources) <= set(memory.sources):
            return memory
        else:
            confidence = round(memory.confidence + (1 - memory.confidence) / 3, 3)
            stronger = replace(memory, sources=sources, confidence=confidence)
        return (
            memory if stronger == memory else self._revised(stronger, "reinforced", evidence.author)
        )

    def _revised(self, memory: Memory, action: str, author: Writer, **changes: Any) -> Memory:
        revision = Revision(self._clock.now(), action, author, memory.text, memory.confidence)
        earlier = memory.revisions
        if len(earlier) >= _MAX_HISTORY and earlier[-1].action == action == "reinforced":
            earlier = earlier[:-1]
        return replace(memory, revisions=(*earlier, revision), **changes)
