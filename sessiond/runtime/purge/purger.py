"""Redacts a text or deletes an identity, wipes the freed bytes, and says where copies remain."""

from collections import Counter
from contextlib import suppress
from dataclasses import replace

import anyio

from sessiond.core.errors import Busy, NotFound, SessiondError, thread_not_found
from sessiond.core.redaction import Redaction
from sessiond.memory.database import DatabaseBackend
from sessiond.protocol.purge import DeleteIdentity, Purged, Redact
from sessiond.runtime.host import Host
from sessiond.runtime.purge import redaction_plan
from sessiond.runtime.purge.data_folder import DataFolder
from sessiond.runtime.purge.redactor import Redactor
from sessiond.runtime.state import branching
from sessiond.runtime.state.live_thread import LiveThread
from sessiond.store.database import Database
from sessiond.store.purge import deletion, residue
from sessiond.store.purge.residue import Sought
from sessiond.store.queries import messages, threads, turns

_SHARED = {"agents": "an app's agent", "blobs": "an attachment, a tool or instructions"}
_IN_BACKEND = "the memory backend, as emptied records with this name"
_IN_POSTGRESQL = "PostgreSQL's free space until a VACUUM FULL, and its WAL and backups"
_LOG_ATTEMPTS = 60


async def redact(host: Host, folder: DataFolder, wanted: Redact) -> Purged:
    database, in_thread = host.services.database, anyio.to_thread.run_sync
    async with host.purging():
        identity, redaction = await _redaction(host, wanted)
        redactor, target = Redactor(host, identity, redaction), redaction.target

        def is_unwanted(typed: str) -> bool:
            said = typed.removeprefix("/edit ").strip()
            return redaction.text(typed) != typed or bool(target and said == target.text.strip())

        typed = await in_thread(folder.drop_typed, is_unwanted, wanted.dry_run)
        if wanted.dry_run:
            await redactor.preview()
        else:
            await redactor.run()
            await _wipe(database)
        remaining = [
            f"the {table.replace('_', ' ')} of {owner!r}" if owner else _SHARED.get(table, table)
            for table, owner in await database.read(residue.find, redaction.traces)
            if not wanted.dry_run or owner not in (identity, None) or table == "agents"
        ]
    sought = Sought(redaction.traces, message_id=wanted.message_id)
    backups, unchecked = await in_thread(folder.backups, sought)
    return Purged(
        identity=identity,
        thread_ids=list(redactor.touched.values()),
        counts=redactor.counts + Counter(chat_history=typed),
        cancelled_turns=redactor.cancelled_turns,
        remaining=remaining + _unwiped(database),
        backups=backups,
        unchecked_backups=unchecked,
    )


async def delete_identity(host: Host, folder: DataFolder, wanted: DeleteIdentity) -> Purged:
    database, identity, in_thread = (
        host.services.database,
        wanted.identity,
        anyio.to_thread.run_sync,
    )
    async with host.purging(), host.consolidator.working():
        thread_ids = await _thread_ids(database, identity)
        counts = Counter(await database.read(deletion.count_identity, identity))
        outside = await _kept_outside(host, identity)
        counts += Counter(memories=len(outside))
        if counts:  # The history does not say who typed what.
            counts += Counter(
                chat_history=await in_thread(folder.drop_typed, lambda _: True, wanted.dry_run)
            )
        cancelled = await database.read(turns.count_unfinished, thread_ids)
        if not wanted.dry_run:
            await _delete(host, identity)
            await _wipe(database)
    backups, unchecked = await in_thread(folder.backups, Sought(identity=identity))
    return Purged(
        identity=identity,
        thread_ids=thread_ids,
        counts=counts,
        cancelled_turns=cancelled,
        remaining=[_IN_BACKEND] * bool(outside) + _unwiped(database),
        backups=backups,
        unchecked_backups=unchecked,
    )


async def _redaction(host: Host, wanted: Redact) -> tuple[str, Redaction]:
    read = host.services.database.read
    if (stored := await read(threads.load, wanted.thread_id)) is None:
        raise thread_not_found(wanted.thread_id)
    identity = stored.thread.identity
    if wanted.message_id is None:
        return identity, await anyio.to_thread.run_sync(Redaction.of_secret, wanted.secret or "")
    as_stored = LiveThread(host.services, stored, [])  # Only to read: another daemon may have it.
    source, depth = await branching.locate(as_stored, wanted.message_id)
    (message,) = await read(messages.read, source.branch, [range(depth, depth + 1)])
    memories = await host.memory_service.all(identity)
    learned = redaction_plan.wordings(redaction_plan.learned_from(memories, message.id))
    return identity, await anyio.to_thread.run_sync(Redaction.of_message, message, learned)


async def _delete(host: Host, identity: str) -> None:
    database = host.services.database
    await database.write(deletion.drop_retractions, identity)
    while thread_ids := await _thread_ids(database, identity):
        for thread_id in thread_ids:
            with suppress(NotFound):
                async with (
                    host.services.ownership.claimed(thread_id, "cancel_turns"),
                    host.cache.open(thread_id) as live,
                ):
                    await host.threads.mark_deleted(thread_id)
                    # A model call that is under way still records whose it was.
                    async with live.mining:
                        while live.drafting:
                            await live.drafting.wait()
    await host.indexer.sweep()
    outside = await _kept_outside(host, identity)
    for memory_id in outside:
        await host.memory_service.rewrite(
            memory_id, lambda old: replace(redaction_plan.erased(old), sources=())
        )
    await database.write(deletion.drop_identity, identity, outside)
    host.vector_search.forget(identity)


async def _thread_ids(database: Database, identity: str) -> list[str]:
    found = await database.read(
        threads.page, {"identity": identity}, None, None, redaction_plan.EVERY
    )
    return [thread.id for thread in found]


async def _kept_outside(host: Host, identity: str) -> list[str]:
    """The ids of the memories in a plug-in's backend, which can replace one but not delete it."""
    if isinstance(host.memory_service.backend, DatabaseBackend):
        return []
    return [memory.id for memory in await host.memory_service.all(identity)]


def _unwiped(database: Database) -> list[str]:
    """Rewriting a server's tables would stop every daemon, so that is left to its operator."""
    return [_IN_POSTGRESQL] * database.is_shared


async def _wipe(database: Database) -> None:
    """It is done even if nothing was found, so that repeating a purge finishes it."""
    try:
        await database.write(residue.drop_leftovers)
        if database.is_shared:
            return
        await database.write(residue.rebuild_file)
        for _ in range(_LOG_ATTEMPTS):
            if await database.write(residue.empty_log):
                return
        raise Busy("Another program is reading the database.", "Close it.")
    except SessiondError as error:
        raise type(error)(
            f"It was removed, but its bytes are still in the database's files. {error.message}",
            f"{error.hint} Then repeat the purge, to wipe them.",
        ) from None
