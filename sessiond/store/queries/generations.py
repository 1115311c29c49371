"""Generation rows, and what is stored beside the head: recall notes and a pending summary."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import asdict, replace
from functools import lru_cache
from typing import Any

import sqlalchemy as sa

from sessiond.core import jsontext
from sessiond.core.branches import Branch, Place, Strand
from sessiond.core.generations import Draft, Fold, Generation, MemoryBlock, Prefix, Quote, Stub
from sessiond.core.memories import Note
from sessiond.core.records import as_dict
from sessiond.core.scopes import Viewer
from sessiond.core.toolsets import Toolset
from sessiond.core.usage import Usage
from sessiond.protocol.paging import PageSize
from sessiond.store import pages
from sessiond.store.pages import Page
from sessiond.store.prepared import Prepared
from sessiond.store.queries import blobs
from sessiond.store.tables import generations, held_folds, loans, notes, threads

_BRANCH = sa.cast(generations.c.branch, sa.Text).label("branch")
_TOOLS = blobs.text_of(generations.c.tools_hash).label("tools")
_INSTRUCTIONS = blobs.text_of(generations.c.instructions_hash).label("instructions")
_SELECT = (
    sa.select(*(c for c in generations.c if c.name != "branch"), _BRANCH, _TOOLS, _INSTRUCTIONS)
    .where(generations.c.thread_pk == sa.bindparam("thread_pk"))
    .order_by(generations.c.number)
)
_GET = _SELECT.where(generations.c.number == sa.bindparam("number"))
_SIZE = pages.size_of(*generations.c["branch", "block", "fold"], _TOOLS, _INSTRUCTIONS)
_PKS: sa.BindParameter[int] = sa.bindparam("pks", expanding=True)
_CURRENT = (
    sa.select(
        threads.c.id,
        _BRANCH,
        threads.c.length,
        generations.c.set_aside,
        *threads.c["scope", "use_memory"],
    )
    .where(
        threads.c.pk.in_(
            sa.union(
                sa.select(threads.c.pk).where(threads.c.pk.in_(_PKS)).correlate(None),
                sa.select(loans.c.thread_pk).where(loans.c.source_pk.in_(_PKS)),
            )
        ),
        generations.c.thread_pk == threads.c.pk,
        generations.c.number == threads.c.head,
    )
    .order_by(threads.c.pk)
)
_HELD = sa.select(held_folds.c.data).where(held_folds.c.thread_pk == sa.bindparam("thread_pk"))
_NOTES = notes.select().where(notes.c.thread_pk == sa.bindparam("thread_pk"))
_ADD_NOTE = Prepared(notes.insert())
_AMEND = Prepared(
    generations.update().where(
        generations.c.thread_pk == sa.bindparam("of_thread"),
        generations.c.number == sa.bindparam("of_number"),
        generations.c.final_length.is_(None),
    )
)


def insert(connection: sa.Connection, thread_pk: int, generation: Generation) -> None:
    row = _to_row(generation) | _prefix_columns(connection, generation.prefix)
    row |= {"thread_pk": thread_pk, "number": generation.number}
    connection.execute(generations.insert(), row)


def amend(connection: sa.Connection, thread_pk: int, old: Generation, head: Generation) -> None:
    """Rewrite a head that no request was sent from. A sealed generation cannot be amended."""
    row = _to_row(head) | {"of_thread": thread_pk, "of_number": head.number}
    if head.prefix != old.prefix:
        row |= _prefix_columns(connection, head.prefix)
    _AMEND.run(connection, row)


def rewrite(connection: sa.Connection, thread_pk: int, generation: Generation) -> None:
    """Overwrite a generation, sealed or not. Only a redaction may do this."""
    row = _to_row(generation) | _prefix_columns(connection, generation.prefix)
    update = generations.update().filter_by(thread_pk=thread_pk, number=generation.number)
    connection.execute(update.values(row))


def seal(connection: sa.Connection, thread_pk: int, number: int, length: int, tokens: int) -> None:
    """Record a generation's final size, and drop its recall notes and any pending summary."""
    final = {"final_length": length, "final_tokens": tokens}
    _AMEND.run(connection, final | {"of_thread": thread_pk, "of_number": number})
    for table in (notes, held_folds):
        connection.execute(table.delete().where(table.c.thread_pk == thread_pk))


def page(connection: sa.Connection, thread_pk: int, first: int, size: PageSize) -> Page[Generation]:
    query = _SELECT.where(generations.c.number >= first).params(thread_pk=thread_pk)
    rows, has_more = pages.read(connection, query, _SIZE, size)
    return Page(list(map(_from_row, rows)), has_more)


def get(connection: sa.Connection, thread_pk: int, number: int) -> Generation | None:
    row = connection.execute(_GET, {"thread_pk": thread_pk, "number": number}).first()
    return _from_row(row) if row else None


def newest_holding(
    connection: sa.Connection, thread_pk: int, place: tuple[int, int, int]
) -> Generation | None:
    """The newest generation whose branch passes through the message at `place`."""
    query = sa.select(generations.c.number, _BRANCH, generations.c.final_length)
    query = query.filter_by(thread_pk=thread_pk).order_by(generations.c.number.desc())
    for number, branch, length in connection.execute(query):
        if (length is None or place[2] < length) and _branch(branch).holds(*place):
            return get(connection, thread_pk, number)
    return None


def holders(
    connection: sa.Connection, viewer: Viewer, places: Collection[Place]
) -> dict[Place, str]:
    """Find the oldest thread that the viewer may recall with each place on its current branch.

    A place that any thread has set aside has none.
    """
    by_thread: dict[int, list[Place]] = defaultdict(list)
    for place in places:
        by_thread[place[0]].append(place)
    rows = connection.execute(_CURRENT, {"pks": list(by_thread)}).all()
    refused, found = _set_aside(rows), dict[Place, str]()
    for thread_id, stored, length, _, scope, use_memory in rows:
        if not (use_memory and viewer.sees(scope)):
            continue
        branch = _branch(stored)
        is_a_fork = branch.strands[0].thread_pk != branch.open_strand.thread_pk
        for place in places if is_a_fork else by_thread[branch.open_strand.thread_pk]:
            if place[2] < length and branch.holds(*place) and place not in refused:
                found.setdefault(place, thread_id)
    return found


def set_aside(connection: sa.Connection, thread_pks: Collection[int]) -> set[Place]:
    """The place of each message that these threads or their forks set aside."""
    return _set_aside(connection.execute(_CURRENT, {"pks": list(thread_pks)}))


def _set_aside(rows: Iterable[Sequence[Any]]) -> set[Place]:
    return {
        (strand.thread_pk, strand.number, depth)
        for _, branch, _, depths, *_ in rows
        for depth in depths
        for strand, _ in _branch(branch).locate(range(depth, depth + 1))
    }


def undone(connection: sa.Connection, thread_pk: int, fold: Fold) -> Fold:
    """Return the fold that this one grew from."""
    earlier = None if fold.undo_to is None else get(connection, thread_pk, fold.undo_to)
    return earlier.fold if earlier else Fold()


def fold_before(connection: sa.Connection, thread_pk: int, fold: Fold, depth: int) -> Fold:
    """Undo the compactions that folded the message at `depth`, or that cleared after it came."""
    while max(fold.end, fold.cleared_at) > depth:
        if fold.end <= depth and fold.undo_to is None:  # A fork's: its summary still holds.
            return replace(fold, stubs=(), cleared_at=0)
        fold = undone(connection, thread_pk, fold)
    return fold


def add_note(connection: sa.Connection, thread_pk: int, note: Note) -> None:
    _ADD_NOTE.run(connection, asdict(note) | {"thread_pk": thread_pk})


def head_notes(connection: sa.Connection, thread_pk: int) -> list[Note]:
    rows = connection.execute(_NOTES, {"thread_pk": thread_pk})
    return [Note(row.depth, row.text, row.tokens, tuple(row.hit_ids), row.as_of) for row in rows]


def save_pending_summary(connection: sa.Connection, thread_pk: int, draft: Draft) -> None:
    connection.execute(held_folds.delete().where(held_folds.c.thread_pk == thread_pk))
    connection.execute(held_folds.insert(), {"thread_pk": thread_pk, "data": asdict(draft)})


def pending_summary(connection: sa.Connection, thread_pk: int) -> Draft | None:
    data = connection.scalar(_HELD, {"thread_pk": thread_pk})
    if data is None:
        return None
    return Draft(**data | {"fold": _fold(data["fold"]), "usage": Usage(**data["usage"])})


@lru_cache(maxsize=32)
def _branch(stored: str) -> Branch:
    """Parse a branch. Recall meets the same few at every turn, and they may be long."""
    return Branch(tuple(map(Strand._make, json.loads(stored))))


def _block(data: dict[str, Any]) -> MemoryBlock:
    for name in ("memory_ids", "unfitted_pins"):
        data[name] = tuple(data.get(name, ()))
    return MemoryBlock(**data)


def _fold(data: dict[str, Any]) -> Fold:
    data["kept"] = tuple(data["kept"])
    data["quotes"] = tuple(Quote(**quote) for quote in data.get("quotes", ()))
    data["stubs"] = tuple(
        Stub(**stub | {"arguments": tuple(stub["arguments"])}) for stub in data.get("stubs", ())
    )
    return Fold(**data)


def _prefix_columns(connection: sa.Connection, prefix: Prefix) -> dict[str, Any]:
    return {
        "model": prefix.model,
        "dialect": prefix.dialect,
        "profile": prefix.profile,
        "layout": prefix.layout,
        "tools_hash": blobs.put(connection, prefix.tools.text),
        "instructions_hash": blobs.put(connection, jsontext.dumps(prefix.instructions)),
    }


def _to_row(generation: Generation) -> dict[str, Any]:
    return {
        "reason": generation.reason,
        "created_at": generation.created_at,
        "branch": generation.branch.strands,
        "set_aside": generation.set_aside,
        "released": generation.released,
        "first_depth": generation.first_depth,
        "notice": generation.notice,
        "segments": generation.segments,
        "receipt": generation.receipt,
        "block": as_dict(generation.block),
        "fold": _fold_row(generation.fold),
    }


def _fold_row(fold: Fold) -> dict[str, Any]:
    nested = {"quotes": list(map(as_dict, fold.quotes)), "stubs": list(map(as_dict, fold.stubs))}
    return as_dict(fold) | nested


def _from_row(row: sa.Row[*tuple[Any, ...]]) -> Generation:
    return Generation(
        number=row.number,
        reason=row.reason,
        created_at=row.created_at,
        prefix=Prefix(
            row.model,
            Toolset.shared(row.tools),
            json.loads(row.instructions),
            row.dialect,
            row.profile,
            row.layout,
        ),
        first_depth=row.first_depth,
        notice=row.notice and tuple(row.notice),
        branch=_branch(row.branch),
        block=_block(row.block),
        fold=_fold(row.fold),
        set_aside=tuple(row.set_aside),
        released=tuple(row.released),
        segments=row.segments,
        receipt=row.receipt,
        final_length=row.final_length,
        final_tokens=row.final_tokens,
    )
