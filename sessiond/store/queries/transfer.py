"""What import and export ask of the database: who has an id, and a thread a stretch at a time."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import sqlalchemy as sa

from sessiond.core.branches import Branch
from sessiond.core.generations import Generation
from sessiond.core.memories import Retraction
from sessiond.core.messages import Message
from sessiond.store import tables
from sessiond.store.prepared import Prepared
from sessiond.store.queries import generations, messages, retractions, threads
from sessiond.store.tables import loans

_STRETCH_SIZE = 2**18
"""A stretch ends with the message that takes it past this many stored characters."""
_STRETCH_MESSAGES = 200

_thread, _message = tables.threads.c, tables.messages.c
_IDS: sa.BindParameter[str] = sa.bindparam("ids", expanding=True)
_OWNER = _thread["id", "identity", "deleted"]
_OWNERS = sa.select(*_OWNER).where(_thread.id.in_(_IDS))
_PLACES = (
    sa.select(*_message["id", "thread_pk", "strand", "depth"], *_OWNER)
    .select_from(tables.messages.join(tables.threads))
    .where(_message.id.in_(_IDS))
)
_BY_EXTERNAL_ID = Prepared(
    sa.select(_thread.id).where(
        *(_thread[name] == sa.bindparam(name) for name in ("identity", "app", "external_id"))
    )
)
_ATTACHED = (
    sa.select(sa.func.sum(sa.func.length(tables.blobs.c.text)))
    .select_from(tables.attachments.join(tables.blobs))
    .where(tables.attachments.c.message_id == _message.id)
    .scalar_subquery()
)
_SIZES = (
    sa.select(
        _message.depth,
        sa.func.length(_message.text)
        + sa.func.coalesce(sa.func.length(sa.cast(_message.detail, sa.Text)), 0)
        + sa.func.coalesce(_ATTACHED, 0),
    )
    .filter_by(thread_pk=sa.bindparam("pk"), strand=sa.bindparam("strand"))
    .where(_message.depth >= sa.bindparam("start"), _message.depth < sa.bindparam("stop"))
    .order_by(_message.depth)
)
_FIRST_NOTE = sa.select(sa.func.min(tables.notes.c.depth)).filter_by(thread_pk=sa.bindparam("pk"))


class Owner(NamedTuple):
    """The thread and the identity that an id belongs to, and whether the thread was deleted."""

    thread_id: str
    identity: str
    deleted: bool


class StoredMessage(NamedTuple):
    """Where an existing message is stored, and whose it is."""

    place: tuple[int, int, int]
    """A message's thread, strand and depth."""
    owner: Owner


class ExportScope(NamedTuple):
    """The threads that an export covers: all of an identity's, or those that are listed."""

    identity: str
    thread_ids: Sequence[str] | None
    last_pk: int
    """Threads that are made during an export stay out of it: it may have passed their sources."""


class Position(NamedTuple):
    """How far an export has got: a thread, one of its generations and a depth."""

    thread_pk: int
    number: int = 0
    depth: int = -1
    """Below zero: where the generation's own messages begin."""


@dataclass(frozen=True)
class Stretch:
    """Some messages that were written in one generation, and what begins or ends beside them."""

    stored: threads.Stored
    generation: Generation
    previous: Generation | None
    messages: list[Message]
    after: str | None
    """The message before these, on the generation's branch."""
    sealed_after: str | None
    """The last message of `previous`."""
    retracted: Mapping[str, Retraction]
    first_note: int | None
    """The depth of the head's first recall note."""
    starts_thread: bool
    opens_generation: bool
    ends_thread: bool
    next: Position


def owners(connection: sa.Connection, thread_ids: Collection[str]) -> dict[str, Owner]:
    return {row.id: Owner(*row) for row in connection.execute(_OWNERS, {"ids": list(thread_ids)})}


def stored_messages(
    connection: sa.Connection, message_ids: Collection[str]
) -> dict[str, StoredMessage]:
    rows = connection.execute(_PLACES, {"ids": list(message_ids)})
    return {row[0]: StoredMessage((row[1], row[2], row[3]), Owner(*row[4:])) for row in rows}


def with_subagents(connection: sa.Connection, thread_ids: Collection[str]) -> list[str]:
    found, level = dict.fromkeys(thread_ids), list(thread_ids)
    while level:
        children = connection.scalars(sa.select(_thread.id).where(_thread.parent_id.in_(level)))
        level = [child for child in children if child not in found]
        found |= dict.fromkeys(level)
    return list(found)


def by_external_ids(
    connection: sa.Connection, identity: str, sources: Collection[tuple[str, str]]
) -> dict[tuple[str, str], str]:
    """Find the identity's threads that have these pairs of an app and an external id."""
    return {
        (app, external_id): thread_id
        for app, external_id in sources
        for (thread_id,) in _BY_EXTERNAL_ID.fetch(
            connection, {"identity": identity, "app": app, "external_id": external_id}
        )
    }


def add_retractions(connection: sa.Connection, new: Mapping[str, dict[str, Any]]) -> None:
    """Insert retractions, given by item id. One that is recorded already stays as it is."""
    known = {each.item_id for each in retractions.of(connection, new)}
    if rows := [row | {"item_id": item} for item, row in new.items() if item not in known]:
        connection.execute(tables.retractions.insert(), rows)


def last_pk(connection: sa.Connection) -> int:
    return connection.scalar(sa.select(sa.func.max(_thread.pk))) or 0


def stretch(connection: sa.Connection, scope: ExportScope, at: Position) -> Stretch | None:
    """Read the stretch at `at`, in the order that it was written.

    Return None after the last thread.
    """
    stored = None
    query = sa.select(_thread.id).where(*_within(scope), _thread.pk >= at.thread_pk)
    while stored is None:
        if (thread_id := connection.scalar(query.order_by(_thread.pk).limit(1))) is None:
            return None
        stored = threads.load(connection, thread_id)
    thread = stored.thread
    if thread.pk != at.thread_pk or not 0 <= at.number <= thread.head:
        at = Position(thread.pk)
    is_head = at.number == thread.head
    generation = stored.head if is_head else generations.get(connection, thread.pk, at.number)
    previous = generations.get(connection, thread.pk, at.number - 1) if at.number else None
    if generation is None or (at.number and previous is None):  # Deleted a moment ago.
        return stretch(connection, scope, Position(thread.pk + 1))
    branch = generation.branch
    length = thread.length if is_head else generation.final_length or 0
    sealed_at = (previous.final_length or 0) if previous else 0

    if previous is None:
        first = _exported_before(connection, scope, branch)
    elif branch.open_strand.number == at.number:
        first = branch.open_strand.start
    else:
        first = sealed_at
    # A fork's first summary must wait for the messages that it stands for.
    opens_at = max(first, generation.fold.end)
    start = first if at.depth < 0 else at.depth
    stop = _stop(connection, branch, start, opens_at if start < opens_at else length)
    found = messages.read(connection, branch, [range(start, stop)])

    more = stop < length or start < opens_at
    following = Position(thread.pk + 1) if is_head else Position(thread.pk, at.number + 1)
    items = {item for message in found for item in (message.id, message.turn_id) if item}
    items.update(generation.block.memory_ids if is_head else ())
    return Stretch(
        stored=stored,
        generation=generation,
        previous=previous,
        messages=found,
        after=_last_id(connection, branch, start),
        sealed_after=_last_id(connection, (previous or generation).branch, sealed_at),
        retracted={each.item_id: each for each in retractions.of(connection, items)},
        first_note=connection.scalar(_FIRST_NOTE, {"pk": thread.pk}) if is_head else None,
        starts_thread=at == Position(thread.pk),
        opens_generation=start == opens_at,
        ends_thread=is_head and not more,
        next=Position(thread.pk, at.number, stop) if more else following,
    )


def _within(scope: ExportScope) -> list[sa.ColumnElement[bool]]:
    # The concatenation keeps the planner on the primary key, or each step would sort every thread.
    where = [
        _thread.identity + "" == scope.identity,
        ~_thread.deleted,
        ~_thread.ephemeral,
        _thread.pk <= scope.last_pk,
    ]
    return where if scope.thread_ids is None else [*where, _thread.id.in_(scope.thread_ids)]


def _exported_before(connection: sa.Connection, scope: ExportScope, branch: Branch) -> int:
    """How many of the messages that a fork began with belong to earlier threads in scope too."""
    own, length = branch.open_strand, 0
    for strand, share in branch.locate(range(own.start)):
        source = sa.select(_thread.pk).where(*_within(scope), _thread.pk == strand.thread_pk)
        lent = sa.select(sa.func.max(loans.c.end_depth)).where(
            *_within(scope),
            loans.c.thread_pk == _thread.pk,
            loans.c.thread_pk < own.thread_pk,
            loans.c.source_pk == strand.thread_pk,
            loans.c.strand == strand.number,
        )
        end = share.stop if connection.scalar(source) else connection.scalar(lent) or 0
        length = max(length, min(end, share.stop))
    return length


def _stop(connection: sa.Connection, branch: Branch, start: int, end: int) -> int:
    """Find where a stretch ends. Tokens would not tell: they leave out reasoning and file data."""
    stop, size = max(start, min(end, start + _STRETCH_MESSAGES)), 0
    for strand, share in branch.locate(range(start, stop)):
        place = {"pk": strand.thread_pk, "strand": strand.number}
        for depth, chars in connection.execute(
            _SIZES, place | {"start": share.start, "stop": share.stop}
        ):
            if (size := size + chars) >= _STRETCH_SIZE:
                return int(depth) + 1
    return stop


def _last_id(connection: sa.Connection, branch: Branch, length: int) -> str | None:
    found = messages.read(connection, branch, [range(length - 1, length)]) if length else []
    return found[0].id if found else None
