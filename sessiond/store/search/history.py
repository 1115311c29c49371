"""Searches past messages by their words."""

from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import NamedTuple

import sqlalchemy as sa

from sessiond.core.branches import Branch
from sessiond.core.messages import Message
from sessiond.core.scopes import Viewer
from sessiond.core.search_query import SearchQuery
from sessiond.protocol.paging import PageSize
from sessiond.store.pages import Page
from sessiond.store.queries import messages as message_rows
from sessiond.store.search import sight, text_index
from sessiond.store.tables import loans, messages, threads


class Found(NamedTuple):
    """A message that a search found, and a thread in which it can be read."""

    thread_id: str
    message: Message


class Within(NamedTuple):
    """A stretch of one thread's current branch."""

    thread_id: str
    branch: Branch
    depths: range


def search(
    connection: sa.Connection,
    viewer: Viewer,
    wanted: SearchQuery,
    within: Within | None,
    offset: int,
    size: PageSize,
) -> Page[Found]:
    """Search the messages that a viewer sees, and return the best matches first.

    They have the words of any phrases, but perhaps not side by side: `phrases.search` checks that.
    """
    if wanted.is_empty:
        return Page([], False)
    identity = viewer.identity
    holder = sa.literal(within.thread_id) if within else _holder(partial(sight.searchable, viewer))
    query = sa.select(messages.c.id, holder).where(
        threads.c.pk == messages.c.thread_pk,
        threads.c.identity == identity,
        ~threads.c.ephemeral,
        _inside(within) if within else holder.is_not(None),
    )
    bound = {}
    if wanted.required or not wanted.phrases:
        pk, matches, rank = text_index.engine(connection).hits(text_index.MESSAGES)
        query = query.where(messages.c.pk == pk, matches).order_by(rank)
        bound = text_index.any_of(connection, identity, wanted.terms, "hmx")
        for term in wanted.required:
            query = query.where(pk.in_(text_index.holders(connection, identity, term)))
    else:  # The index has none of their words, as of "to be or not to be".
        query = query.where(messages.c.text.ilike(f"%{'%'.join(wanted.phrases[0].written)}%"))
    query = query.order_by(messages.c.pk.desc()).offset(offset).limit(size.items + 1)
    rows = connection.execute(query, bound).all()
    ids = [message_id for message_id, _ in rows]
    sizes = message_rows.sizes(connection, ids)
    count = size.fitting(sizes.get(each, 0) for each in ids)
    found = message_rows.by_id(connection, ids[:count])
    hits = [Found(thread_id, found[id_]) for id_, thread_id in rows if id_ in found]
    return Page(hits, len(rows) > count)


def of_identity(connection: sa.Connection, identity: str, ids: Sequence[str]) -> list[Message]:
    """Those of the messages that can still be read, and are this identity's."""
    query = message_rows.SELECT.join(threads).where(
        messages.c.id.in_(ids), threads.c.identity == identity, _holder().is_not(None)
    )
    rows = connection.execute(query.order_by(messages.c.pk)).mappings()
    return [message_rows.from_row(row) for row in rows]


def out_of_reach(connection: sa.Connection, viewer: Viewer, ids: Collection[str]) -> set[str]:
    """Return the ids of those messages that are in no thread that a viewer may recall."""
    holder = _holder(partial(sight.recallable, viewer))
    query = sa.select(messages.c.id).join(threads).where(messages.c.id.in_(ids))
    return set(ids).difference(connection.scalars(query.where(holder.is_not(None))))


def thread_of(connection: sa.Connection, message_id: str) -> str | None:
    """Find a thread in which a message can be read."""
    query = sa.select(_holder()).select_from(messages.join(threads))
    return connection.scalar(query.where(messages.c.id == message_id))


def _holder(
    counts: Callable[[sa.FromClause], sa.ColumnElement[bool]] = lambda table: ~table.c.deleted,
) -> sa.ColumnElement[str]:
    """The thread that a message can be read in: its own or, if that does not count, a fork."""
    fork = threads.alias()
    borrower = sa.select(sa.func.min(fork.c.id)).where(
        fork.c.pk == loans.c.thread_pk,
        counts(fork),
        loans.c.source_pk == messages.c.thread_pk,
        loans.c.strand == messages.c.strand,
        loans.c.end_depth > messages.c.depth,
    )
    return sa.case((counts(threads), threads.c.id), else_=borrower.scalar_subquery())


def _inside(within: Within) -> sa.ColumnElement[bool]:
    # A CASE, where a chain of ORs would pass SQLite's limit on depth after many rewinds.
    shares = within.branch.locate(within.depths)
    place = sa.tuple_(messages.c.thread_pk, messages.c.strand)
    cases = [
        (place == (strand.thread_pk, strand.number), messages.c.depth < share.stop)
        for strand, share in shares
    ]
    return sa.case(*cases, else_=False) if cases else sa.false()
