"""Reads an identity's memories and threads as the records of an export. Nothing here writes."""

from collections.abc import Iterable, Iterator

from pydantic import BaseModel
from pydantic_core import to_json

from sessiond.core import workers
from sessiond.core.errors import InvalidParams, thread_not_found
from sessiond.core.memories import MemoryStatus, Retraction
from sessiond.memory.backend import MemoryBackend
from sessiond.protocol import transfer as wire
from sessiond.protocol.paging import make_cursor, read_cursor
from sessiond.store.database import Database
from sessiond.store.queries import threads, transfer
from sessiond.store.queries.transfer import ExportScope, Position, Stretch
from sessiond.transfer import fields

_STATUSES: tuple[MemoryStatus, ...] = ("active", "pending", "superseded")
_MEMORIES = "memories:"
_PAGE_RECORDS = 200
_PAGE_BYTES = 2**18
"""A page ends with the stretch that takes it past this. A record is never split."""


async def page(database: Database, backend: MemoryBackend, wanted: wire.Export) -> wire.Exported:
    """Read one page of an export: the header, then memories, then threads from the oldest.

    Each read of the database is short.
    """
    if wanted.cursor is None:
        return await _header(database, wanted)
    if wanted.cursor.startswith(_MEMORIES):
        cursor = wanted.cursor.removeprefix(_MEMORIES) or None
        records, more = await _memories(backend, wanted.identity, cursor)
        following = _MEMORIES + more if more else await _first_thread(database)
        return wire.Exported(records=records, next_cursor=following)
    last_pk, *numbers = read_cursor(wanted.cursor, 4) or ()
    named = wanted.thread_ids and await database.read(transfer.with_subagents, wanted.thread_ids)
    scope = ExportScope(wanted.identity, named, last_pk)
    at: Position | None = Position(*numbers)
    records, size = [], 0
    while at and len(records) < _PAGE_RECORDS and size < _PAGE_BYTES:
        stretch = await database.read(transfer.stretch, scope, at)
        at = stretch.next if stretch else None
        if stretch:
            made, made_size = await workers.run(_weighed, _records(stretch))
            records += made
            size += made_size
    return wire.Exported(records=records, next_cursor=make_cursor(last_pk, *at) if at else None)


async def _memories(
    backend: MemoryBackend, identity: str, cursor: str | None
) -> tuple[list[wire.Fields], str | None]:
    """Read a page of memories, and its cursor. If they take too many bytes, read fewer."""
    limit = _PAGE_RECORDS
    while True:
        found, more = await backend.page(identity, _STATUSES, cursor, limit)
        made = (wire.MemoryRecord(memory=fields.of(each)) for each in found)
        records, size = await workers.run(_weighed, made)
        if size <= 2 * _PAGE_BYTES or limit == 1:
            return records, more
        limit = max(1, min(limit, len(found)) * _PAGE_BYTES // size)


async def _header(database: Database, wanted: wire.Export) -> wire.Exported:
    owners = await database.read(transfer.owners, wanted.thread_ids or ())
    for thread_id in wanted.thread_ids or ():
        if owners.get(thread_id) != (thread_id, wanted.identity, False):
            raise thread_not_found(thread_id)
    for thread in await database.read(threads.by_id, wanted.thread_ids or []):
        if thread.ephemeral:
            raise InvalidParams(
                f"Thread {thread.id} is ephemeral, so it is never exported.", "Leave it out."
            )
    return wire.Exported(
        records=[_plain(wire.Header(version=wire.VERSION, identity=wanted.identity))],
        next_cursor=_MEMORIES if wanted.thread_ids is None else await _first_thread(database),
    )


async def _first_thread(database: Database) -> str:
    return make_cursor(await database.read(transfer.last_pk), *Position(0))


def _records(stretch: Stretch) -> Iterator[wire.OfThreadRecord]:
    thread, generation, retracted = stretch.stored.thread, stretch.generation, stretch.retracted
    number, described = generation.number, fields.of(thread)
    at_end = {name: described.pop(name) for name in sorted(fields.AT_END & described.keys())}
    if stretch.starts_thread:
        tools = stretch.stored.tools.schemas
        yield wire.ThreadRecord(
            thread_id=thread.id, shares=stretch.after, thread=described, tools=tools
        )
    if stretch.opens_generation:
        rewinds = 0 < number == generation.branch.open_strand.number
        shown = generation.block.memory_ids
        yield wire.GenerationRecord(
            thread_id=thread.id,
            number=number,
            after=stretch.sealed_after if number else stretch.after,
            rewinds=rewinds,
            rewinds_to=stretch.after if rewinds else None,
            generation=fields.of_generation(generation, stretch.previous),
            retracted={item: _retracted(retracted[item]) for item in shown if item in retracted},
        )
    for message in stretch.messages:
        if stretch.first_note is not None and message.depth > stretch.first_note:
            message = fields.unsigned(message, stretch.first_note)  # Notes are not exported.
        found = retracted.get(message.turn_id or "") or retracted.get(message.id)
        yield wire.MessageRecord(
            thread_id=thread.id,
            number=number,
            message=fields.of(message),
            retracted=_retracted(found) if found else None,
        )
    if stretch.ends_thread:
        yield wire.EndRecord(thread_id=thread.id, number=number, after=thread.tip_id, thread=at_end)


def _retracted(retraction: Retraction) -> wire.Retracted:
    return wire.Retracted(
        current_id=retraction.current_id,
        text=retraction.text,
        former_texts=list(retraction.former_texts),
    )


def _weighed(records: Iterable[BaseModel]) -> tuple[list[wire.Fields], int]:
    """Return records as plain data, with their size in bytes."""
    plain = list(map(_plain, records))
    return plain, len(to_json(plain))


def _plain(record: BaseModel) -> wire.Fields:
    return {"type": vars(record)["type"]} | record.model_dump(exclude_defaults=True)
