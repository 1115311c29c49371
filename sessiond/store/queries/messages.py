"""Message rows: written once, and read by id or along a branch."""

import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

import sqlalchemy as sa

from sessiond.core.branches import Branch, Strand
from sessiond.core.generations import Generation, before, since
from sessiond.core.messages import Annotation, Message, Reasoning, ToolCall, Verdict
from sessiond.core.records import as_dict
from sessiond.protocol.paging import PageSize
from sessiond.store import tables
from sessiond.store.pages import size_of
from sessiond.store.prepared import Prepared
from sessiond.store.queries import attachments
from sessiond.store.tables import messages

BATCH = 500
"""Rows per statement. The event loop runs between statements."""

_COLUMNS = (
    "id",
    "role",
    "author",
    "text",
    "created_at",
    "tokens",
    "turn_id",
    "parent_id",
    "depth",
    "off_record",
)
"""All but the last are the first fields of a `Message`, in order."""
_SELECTED = (*_COLUMNS, "detail")
_DETAILS = (
    "name",
    "model",
    "parts",
    "context",
    "call_id",
    "is_error",
    "interrupted",
    "approval",
    "withheld",
    "hides_media",
)

_INSERT = Prepared(messages.insert())
SELECT = sa.select(*messages.c[_SELECTED])
_IN_STRAND = (
    messages.c.thread_pk == sa.bindparam("thread_pk"),
    messages.c.strand == sa.bindparam("strand"),
    messages.c.depth >= sa.bindparam("start"),
    messages.c.depth < sa.bindparam("stop"),
)
_READ = SELECT.where(*_IN_STRAND).order_by(messages.c.depth)
_PKS = sa.select(sa.func.aggregate_strings(sa.cast(messages.c.pk, sa.Text), ",")).where(*_IN_STRAND)
_HAS_ID = messages.c.id.in_(sa.bindparam("ids", expanding=True))
_BY_ID = SELECT.where(_HAS_ID)
_OWN_SIZE = size_of(messages.c.text, messages.c.detail)
_SIZE = _OWN_SIZE + (
    sa.select(sa.func.coalesce(sa.func.sum(size_of(tables.blobs.c.text)), 0))
    .select_from(tables.attachments.join(tables.blobs))
    .where(tables.attachments.c.message_id == messages.c.id)
    .scalar_subquery()
)
_SIZES_FROM = {
    (order, abridged): sa.select(messages.c.depth, _OWN_SIZE if abridged else _SIZE)
    .where(*_IN_STRAND)
    .limit(sa.bindparam("limit"))
    .order_by(depth)
    for order, depth in (("oldest", messages.c.depth), ("newest", messages.c.depth.desc()))
    for abridged in (False, True)
}
_SIZES_BY_ID = sa.select(messages.c.id, _SIZE).where(_HAS_ID)
_LAST_REQUEST = (
    SELECT.where(*_IN_STRAND, messages.c.author == "human")
    .order_by(messages.c.depth.desc())
    .limit(1)
)
_LAST = sa.select(sa.func.max(messages.c.pk))
_TOKENS = sa.select(sa.func.coalesce(sa.func.sum(messages.c.tokens), 0)).where(*_IN_STRAND)


def to_row(message: Message) -> dict[str, Any]:
    detail = {name: value for name in _DETAILS if (value := getattr(message, name))}
    for name in ("utc_offset", "shown_chars", "shown_file_bytes"):
        if (number := getattr(message, name)) is not None:
            detail[name] = number
    if message.calls:
        detail["calls"] = [_without_none(as_dict(call)) for call in message.calls]
    if message.annotations:
        detail["annotations"] = [_without_none(as_dict(each)) for each in message.annotations]
    if message.verdicts:
        detail["verdicts"] = list(map(as_dict, message.verdicts))
    if message.reasoning:
        detail["reasoning"] = as_dict(message.reasoning)
    return {name: getattr(message, name) for name in _COLUMNS} | {"detail": detail or None}


def from_row(row: Mapping[Any, Any]) -> Message:
    """Build a message from a row.

    If the row was read from the table, the message lacks its attachments' data. `whole` adds that.
    """
    detail = dict(row["detail"] or {})
    detail.pop("attached", None)
    detail.pop("outlines", None)
    if "reasoning" in detail:
        detail["reasoning"] = Reasoning(**detail["reasoning"])
    if "verdicts" in detail:
        detail["verdicts"] = tuple(Verdict(**each) for each in detail["verdicts"])
    if "annotations" in detail:
        detail["annotations"] = tuple(Annotation(**each) for each in detail["annotations"])
    if "parts" in detail:
        detail["parts"] = tuple(detail["parts"])
    if "calls" in detail:
        detail["calls"] = tuple(ToolCall(**call) for call in detail["calls"])
    return Message(**{name: row[name] for name in _COLUMNS if name in row}, **detail)


def whole(connection: sa.Connection, row: Mapping[Any, Any], abridged: bool = False) -> Message:
    """Build a message from a row, with its attachments' data or, if `abridged`, their outlines."""
    message = from_row(row)
    if message.parts and (stored := row["detail"].get("attached")):
        if abridged:
            return replace(message, parts=attachments.abridged(connection, row["detail"]))
        return replace(message, parts=attachments.put_back(connection, message.parts, stored))
    return message


def insert(connection: sa.Connection, strand: Strand, new: Sequence[Message]) -> None:
    place: dict[str, Any] = {"thread_pk": strand.thread_pk, "strand": strand.number}
    for start in range(0, len(new), BATCH):
        rows = [to_row(message) | place for message in new[start : start + BATCH]]
        for row in rows:
            if "parts" in (row["detail"] or ()):
                attachments.take_out(connection, row["detail"])
        _INSERT.run(connection, *rows)
        attachments.link(connection, rows)


def read(
    connection: sa.Connection, branch: Branch, runs: Sequence[range], abridged: bool = False
) -> list[Message]:
    found = []
    for place in _places(branch, runs):
        for row in connection.execute(_READ, place).all():
            if row[-1]:
                found.append(whole(connection, dict(zip(_SELECTED, row, strict=True)), abridged))
            else:  # Most have no detail, and a head has thousands of messages.
                found.append(Message(*row[:-2], off_record=row[-2]))  # type: ignore[misc]
    return found


def page(
    connection: sa.Connection,
    branch: Branch,
    runs: Sequence[range],
    size: PageSize,
    order: Literal["oldest", "newest"] = "oldest",
    abridged: bool = False,
) -> list[Message]:
    """Read as many of the messages at `runs` as fit in a page, from one end.

    If `abridged`, their attachments are fit only to be sent by reference, and take no room.
    """
    depths: list[int] = []

    def sizes() -> Iterator[int]:
        for place in _places(branch, runs, order == "newest"):
            wanted = place | {"limit": size.items - len(depths)}
            for depth, taken in connection.execute(_SIZES_FROM[order, abridged], wanted):
                depths.append(depth)
                yield taken

    if not (count := size.fitting(sizes())):
        return []
    if order == "newest":
        return read(connection, branch, since(runs, depths[count - 1]), abridged)[::-1]
    return read(connection, branch, before(runs, depths[count - 1] + 1), abridged)


def sizes(connection: sa.Connection, ids: Collection[str]) -> dict[str, int]:
    """Give the bytes that each of these messages holds, attachments included."""
    return dict(connection.execute(_SIZES_BY_ID, {"ids": list(ids)}).all())


def by_humans(connection: sa.Connection, branch: Branch, depths: range) -> list[Message]:
    """Read a branch's human messages at `depths`, without their attachments' data."""
    query = _READ.where(messages.c.author == "human")
    places = _places(branch, [depths])
    return [from_row(row) for at in places for row in connection.execute(query, at).mappings()]


def ids(connection: sa.Connection, branch: Branch, runs: Sequence[range]) -> list[str]:
    query = _READ.with_only_columns(messages.c.id)
    return [each for place in _places(branch, runs) for each in connection.scalars(query, place)]


def tokens(connection: sa.Connection, branch: Branch, runs: Sequence[range]) -> int:
    return sum(connection.execute(_TOKENS, place).scalar_one() for place in _places(branch, runs))


def tokens_sent(connection: sa.Connection, head: Generation, length: int) -> int:
    """Count the tokens of the messages that a generation of this length sends."""
    return tokens(connection, head.branch, head.visible(length)) - head.cleared_tokens


def pks(connection: sa.Connection, branch: Branch, runs: Sequence[range]) -> list[int]:
    """List the pks at `runs` in order, which on a branch is the order of their depths."""
    lists = (connection.scalar(_PKS, place) for place in _places(branch, runs))
    return sorted(pk for listed in lists for pk in json.loads(f"[{listed or ''}]"))


def settled(connection: sa.Connection) -> int:
    """A pk up to which no message is still to be committed, so that a cursor can skip none."""
    if connection.dialect.name == "sqlite":  # It has one writer.
        return 2**62
    from sessiond.store.postgres.lease import wait_for_writers

    last = connection.scalar(_LAST) or 0
    wait_for_writers(connection)
    return last


def by_id(connection: sa.Connection, ids: Collection[str]) -> dict[str, Message]:
    rows = connection.execute(_BY_ID, {"ids": list(ids)}).mappings()
    return {row["id"]: whole(connection, row) for row in rows}


def texts_by_id(connection: sa.Connection, ids: Collection[str]) -> dict[str, Message]:
    """Read messages without their attachments' data."""
    rows = connection.execute(_BY_ID, {"ids": list(ids)}).mappings()
    return {row["id"]: from_row(row) for row in rows}


def on_branch(connection: sa.Connection, branch: Branch, message_id: str) -> Message | None:
    query = SELECT.add_columns(messages.c.thread_pk, messages.c.strand)
    row = connection.execute(query.where(messages.c.id == message_id)).mappings().first()
    if row and branch.holds(row["thread_pk"], row["strand"], row["depth"]):
        return whole(connection, row)
    return None


def place_of(connection: sa.Connection, message_id: str) -> tuple[int, int, int] | None:
    """A message's thread, strand and depth."""
    query = sa.select(messages.c.thread_pk, messages.c.strand, messages.c.depth)
    row = connection.execute(query.where(messages.c.id == message_id)).first()
    return (row.thread_pk, row.strand, row.depth) if row else None


def group_at(connection: sa.Connection, branch: Branch, depth: int) -> list[Message]:
    """The message at `depth`, with the call and the results that belong with it."""

    def at(depth: int) -> list[Message]:
        return read(connection, branch, [range(depth, depth + 1)])

    group = at(depth)
    while group[0].role == "tool" and group[0].depth:
        group = at(group[0].depth - 1) + group
    while (following := at(group[-1].depth + 1)) and following[0].role == "tool":
        group += following
    return group


def with_results(connection: sa.Connection, message_id: str) -> list[Message]:
    """Read a message, and the results that were first written after it."""
    if (place := place_of(connection, message_id)) is None:
        return []
    thread_pk, strand, depth = place
    message = by_id(connection, [message_id])[message_id]
    query = SELECT.where(
        messages.c.thread_pk == thread_pk,
        messages.c.strand == strand,
        messages.c.depth.between(depth + 1, depth + len(message.calls)),
        messages.c.role == "tool",
    )
    rows = connection.execute(query.order_by(messages.c.depth)).mappings().all()
    return [message, *(whole(connection, row) for row in rows)]


def last_request(connection: sa.Connection, branch: Branch, length: int) -> Message | None:
    """The newest of a branch's first `length` messages that a human wrote."""
    for place in _places(branch, [range(length)], newest_first=True):
        if row := connection.execute(_LAST_REQUEST, place).mappings().first():
            return whole(connection, row)
    return None


def _places(
    branch: Branch, runs: Sequence[range], newest_first: bool = False
) -> Iterator[dict[str, int]]:
    return (
        {"thread_pk": s.thread_pk, "strand": s.number, "start": share.start, "stop": share.stop}
        for run in (reversed(runs) if newest_first else runs)
        for s, share in branch.locate(run, newest_first)
    )


def _without_none(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}
