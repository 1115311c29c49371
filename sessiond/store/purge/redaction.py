"""Finds the rows of an identity that a redaction changes.

A scan picks out the rows that may hold the text. The redaction itself then decides about each.
"""

import json
from collections.abc import AsyncIterator, Callable, Collection, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import sqlalchemy as sa

from sessiond.core import workers
from sessiond.core.generations import Generation
from sessiond.core.messages import Message
from sessiond.core.redaction import MASK, Redaction
from sessiond.store import tables
from sessiond.store.database import Database
from sessiond.store.purge.scan import Key, Scan, Test, having, owned_by
from sessiond.store.queries import generations, messages
from sessiond.store.tables import events, loans, notes, retractions, threads

T = TypeVar("T")

_message, _generation = tables.messages.c, tables.generations.c
_ROWS_AT_ONCE = 20
_HAS_PARTS = '"parts":'


class Placed(NamedTuple):
    """A stored message, with its key and its place."""

    pk: int
    place: tuple[int, int, int]
    """Its thread, strand and depth."""
    message: Message


class RowEdit(NamedTuple):
    """New values for one row, which is named by its table and primary key."""

    table: str
    key: dict[str, Any]
    values: dict[str, Any]
    thread_pk: int | None


class RowFinder:
    """Finds the rows of one identity that a redaction may change, off the event loop."""

    def __init__(self, database: Database, identity: str, redaction: Redaction) -> None:
        self._database = database
        self._identity = identity
        self._redaction = redaction

    async def messages(self) -> AsyncIterator[list[Placed]]:
        """Yield, a few at a time, the target and the messages with the text or an attachment."""
        keys = await self._keys([_message.text, _message.detail], [_HAS_PARTS])
        if target := self._redaction.target:
            query = sa.select(_message.pk).filter_by(id=target.id)
            keys = sorted({*keys, *map(tuple, await self._database.read(_all, query))})
        async for found in self._fetched(_placed, keys):
            yield found

    async def generations(
        self, memory_ids: Collection[str], thread_pks: Collection[int]
    ) -> AsyncIterator[dict[Key, Generation]]:
        """Yield those with the text or one of these memories, and all those of `thread_pks`."""
        keys = set(await self._keys(list(_generation["block", "fold"]), memory_ids))
        query = sa.select(*_generation["thread_pk", "number", "tools_hash", "instructions_hash"])
        rows = await self._database.read(
            _all, query.where(owned_by(self._identity, tables.generations))
        )
        shared = await self._blobs_with_text({each for row in rows for each in row[2:]})
        keys |= {tuple(r[:2]) for r in rows if r[0] in thread_pks or not shared.isdisjoint(r[2:])}
        async for found in self._fetched(_generations, sorted(keys)):
            yield found

    async def threads_with_tools(self) -> list[str]:
        query = sa.select(threads.c.id, threads.c.tools_hash).filter_by(identity=self._identity)
        rows = await self._database.read(_all, query.where(threads.c.tools_hash.is_not(None)))
        shared = await self._blobs_with_text({digest for _, digest in rows})
        return [thread_id for thread_id, digest in rows if digest in shared]

    async def notes(self, item_ids: Collection[str]) -> list[int]:
        """Find the thread of each note that quotes one of these items, or contains the text."""

        def is_stale(column: sa.Column[Any], stored: str) -> bool:
            if column is notes.c.text:
                return self._redaction.spellings.is_in(stored)
            return any(hit in item_ids for hit in json.loads(stored))

        return [pk for pk, _ in await self._scan(list(notes.c["text", "hit_ids"]), is_stale)]

    async def pending_summaries(self) -> list[int]:
        """Find the threads whose pending summary contains the text."""

        def has_text(column: sa.Column[Any], stored: str) -> bool:
            data = json.loads(stored)
            return bool(self._redaction.value(data, ()) != data)

        return [pk for (pk,) in await self._scan([tables.held_folds.c.data], has_text)]

    async def is_captured(self) -> bool:
        """Whether a wire capture holds the text in one piece."""
        return bool(await self._keys(list(tables.captures.c["request", "response"]), ()))

    async def edits(self) -> list[RowEdit]:
        """Work out the edits to turns, the messages that steer them, tool calls and events."""
        target, edits = self._redaction.target, []
        marks = [_HAS_PARTS, '"title":']
        if target:
            marks += [target.id, *(json.dumps(c.id, ensure_ascii=False) for c in target.calls)]
        for table, masks in _masks(self._redaction).items():
            keys = await self._keys([table.c[name] for name in masks], marks)
            for some in _batches(keys):
                rows = await self._database.read(_all, table.select().where(having(table, some)))
                edits += await workers.run(_edits, table, masks, rows)
        return edits

    async def retractions(self, memory_ids: Collection[str], erased: set[str]) -> list[RowEdit]:
        """Work out the edits to the retractions that lead to one of these memories.

        `erased` are texts that must go whole.
        """

        def masked(text: str) -> str:
            return MASK if text in erased else self._redaction.text(text)

        masks = {"text": masked, "former_texts": lambda texts: list(map(masked, texts))}
        rows = await self._database.read(_all, retractions.select().where(retractions.c.text != ""))
        own = [row for row in rows if row.current_id in memory_ids]
        return await workers.run(_edits, retractions, masks, own)

    async def _keys(self, columns: Sequence[sa.Column[Any]], marks: Collection[str]) -> list[Key]:
        """Find the rows that hold the text, or whose JSON has one of `marks` as it is stored."""

        def may_change(column: sa.Column[Any], stored: str) -> bool:
            if isinstance(column.type, sa.JSON):
                return any(mark in stored for mark in marks) or self._is_in_json(stored)
            return self._redaction.spellings.is_in(stored)

        return await self._scan(columns, may_change)

    async def _scan(self, columns: Sequence[sa.Column[Any]], test: Test) -> list[Key]:
        own = owned_by(self._identity, columns[0].table)
        return await Scan(columns, test, [own]).keys(self._database)

    def _is_in_json(self, stored: str) -> bool:
        texts = _scalars(json.loads(stored)) if "\\" in stored else [stored]
        return any(map(self._redaction.spellings.is_in, texts))

    async def _blobs_with_text(self, hashes: Collection[str]) -> set[str]:
        """Pick out, of these tool lists and instructions, those that hold the text."""

        def holding(rows: Sequence[tuple[str, str]]) -> set[str]:
            return {digest for digest, text in rows if self._is_in_json(text)}

        found: set[str] = set()
        for some in _batches(list(hashes)):
            query = tables.blobs.select().where(tables.blobs.c.hash.in_(some))
            found |= await workers.run(holding, await self._database.read(_all, query))
        return found

    async def _fetched(
        self, query: Callable[[sa.Connection, Sequence[Key]], T], keys: Sequence[Key]
    ) -> AsyncIterator[T]:
        for some in _batches(keys):
            yield await self._database.read(query, some)


def _batches(items: Sequence[T]) -> Iterator[Sequence[T]]:
    return (items[at : at + _ROWS_AT_ONCE] for at in range(0, len(items), _ROWS_AT_ONCE))


def _all(connection: sa.Connection, query: sa.Select[*tuple[Any, ...]]) -> Sequence[Any]:
    return connection.execute(query).all()


def _scalars(value: Any) -> Iterator[str]:
    """Yield each key and each value in JSON, as text."""
    if isinstance(value, dict):
        value = [*value, *value.values()]
    if isinstance(value, list):
        for item in value:
            yield from _scalars(item)
    else:
        yield str(value)


def _placed(connection: sa.Connection, keys: Sequence[Key]) -> list[Placed]:
    query = messages.SELECT.add_columns(*_message["pk", "thread_pk", "strand"])
    rows = connection.execute(query.where(having(tables.messages, keys))).mappings()
    return [
        Placed(
            row["pk"],
            (row["thread_pk"], row["strand"], row["depth"]),
            messages.whole(connection, row),
        )
        for row in rows
    ]


def _generations(connection: sa.Connection, keys: Sequence[Key]) -> dict[Key, Generation]:
    return {key: found for key in keys if (found := generations.get(connection, *key))}


def holders(connection: sa.Connection, places: Collection[tuple[int, int, int]]) -> set[int]:
    """Find the threads that wrote these messages, and the forks that share them."""
    first: dict[tuple[int, int], int] = {}
    for thread_pk, strand, depth in sorted(places):
        first.setdefault((thread_pk, strand), depth)
    lent = connection.execute(sa.select(*loans.c["thread_pk", "source_pk", "strand", "end_depth"]))
    forks = {pk for pk, source, strand, end in lent if first.get((source, strand), end) < end}
    return forks | {thread_pk for thread_pk, _ in first}


def _masks(redaction: Redaction) -> dict[sa.Table, dict[str, Any]]:
    """Give, by table and column, the function that redacts a value."""
    call_ids = [call.id for call in redaction.target.calls] if redaction.target else []

    def stored_message(row: dict[str, Any]) -> dict[str, Any]:
        old = messages.from_row(row)
        return row if (new := redaction.message(old)) == old else messages.to_row(new)

    def event(data: dict[str, Any]) -> dict[str, Any]:
        data = data | {key: redaction.value(data[key]) for key in {"arguments", "name"} & set(data)}
        if "arguments" in data and data.get("call_id") in call_ids:
            data["arguments"] = {}
        return data | {"title": redaction.title(data["title"])} if "title" in data else data

    def warnings(texts: list[str]) -> list[str]:
        """One that names the target message may also name its attachments."""
        target = redaction.target
        return [MASK if target and target.id in text else redaction.text(text) for text in texts]

    return {
        tables.turns: {
            "error": lambda error: redaction.value(error, ("kind",)),
            "warnings": warnings,
            "draft": redaction.text,
            "options": redaction.options,
            "queued_message": stored_message,
        },
        tables.steers: {"message": stored_message},
        tables.tool_calls: {
            "output": redaction.text,
            "parts": lambda stored: {"parts": list(map(redaction.part, stored["parts"]))},
        },
        events: {"data": event},
    }


def _edits(table: sa.Table, masks: dict[str, Any], rows: Sequence[sa.Row[Any]]) -> list[RowEdit]:
    edits = []
    for row in (each._asdict() for each in rows):
        new = {name: mask(row[name]) for name, mask in masks.items() if row[name]}
        if any(value != row[name] for name, value in new.items()):
            key = {column.name: row[column.name] for column in table.primary_key}
            edits.append(RowEdit(table.name, key, new, row.get("thread_pk")))
    return edits
