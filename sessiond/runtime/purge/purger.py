"""Redacts a text or deletes an identity, wipes the freed bytes, and says where copies remain."""

from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import anyio

from sessiond.core.errors import NotFound, thread_not_found
from sessiond.core.redaction import Redaction
from sessiond.memory.database import DatabaseBackend
from sessiond.memory.service import MemoryService
from sessiond.memory.vector_search import VectorSearch
from sessiond.protocol.purge import DeleteIdentity, Purged, Redact
from sessiond.runtime.compaction.background import BackgroundCompactor
from sessiond.runtime.memory.consolidator import MemoryConsolidator
from sessiond.runtime.memory.extractor import MemoryExtractor
from sessiond.runtime.memory.text_indexer import TextIndexer
from sessiond.runtime.ownership import ThreadOwnership
from sessiond.runtime.purge import redaction_plan
from sessiond.runtime.purge.data_folder import DataFolder
from sessiond.runtime.purge.redactor import Redactor
from sessiond.runtime.state.branching import HistoryEditor
from sessiond.runtime.state.thread_cache import ThreadCache
from sessiond.runtime.threads.manager import ThreadManager
from sessiond.store.database import Database
from sessiond.store.purge import deletion, residue, wiping
from sessiond.store.purge.redaction import RowFinder
from sessiond.store.purge.residue import Sought
from sessiond.store.queries import captures, messages, threads, turns

_SHARED = {"agents": "an app's agent", "blobs": "an attachment, a tool or instructions"}
_IN_BACKEND = "the memory backend, as emptied records with this name"
_IN_POSTGRESQL = "PostgreSQL's free space until a VACUUM FULL, and its WAL and backups"


class Purger:
    """Redacts a text or deletes an identity, wipes the freed bytes, and says what is left."""

    def __init__(
        self,
        folder: DataFolder,
        new_redactor: Callable[[str, Redaction], Redactor],
        *,
        database: Database,
        ownership: ThreadOwnership,
        editor: HistoryEditor,
        cache: ThreadCache,
        memory_service: MemoryService,
        indexer: TextIndexer,
        extractor: MemoryExtractor,
        consolidator: MemoryConsolidator,
        background: BackgroundCompactor,
        vector_search: VectorSearch,
        threads: ThreadManager,
    ) -> None:
        self.one_at_a_time = database.mutex("purge")
        """Each purge holds the locks of many threads, so two could deadlock."""
        self._folder = folder
        self._new_redactor = new_redactor
        self._database = database
        self._ownership = ownership
        self._editor = editor
        self._cache = cache
        self._memory_service = memory_service
        self._indexer = indexer
        self._extractor = extractor
        self._consolidator = consolidator
        self._background = background
        self._vector_search = vector_search
        self._threads = threads

    async def redact(self, wanted: Redact) -> Purged:
        """Remove a secret or a message from all that an identity has. A dry run only counts."""
        database, in_thread = self._database, anyio.to_thread.run_sync
        async with self.one_at_a_time():
            identity, redaction = await self._redaction(wanted)
            redactor, target = self._new_redactor(identity, redaction), redaction.target

            def is_unwanted(typed: str) -> bool:
                said = typed.removeprefix("/edit ").strip()
                return redaction.text(typed) != typed or bool(
                    target and said == target.text.strip()
                )

            typed = await in_thread(self._folder.drop_typed, is_unwanted, wanted.dry_run)
            if wanted.dry_run:
                await redactor.preview()
            else:
                await redactor.run()
            captured = 0
            if redactor.touched or await RowFinder(database, identity, redaction).is_captured():
                captured = await database.read(captures.count_of, identity)
            if not wanted.dry_run:
                await database.write(captures.drop_of, identity)
                await _wipe(database)
            remaining = await self._remaining(identity, redaction, wanted.dry_run)
        sought = Sought(redaction, message_id=wanted.message_id)
        backups, unchecked = await in_thread(self._folder.backups, sought)
        return Purged(
            identity=identity,
            thread_ids=list(redactor.touched.values()),
            counts=redactor.counts + Counter(chat_history=typed, captures=captured),
            cancelled_turns=redactor.cancelled_turns,
            remaining=remaining + _unwiped(database),
            removed_attachments=redactor.removed_attachments,
            unchecked_attachments=redactor.unchecked_attachments,
            backups=backups,
            unchecked_backups=unchecked,
        )

    async def delete_identity(self, wanted: DeleteIdentity) -> Purged:
        """Remove an identity's threads, memories and other records. A dry run only counts."""
        database, identity, in_thread = (
            self._database,
            wanted.identity,
            anyio.to_thread.run_sync,
        )
        async with self.one_at_a_time(), self._consolidator.working():
            thread_ids = await _thread_ids(database, identity)
            counts = Counter(await database.read(deletion.count_identity, identity))
            outside = await self._kept_outside(identity)
            counts += Counter(memories=len(outside))
            if counts:  # The history does not say who typed what.
                counts += Counter(
                    chat_history=await in_thread(
                        self._folder.drop_typed, lambda _: True, wanted.dry_run
                    )
                )
            cancelled = await database.read(turns.count_unfinished, thread_ids)
            if not wanted.dry_run:
                await self._delete(identity)
                await _wipe(database)
        backups, unchecked = await in_thread(self._folder.backups, Sought(identity=identity))
        return Purged(
            identity=identity,
            thread_ids=thread_ids,
            counts=counts,
            cancelled_turns=cancelled,
            remaining=([_IN_BACKEND] if outside else []) + _unwiped(database),
            backups=backups,
            unchecked_backups=unchecked,
        )

    async def _redaction(self, wanted: Redact) -> tuple[str, Redaction]:
        read = self._database.read
        if (stored := await read(threads.load, wanted.thread_id)) is None:
            raise thread_not_found(wanted.thread_id)
        identity = stored.thread.identity
        if wanted.message_id is None:
            return identity, await anyio.to_thread.run_sync(
                Redaction.of_secret, wanted.secret or ""
            )
        as_stored = self._cache.uncached(stored)  # Only to read: another daemon may have it.
        source, depth = await self._editor.locate(as_stored, wanted.message_id)
        (message,) = await read(messages.read, source.branch, [range(depth, depth + 1)])
        memories = await self._memory_service.all(identity)
        learned = redaction_plan.wordings(redaction_plan.learned_from(memories, message.id))
        return identity, await anyio.to_thread.run_sync(Redaction.of_message, message, learned)

    async def _remaining(self, identity: str, redaction: Redaction, dry_run: bool) -> list[str]:
        """Name the places that hold the text. A dry run leaves out those that it would reach."""
        found = await residue.find(self._database, redaction.check, identity if dry_run else None)
        places = list(map(_place, found))
        if not dry_run and not isinstance(self._memory_service.backend, DatabaseBackend):
            memories = await self._memory_service.all(identity)
            texts = (*redaction_plan.wordings(memories), *(tag for m in memories for tag in m.tags))
            if await anyio.to_thread.run_sync(any, map(redaction.check.in_text, texts)):
                places.append(f"the memories of {identity!r} in the memory backend")
        return places

    async def _delete(self, identity: str) -> None:
        database = self._database
        await database.write(deletion.drop_retractions, identity)
        while thread_ids := await _thread_ids(database, identity):
            for thread_id in thread_ids:
                with suppress(NotFound):
                    async with (
                        self._ownership.claimed(thread_id, "cancel_turns"),
                        self._cache.open(thread_id) as live,
                    ):
                        await self._threads.mark_deleted(thread_id)
                        # A model call that is under way still records whose it was.
                        async with self._extractor.lock(live):
                            await self._background.wait_for_summary(live)
        await self._indexer.sweep()
        outside = await self._kept_outside(identity)
        for memory_id in outside:
            await self._memory_service.rewrite(
                memory_id, lambda old: replace(redaction_plan.erased(old), sources=())
            )
        await database.write(deletion.drop_identity, identity, outside)
        self._vector_search.forget(identity)

    async def _kept_outside(self, identity: str) -> list[str]:
        """List the memories in a plug-in's backend, which can replace one but not delete it."""
        if isinstance(self._memory_service.backend, DatabaseBackend):
            return []
        return [memory.id for memory in await self._memory_service.all(identity)]


async def _thread_ids(database: Database, identity: str) -> list[str]:
    found = await database.read(threads.of_identity, identity)
    return [thread.id for thread in found]


def _place(found: residue.Leftover) -> str:
    if found.message_id:
        return f"a file that {found.identity!r} attached to {found.message_id}"
    if found.identity:
        return f"the {found.table.replace('_', ' ')} of {found.identity!r}"
    return _SHARED.get(found.table, found.table)


def _unwiped(database: Database) -> list[str]:
    """List the places where freed bytes remain.

    Rewriting a server's tables would stop every daemon, so that is left to its operator.
    """
    return [_IN_POSTGRESQL] if database.is_shared else []


async def _wipe(database: Database) -> None:
    """Wipe the freed bytes from the database's files.

    It is done even if nothing was found, so that repeating a purge finishes it.
    """
    await database.write(residue.drop_leftovers)
    await wiping.wipe(database, "Then repeat the purge, to wipe them.")
