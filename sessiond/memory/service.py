"""Every change to a memory goes through here, whoever asks and whichever backend stores it."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import Any, get_args

from sessiond.core.clock import Clock, local_date
from sessiond.core.errors import Conflict, NotFound
from sessiond.core.ids import new_id
from sessiond.core.memories import (
    GENERIC,
    NON_INFERABLE,
    PASSED,
    Memory,
    MemoryStatus,
    Revision,
    Writer,
    is_a_persons,
    scoped_tags,
)
from sessiond.core.scopes import Viewer
from sessiond.memory.backend import MemoryBackend
from sessiond.memory.write_guard import out_of_date, vet
from sessiond.store.database import Database
from sessiond.store.queries import cache_versions, retractions

_MAX_HISTORY = 100


def _settled_tags(tags: Sequence[str], inferable: bool) -> tuple[str, ...]:
    """Return the tags without repeats, and with the non-inferable tag where it is due.

    A memory is non-inferable unless its writer says otherwise, by flag or by tag.
    """
    own = [tag for tag in dict.fromkeys(tags) if tag != NON_INFERABLE]
    return tuple(own) if inferable or {GENERIC, "inferable"} & set(own) else (*own, NON_INFERABLE)


def _current_tags(tags: Sequence[str]) -> tuple[str, ...]:
    """Drop the `PASSED` tag, since what is said anew has not passed."""
    return tuple(tag for tag in tags if tag != PASSED)


def _touches_a_pin(memory: Memory) -> bool:
    return memory.pinned or any(each.action == "unpinned" for each in memory.revisions[-1:])


def _no_memory(memory_id: str) -> NotFound:
    return NotFound(f"There is no memory {memory_id[:80]!r}.", "See memory/list.")


class MemoryService:
    """Applies the rules for adding, editing, superseding and forgetting memories.

    Writes are made one at a time, and record the retractions that running threads consult.
    """

    def __init__(
        self,
        backend: MemoryBackend,
        database: Database,
        clock: Clock,
        on_change: Callable[[Sequence[Memory]], None],
    ) -> None:
        self.backend = backend
        self.as_of = 0
        """The last retraction that the backend is known to reflect."""
        self.pin_changes = 0
        """Rises with each write of a memory that is pinned, or has just ceased to be."""
        self._on_change = on_change
        """Is given the memories of each write."""
        self._database = database
        self._clock = clock
        self._writing = database.mutex("memory")

    async def start(self) -> None:
        self.as_of = await self._database.read(retractions.latest)

    def new(
        self,
        identity: str,
        text: str,
        inferable: bool = False,
        scope: str | None = None,
        **fields: Any,
    ) -> Memory:
        """Build a memory, without storing it."""
        now = self._clock.now()
        fields.setdefault("noted_on", local_date(now, self._clock.utc_offset()))
        fields.setdefault("said_at", now)
        fields["tags"] = scoped_tags(_settled_tags(fields.get("tags", ()), inferable), scope)
        return Memory(
            id=new_id("mem"), identity=identity, text=text.strip(), created_at=now, **fields
        )

    async def get(self, memory_id: str, viewer: Viewer | None = None) -> Memory:
        memory = await self.backend.get(memory_id)
        if not memory or memory.status == "forgotten":
            raise _no_memory(memory_id)
        if viewer and not (viewer.identity == memory.identity and viewer.sees(memory.scope)):
            raise _no_memory(memory_id)
        return memory

    async def all(
        self, identity: str, statuses: Collection[MemoryStatus] = get_args(MemoryStatus)
    ) -> list[Memory]:
        """List an identity's memories in the order that they were first saved."""
        found: list[Memory] = []
        cursor = None
        while True:
            page, cursor = await self.backend.page(identity, statuses, cursor, 500)
            found += page
            if cursor is None:
                return found

    async def add(self, memory: Memory) -> Memory:
        """Store a new memory, or reinforce one that says the same. Returns the one that holds.

        Only a person can bring back what was forgotten or replaced; for a model it is a Conflict.
        It changes no memory of another scope.
        """
        async with self._writing():
            if memory.author != "human":
                await vet(memory, self.backend, self._database)
            twins = await self._twins(memory)
            twin = next((t for t in twins if t.status in ("active", "pending")), None)
            awaited = twin.supersedes if twin and twin.status == "pending" else None
            old = await self._latest(memory.supersedes or awaited, memory.identity)
            if memory.supersedes and not old:
                raise _no_memory(memory.supersedes)
            if old and old.scope != memory.scope:
                memory, old = replace(memory, supersedes=None), None
            if old and memory.author != "human" and memory.said_at < old.said_at:
                raise out_of_date()
            stored = (
                self._reinforced(twin, memory)
                if twin
                else self._revised(memory, "added", memory.author)
            )
            return await self._store(stored, old if memory.status == "active" else None)

    async def reinforce(self, memory_id: str, evidence: Memory) -> Memory:
        async with self._writing():
            memory = await self._current(memory_id, Viewer(evidence.identity))
            return await self._store(self._reinforced(memory, evidence))

    async def edit(self, memory_id: str, inferable: bool | None = None, **fields: Any) -> Memory:
        async with self._writing():
            old = await self._current(memory_id)
            if inferable is not None or "tags" in fields:
                tags = fields.get("tags", old.tags)
                if inferable is None:
                    inferable = NON_INFERABLE not in (*old.tags, *tags)
                fields["tags"] = scoped_tags(_settled_tags(tags, inferable), old.scope)
            if fields.get("text", old.text) != old.text:
                fields["said_at"] = self._clock.now()
                fields["tags"] = _current_tags(fields.get("tags", old.tags))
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
        """Approve a pending memory, or reject it and so mark it as forgotten."""
        async with self._writing():
            memory = await self.get(memory_id)
            if memory.status != "pending":
                raise Conflict(f"Memory {memory_id} is not waiting for review.", "See memory/list.")
            if not approve:
                return await self._store(
                    self._revised(memory, "rejected", "human", status="forgotten")
                )
            old = await self._latest(memory.supersedes, memory.identity)
            return await self._store(
                self._revised(memory, "approved", "human", status="active"), old
            )

    async def forget(self, memory_id: str, author: Writer, also: Sequence[str] = ()) -> None:
        """Forget it and what it superseded. `also` names messages or turns to leave recall."""
        async with self._writing():
            waiting = [await self.get(memory_id)]
            ended = {each.id: each for each in await self.all(waiting[0].identity, ["superseded"])}
            while waiting:
                memory = waiting.pop()
                ended.pop(memory.id, None)
                gone = self._revised(memory, "forgotten", author, status="forgotten", pinned=False)
                await self._save([gone], retracted=memory, also=also)
                waiting += [each for each in ended.values() if each.superseded_by == memory.id]

    async def merge(self, repeat_id: str, kept_id: str) -> None:
        """Fold a model's memory into one that says the same. No thread needs to be told."""
        async with self._writing():
            repeat, kept = await self._changeable(repeat_id), await self._current(kept_id)
            changed = [
                self._revised(
                    repeat, "merged", "extractor", status="superseded", superseded_by=kept.id
                )
            ]
            if not is_a_persons(kept):
                both = replace(
                    kept,
                    sources=tuple(dict.fromkeys((*kept.sources, *repeat.sources)))[:_MAX_HISTORY],
                    confidence=max(kept.confidence, repeat.confidence),
                    said_at=max(kept.said_at, repeat.said_at),
                )
                changed.append(self._revised(both, "merged", "extractor"))
            await self._database.write(retractions.record_merge, repeat, kept)
            await self._save(changed)

    async def outdate(self, earlier_id: str, later_id: str) -> None:
        """Supersede a model's memory by a later one that is already stored."""
        async with self._writing():
            earlier, later = await self._changeable(earlier_id), await self._current(later_id)
            ended = self._revised(
                earlier, "superseded", "extractor", status="superseded", superseded_by=later.id
            )
            await self._save([ended], retracted=earlier, by=later)

    async def retire(self, seen: Memory) -> None:
        """Keep a model's memory out of the block, unless it has been said again since."""
        async with self._writing():
            memory = await self._changeable(seen.id)
            if memory.said_at == seen.said_at and PASSED not in memory.tags:
                tags = (*memory.tags, PASSED)
                await self._save([self._revised(memory, "retired", "extractor", tags=tags)])

    async def rewrite(self, memory_id: str, change: Callable[[Memory], Memory]) -> None:
        """Change a memory of any status for a purge, with no revision to say what it was."""
        async with self._writing():
            if old := await self.backend.get(memory_id):
                new = change(old)
                await self._save([new], retracted=old if new.status != old.status else None)

    async def restore(self, memories: Sequence[Memory]) -> int:
        """Store exported memories as they are, and count them. One that is known is left alone."""
        async with self._writing():
            new: dict[str, Memory] = {}
            keys: set[tuple[str, str | None, str]] = set()
            for memory in memories:
                twins, key = await self._twins(memory), (memory.identity, memory.scope, memory.key)
                is_known = key in keys or any(twin.status != "superseded" for twin in twins)
                if memory.status != "superseded":
                    keys.add(key)
                if (memory.status == "superseded" or not is_known) and not await self.backend.get(
                    memory.id
                ):
                    new[memory.id] = memory
            await self._save(list(new.values()))
            for memory in new.values():  # The export may be newer than what is here.
                old = await self.backend.get(memory.supersedes) if memory.supersedes else None
                if old and (old.identity, old.status) == (memory.identity, "active"):
                    current = await self._latest(memory.id, memory.identity)
                    if current and current.status == "active" and current.id != old.id:
                        await self._save([self._ended(old, memory)], retracted=old, by=current)
            return len(new)

    async def _twins(self, memory: Memory) -> list[Memory]:
        """Find the memories of its scope that have the same text."""
        found = await self.backend.find(memory.identity, memory.key)
        return [each for each in found if each.scope == memory.scope]

    async def _current(self, memory_id: str, viewer: Viewer | None = None) -> Memory:
        """Get a memory, and raise `Conflict` if it was superseded."""
        memory = await self.get(memory_id, viewer)
        if memory.status == "superseded":
            raise Conflict(
                f"Memory {memory_id} was superseded by {memory.superseded_by}.", "Change that one."
            )
        return memory

    async def _changeable(self, memory_id: str) -> Memory:
        """Get a current memory that a model may change. A person's raises `Conflict`."""
        memory = await self._current(memory_id)
        if is_a_persons(memory):
            raise Conflict(f"Memory {memory_id} is a person's.", "Only a person can change it.")
        return memory

    async def _latest(self, memory_id: str | None, identity: str) -> Memory | None:
        """The memory, or the one that has since taken its place."""
        seen = set()
        while memory_id and memory_id not in seen:
            seen.add(memory_id)
            memory = await self.backend.get(memory_id)
            if not memory or memory.identity != identity or memory.status == "forgotten":
                break
            if memory.status != "superseded":
                return memory
            memory_id = memory.superseded_by
        return None

    async def _store(self, memory: Memory, old: Memory | None = None) -> Memory:
        """Save a memory. Once it is active, it supersedes `old`."""
        if old and old.id != memory.id and memory.status == "active":
            memory = replace(memory, supersedes=old.id, pinned=memory.pinned or old.pinned)
            await self._save([memory, self._ended(old, memory)], retracted=old, by=memory)
        else:
            await self._save([memory])
        return memory

    async def _save(
        self,
        memories: Sequence[Memory],
        retracted: Memory | None = None,
        by: Memory | None = None,
        also: Sequence[str] = (),
    ) -> None:
        """Store memories, and record that `retracted` was replaced `by` another or forgotten."""
        # Retracted first: after a crash between the two, a thread may drop a memory that is still
        # stored, but never goes on showing one that is not.
        number = (
            await self._database.write(retractions.record, retracted, by, also) if retracted else 0
        )
        try:
            await self.backend.save(memories)
        finally:
            self.as_of = max(self.as_of, number)
            self.pin_changes += (has_pins := any(map(_touches_a_pin, memories)))
        if has_pins and self._database.is_shared:
            await self._database.write(cache_versions.advance, "pins")
        if number and self._database.is_shared:
            await self._database.write(cache_versions.advance, "retractions", number)
        self._on_change(memories)

    def _ended(self, old: Memory, by: Memory) -> Memory:
        author = by.revisions[-1].author if by.revisions else by.author
        return self._revised(
            old, "superseded", author, status="superseded", superseded_by=by.id, pinned=False
        )

    def _reinforced(self, memory: Memory, evidence: Memory) -> Memory:
        """Return a memory strengthened by new evidence.

        The same message, read twice, is no new evidence.
        """
        sources = tuple(dict.fromkeys((*memory.sources, *evidence.sources)))[:_MAX_HISTORY]
        if evidence.author == "human":
            tags = _settled_tags((*memory.tags, *evidence.tags), NON_INFERABLE not in evidence.tags)
            confidence = max(memory.confidence, evidence.confidence)
            stronger = replace(
                memory,
                status="active",
                kind=evidence.kind,
                tags=scoped_tags(tags, memory.scope),
                confidence=confidence,
                pinned=memory.pinned or evidence.pinned,
            )
        elif set(evidence.sources) <= set(memory.sources):
            return memory
        else:
            confidence = round(memory.confidence + (1 - memory.confidence) / 3, 3)
            stronger = replace(memory, sources=sources, confidence=confidence)
        if stronger == memory:
            return memory
        said_at = max(memory.said_at, evidence.said_at)
        if said_at > memory.said_at:
            stronger = replace(stronger, tags=_current_tags(stronger.tags))
        return self._revised(stronger, "reinforced", evidence.author, said_at=said_at)

    def _revised(self, memory: Memory, action: str, author: Writer, **changes: Any) -> Memory:
        revision = Revision(self._clock.now(), action, author, memory.text, memory.confidence)
        earlier = memory.revisions
        if len(earlier) >= _MAX_HISTORY and earlier[-1].action == action == "reinforced":
            earlier = earlier[:-1]
        return replace(memory, revisions=(*earlier, revision), **changes)
