"""Turn rows, their drafts, the messages that steer them, and idempotency keys."""

from collections.abc import Collection
from typing import Any

import sqlalchemy as sa

from sessiond.core.errors import Conflict
from sessiond.core.messages import Message
from sessiond.core.turns import TURN_COMES_FROM, Turn, TurnStatus
from sessiond.protocol.paging import PageSize
from sessiond.store import pages
from sessiond.store.pages import Page
from sessiond.store.prepared import Prepared
from sessiond.store.queries import messages as message_rows
from sessiond.store.tables import draft_pieces, idempotency_keys, messages, steers, threads, turns

UNFINISHED = sa.text("turns.status IN ('queued', 'running')")
"""Spelt as the partial index is, so that the index is used."""

_INSERT = Prepared(turns.insert())
_UPDATE = turns.update().where(turns.c.id == sa.bindparam("of_turn"))
_SET_REPLY = Prepared(_UPDATE)
_MOVE = {
    status: Prepared(_UPDATE.where(sa.or_(*(turns.c.status == source for source in sources))))
    for status, sources in TURN_COMES_FROM.items()
}
_ADD_KEY = Prepared(idempotency_keys.insert())
_HAS_KEY = Prepared(
    sa.select(idempotency_keys.c.key).filter_by(
        thread_pk=sa.bindparam("thread_pk"), key=sa.bindparam("key")
    )
)
_SELECT = sa.select(turns, threads.c.id.label("thread_id"), messages.c.text).select_from(
    turns.join(threads).outerjoin(messages, messages.c.id == turns.c.reply_id)
)
_SIZE = pages.size_of(messages.c.text, *turns.c["draft", "queued_message", "options", "warnings"])
_OF_DRAFT = (
    draft_pieces.c.thread_pk == sa.bindparam("thread_pk"),
    draft_pieces.c.turn_id == sa.bindparam("turn_id"),
)
_PIECES = sa.select(draft_pieces.c.text).where(*_OF_DRAFT).order_by(draft_pieces.c.pk)
_ADD_PIECE = Prepared(draft_pieces.insert())
_DROP_PIECES = Prepared(draft_pieces.delete().where(*_OF_DRAFT))


def insert(connection: sa.Connection, thread_pk: int, turn: Turn) -> None:
    row = {
        "id": turn.id,
        "thread_pk": thread_pk,
        "status": turn.status,
        "message_id": turn.message_id,
        "created_at": turn.created_at,
        "queued_message": turn.queued_message and message_rows.to_row(turn.queued_message),
        "options": turn.options,
        "model": turn.model,
        "app_driven": turn.app_driven,
    }
    _INSERT.run(connection, row)


def move(
    connection: sa.Connection, turn_id: str, status: TurnStatus, values: dict[str, Any]
) -> None:
    """Change a turn's status, or raise `Conflict` if that transition is not allowed."""
    if not _MOVE[status].run(connection, values | {"of_turn": turn_id, "status": status}):
        raise Conflict(f"Turn {turn_id} cannot become {status}.", "Read it with turn/wait.")


def set_reply(
    connection: sa.Connection, thread_pk: int, turn_id: str, reply_id: str, draft: str | None = None
) -> None:
    """Name the turn's newest reply. If that is still streaming, `draft` is its start."""
    _SET_REPLY.run(connection, {"of_turn": turn_id, "reply_id": reply_id, "draft": draft})
    drop_pieces(connection, thread_pk, turn_id)


def add_piece(connection: sa.Connection, thread_pk: int, turn_id: str, text: str) -> None:
    _ADD_PIECE.run(connection, {"thread_pk": thread_pk, "turn_id": turn_id, "text": text})


def drop_pieces(connection: sa.Connection, thread_pk: int, turn_id: str) -> None:
    _DROP_PIECES.run(connection, {"thread_pk": thread_pk, "turn_id": turn_id})


def keep_draft(connection: sa.Connection, thread_pk: int, turn_id: str) -> None:
    """Join the draft's pieces in the row of a turn that ends without making a message of it."""
    if rest := _pieces(connection, thread_pk, turn_id):
        connection.execute(_UPDATE.values(draft=turns.c.draft + rest), {"of_turn": turn_id})
        drop_pieces(connection, thread_pk, turn_id)


def by_id(connection: sa.Connection, turn_ids: list[str]) -> dict[str, Turn]:
    rows = connection.execute(_SELECT.where(turns.c.id.in_(turn_ids)))
    return {row.id: _from_row(connection, row) for row in rows}


def sizes(connection: sa.Connection, turn_ids: list[str]) -> dict[str, int]:
    """Give the bytes that each of these turns holds, its reply included."""
    query = _SELECT.with_only_columns(turns.c.id, _SIZE).where(turns.c.id.in_(turn_ids))
    return dict(connection.execute(query).all())


def page(
    connection: sa.Connection, thread_pk: int, after_pk: int, size: PageSize
) -> Page[tuple[int, Turn]]:
    query = _SELECT.where(turns.c.thread_pk == thread_pk, turns.c.pk > after_pk)
    rows, has_more = pages.read(connection, query.order_by(turns.c.pk), _SIZE, size)
    return Page([(row.pk, _from_row(connection, row)) for row in rows], has_more)


def unfinished(connection: sa.Connection, *of_threads: sa.ColumnElement[bool]) -> list[Turn]:
    query = _SELECT.where(UNFINISHED, *of_threads).order_by(turns.c.pk)
    return [_from_row(connection, row) for row in connection.execute(query)]


def unfinished_of(connection: sa.Connection, identity: str) -> list[Turn]:
    return unfinished(connection, threads.c.identity == identity)


def count_unfinished(connection: sa.Connection, thread_ids: Collection[str]) -> int:
    wanted = set(thread_ids)
    return sum(turn.thread_id in wanted for turn in unfinished(connection))


def add_steer(connection: sa.Connection, thread_pk: int, message: Message) -> None:
    row = {"thread_pk": thread_pk, "message": message_rows.to_row(message)}
    connection.execute(steers.insert(), row)


def waiting_steers(connection: sa.Connection, thread_pk: int) -> list[Message]:
    query = sa.select(steers.c.message).filter_by(thread_pk=thread_pk).order_by(steers.c.pk)
    return list(map(message_rows.from_row, connection.scalars(query)))


def drop_steers(connection: sa.Connection, thread_pk: int, oldest: int) -> None:
    first = (
        sa.select(steers.c.pk).filter_by(thread_pk=thread_pk).order_by(steers.c.pk).limit(oldest)
    )
    connection.execute(steers.delete().where(steers.c.pk.in_(first)))


def remember_key(
    connection: sa.Connection, thread_pk: int, key: str, fingerprint: str, result: dict[str, Any]
) -> None:
    """Store a request's result under its idempotency key. A used key raises `Conflict`."""
    if _HAS_KEY.fetch(connection, {"thread_pk": thread_pk, "key": key}):
        raise _used(key)
    row = {"thread_pk": thread_pk, "key": key, "fingerprint": fingerprint, "result": result}
    _ADD_KEY.run(connection, row)


def earlier_result(
    connection: sa.Connection, thread_pk: int, key: str, fingerprint: str
) -> dict[str, Any] | None:
    """Return the result stored under an idempotency key. Other content raises `Conflict`."""
    query = idempotency_keys.select().filter_by(thread_pk=thread_pk, key=key)
    row = connection.execute(query).first()
    if row and row.fingerprint != fingerprint:
        raise _used(key)
    return row.result if row else None


def _pieces(connection: sa.Connection, thread_pk: int, turn_id: str) -> str:
    return "".join(connection.scalars(_PIECES, {"thread_pk": thread_pk, "turn_id": turn_id}))


def _used(key: str) -> Conflict:
    return Conflict(
        f"The idempotency key {key!r} was already used in this thread, with other content.",
        "Use a new key for a new request.",
    )


def _from_row(connection: sa.Connection, row: sa.Row[Any]) -> Turn:
    draft = row.draft
    if draft and row.status == "running":
        draft += _pieces(connection, row.thread_pk, row.id)
    return Turn(
        id=row.id,
        thread_id=row.thread_id,
        status=row.status,
        message_id=row.message_id,
        created_at=row.created_at,
        queued_message=row.queued_message and message_rows.from_row(row.queued_message),
        reply_id=row.reply_id,
        text=draft or row.text or "",
        error=row.error,
        usage=row.usage,
        timing=row.timing,
        recall=row.recall,
        warnings=row.warnings,
        options=row.options,
        model=row.model,
        has_output=row.has_output,
        app_driven=row.app_driven,
    )
