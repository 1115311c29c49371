"""Finds the rows of an identity that a redaction changes, and rewrites them.

The database narrows the search by `Traces`. The redaction itself then decides about each row.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from sessiond.core.generations import Generation
from sessiond.core.messages import Message
from sessiond.core.redaction import MASK, Redaction, Traces
from sessiond.store import tables
from sessiond.store.purge.residue import holds
from sessiond.store.queries import attachments, generations, messages
from sessiond.store.search import text_index, vectors
from sessiond.store.tables import events, loans, notes, retractions, threads

_Where = sa.ColumnElement[bool]
_message, _generation = tables.messages.c, tables.generations.c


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


def find_messages(connection: sa.Connection, identity: str, redaction: Redaction) -> list[Placed]:
    traces, attached = redaction.traces, tables.attachments.c
    in_file = sa.select(attached.message_id).where(attached.hash.in_(_blobs_containing(traces)))
    query = messages.SELECT.add_columns(*_message["pk", "thread_pk", "strand"]).where(
        _of(identity, tables.messages),
        holds(traces, _message.text, _message.detail)
        | _message.id.in_(in_file)
        | (_message.id == (redaction.target.id if redaction.target else "")),
    )
    return [
        Placed(
            row["pk"],
            (row["thread_pk"], row["strand"], row["depth"]),
            messages.whole(connection, row),
        )
        for row in connection.execute(query).mappings()
    ]


def holders(connection: sa.Connection, places: Collection[tuple[int, int, int]]) -> set[int]:
    """Find the threads that wrote these messages, and the forks that share them."""
    first: dict[tuple[int, int], int] = {}
    for thread_pk, strand, depth in sorted(places):
        first.setdefault((thread_pk, strand), depth)
    lent = connection.execute(sa.select(*loans.c["thread_pk", "source_pk", "strand", "end_depth"]))
    forks = {pk for pk, source, strand, end in lent if first.get((source, strand), end) < end}
    return forks | {thread_pk for thread_pk, _ in first}


def find_generations(
    connection: sa.Connection, identity: str, traces: Traces, thread_pks: Collection[int]
) -> dict[tuple[int, int], Generation]:
    """Find the generations with a trace, and all those of `thread_pks`, by thread and number."""
    shared = _blobs_containing(traces)
    has_trace = (
        holds(traces, *_generation["block", "fold", "receipt"])
        | _generation.tools_hash.in_(shared)
        | _generation.instructions_hash.in_(shared)
    )
    query = sa.select(_generation.thread_pk, _generation.number, has_trace)
    return {
        (pk, number): generation
        for pk, number, found in connection.execute(query.where(_of(identity, tables.generations)))
        if (found or pk in thread_pks) and (generation := generations.get(connection, pk, number))
    }


def threads_with_tools(connection: sa.Connection, identity: str, traces: Traces) -> list[str]:
    query = sa.select(threads.c.id).filter_by(identity=identity)
    return list(
        connection.scalars(query.where(threads.c.tools_hash.in_(_blobs_containing(traces))))
    )


def find_notes(
    connection: sa.Connection, identity: str, redaction: Redaction, item_ids: Collection[str]
) -> list[int]:
    """Find the thread of each note that quotes one of these items, or contains the text."""
    text = sa.case((holds(redaction.traces, notes.c.text), notes.c.text), else_="")
    query = sa.select(notes.c.thread_pk, notes.c.hit_ids, text).where(_of(identity, notes))
    return [
        thread_pk
        for thread_pk, hit_ids, text in connection.execute(query)
        if redaction.text(text) != text or any(hit in item_ids for hit in hit_ids)
    ]


def find_pending_summaries(
    connection: sa.Connection, identity: str, redaction: Redaction
) -> list[int]:
    """Find the threads whose pending summary contains the text."""
    pending = tables.held_folds
    rows = connection.execute(pending.select().where(_of(identity, pending)))
    return [pk for pk, data in rows if redaction.value(data, ()) != data]


def find_rows(connection: sa.Connection, identity: str, redaction: Redaction) -> list[RowEdit]:
    """Work out the edits to turns, the messages that steer them, tool calls and the event log."""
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

    masks: dict[sa.Table, dict[str, Any]] = {
        tables.turns: {
            "error": lambda error: redaction.value(error, ("kind",)),
            "warnings": warnings,
            "draft": redaction.text,
            "options": redaction.options,
            "queued_message": stored_message,
        },
        tables.steers: {"message": stored_message},
        tables.tool_calls: {"output": redaction.text},
        events: {"data": event},
    }
    of_calls = events.c.data["call_id"].as_string().in_(call_ids) if call_ids else sa.false()
    edits = []
    for table, columns in masks.items():
        wanted = holds(redaction.traces, *(table.c[name] for name in columns))
        if table is events:
            wanted |= (events.c.type == "subagent.started") | of_calls
        if table is tables.turns and redaction.target:
            wanted |= sa.cast(table.c.warnings, sa.Text).contains(redaction.target.id)
        query = table.select().where(_of(identity, table), wanted)
        for row in connection.execute(query).mappings():
            new = {name: mask(row[name]) for name, mask in columns.items() if row[name]}
            if any(value != row[name] for name, value in new.items()):
                key = {column.name: row[column.name] for column in table.primary_key}
                edits.append(RowEdit(table.name, key, new, row["thread_pk"]))
    return edits


def find_retractions(
    connection: sa.Connection, memory_ids: Collection[str], redaction: Redaction, erased: set[str]
) -> list[RowEdit]:
    """Work out the edits to the retractions that lead to one of these memories.

    `erased` are texts that must go whole.
    """

    def masked(text: str) -> str:
        return MASK if text in erased else redaction.text(text)

    edits = []
    for row in connection.execute(retractions.select().where(retractions.c.text != "")):
        if row.current_id in memory_ids:
            new = {"text": masked(row.text), "former_texts": list(map(masked, row.former_texts))}
            if list(new.values()) != [row.text, row.former_texts]:
                edits.append(RowEdit(retractions.name, {"number": row.number}, new, None))
    return edits


def rewrite(
    connection: sa.Connection,
    changed: Sequence[Placed],
    rewritten: Mapping[tuple[int, int], Generation],
    rows: Sequence[RowEdit],
) -> None:
    """Store the redacted messages, generations and rows. The word indexer must be paused."""
    for start in range(0, len(changed), messages.BATCH):
        _rewrite_messages(connection, changed[start : start + messages.BATCH])
    for (thread_pk, _), generation in rewritten.items():
        generations.rewrite(connection, thread_pk, generation)
    for name, key, values, _ in rows:
        connection.execute(tables.metadata.tables[name].update().filter_by(**key).values(values))


def _rewrite_messages(connection: sa.Connection, changed: Sequence[Placed]) -> None:
    pks = [each.pk for each in changed]

    def entries() -> list[text_index.Entry]:
        found = text_index.documents(connection, [_message.pk.in_(pks)], len(pks))
        return text_index.entries(found)

    old = entries()
    for pk, _, message in changed:
        row = messages.to_row(message)
        if message.parts:
            attachments.take_out(connection, row["detail"])
        values = {name: row[name] for name in ("text", "tokens", "detail")}
        if connection.execute(tables.messages.update().filter_by(pk=pk).values(values)).rowcount:
            connection.execute(tables.attachments.delete().filter_by(message_id=message.id))
            attachments.link(connection, [row])
    text_index.replace_messages(connection, old, entries())
    vectors.redo_messages(connection, pks)


def _of(identity: str, table: sa.Table) -> _Where:
    return table.c.thread_pk.in_(sa.select(threads.c.pk).filter_by(identity=identity))


def _blobs_containing(traces: Traces) -> sa.Select[Any]:
    return sa.select(tables.blobs.c.hash).where(holds(traces, tables.blobs.c.text))
