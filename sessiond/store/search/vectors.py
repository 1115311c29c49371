"""Embeddings of messages and memories, kept apart for each embedder."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from sessiond.core import jsontext
from sessiond.core.scopes import Viewer
from sessiond.store.queries import cache_versions, generations
from sessiond.store.queries import memories as memory_rows
from sessiond.store.queries import messages as message_rows
from sessiond.store.tables import (
    index_progress,
    memories,
    memory_vectors,
    message_vectors,
    messages,
    threads,
)

MAX_EMBEDDED_CHARS = 1000


class EmbeddingScope(NamedTuple):
    """An embedder and the agents that use it. It is sent only those agents' threads."""

    embedder: str
    agents: tuple[str, ...]
    """Of the config file."""
    app_agents: tuple[tuple[str, str, bool], ...] = ()
    """Each app's own agents, which come first: the app, the name, and whether it uses it."""

    @property
    def name(self) -> str:
        return f"vectors {self.embedder} {jsontext.fingerprint(self)}"

    @property
    def holds_thread(self) -> sa.ColumnElement[bool]:
        in_config = threads.c.agent.in_(self.agents)
        cases = [
            ((threads.c.app == app) & (threads.c.agent == name), uses)
            for app, name, uses in self.app_agents
        ]
        return sa.case(*cases, else_=in_config) if cases else in_config


class Pending(NamedTuple):
    """A message or a memory that has yet to be embedded."""

    pk: int
    identity: str
    text: str


def pending_messages(connection: sa.Connection, scope: EmbeddingScope, limit: int) -> list[Pending]:
    """Return the next messages to embed. One that was set aside comes with no text."""
    text = sa.func.substr(messages.c.text, 1, MAX_EMBEDDED_CHARS)
    name, place = messages.c.detail["name"].as_string(), messages.c["thread_pk", "strand", "depth"]
    query = sa.select(messages.c.pk, threads.c.identity, name, text, *place)
    query = query.where(*_unembedded(scope), messages.c.pk <= message_rows.settled(connection))
    rows = connection.execute(query.order_by(messages.c.pk).limit(limit)).all()
    refused = generations.set_aside(connection, {row.thread_pk for row in rows}) if rows else ()
    return [
        Pending(pk, identity, "" if tuple(at) in refused else f"{name}: {text}" if name else text)
        for pk, identity, name, text, *at in rows
    ]


def pending_memories(connection: sa.Connection, embedder: str, limit: int) -> list[Pending]:
    query = sa.select(*memories.c["pk", "identity", "text"]).where(*_unembedded_memory(embedder))
    return [Pending(*row) for row in connection.execute(query.limit(limit))]


def count_pending(connection: sa.Connection, scope: EmbeddingScope) -> int:
    return sum(
        connection.execute(sa.select(sa.func.count()).where(*conditions)).scalar_one()
        for conditions in (_unembedded(scope), _unembedded_memory(scope.embedder))
    )


def add_messages(
    connection: sa.Connection,
    scope: EmbeddingScope,
    done: Sequence[Pending],
    found: Sequence[bytes],
) -> None:
    """Store messages' vectors, and record how far the embedder has got.

    One that was deleted or redacted meanwhile, or that the embedder refused, gets no vector.
    """
    now = sa.select(messages.c.pk, sa.func.substr(messages.c.text, 1, MAX_EMBEDDED_CHARS))
    now = now.where(messages.c.pk.in_([each.pk for each in done]))
    rows_now = connection.execute(now.with_for_update(read=True))
    texts = {each.pk: each.text for each in done}
    present = {pk for pk, text in rows_now if texts[pk].endswith(text)}
    rows = [
        {"embedder": scope.embedder, "identity": identity, "message_pk": pk, "vector": vector}
        for (pk, identity, _), vector in zip(done, found, strict=True)
        if pk in present and vector
    ]
    if rows:
        connection.execute(message_vectors.insert(), rows)
    settled = present | {each.pk for each in done if not each.text}
    _advance(connection, scope, done[-1].pk, settled)


def _advance(
    connection: sa.Connection, scope: EmbeddingScope, last_pk: int, settled: Collection[int]
) -> None:
    """Record an embedder's progress, but not past a message that was redacted during its batch."""
    row = sa.select(index_progress.c.name).filter_by(name=scope.name).with_for_update()
    is_known = connection.scalar(row)
    earlier = (messages.c.pk <= last_pk, messages.c.pk.not_in(settled), *_unembedded(scope))
    if missed := connection.scalar(sa.select(sa.func.min(messages.c.pk)).where(*earlier)):
        last_pk = missed - 1
    if is_known:
        connection.execute(index_progress.update().filter_by(name=scope.name), {"last_pk": last_pk})
    else:
        connection.execute(index_progress.insert(), {"name": scope.name, "last_pk": last_pk})


def redo_messages(connection: sa.Connection, pks: Sequence[int]) -> None:
    """Drop their vectors, and take each embedder back to the first of them."""
    connection.execute(message_vectors.delete().where(message_vectors.c.message_pk.in_(pks)))
    at, before = index_progress.c.last_pk, min(pks) - 1
    # It locks every embedder's row, so that none advances before it can see this.
    embedders = index_progress.update().where(index_progress.c.name.startswith("vectors "))
    connection.execute(embedders.values(last_pk=sa.case((at > before, before), else_=at)))
    cache_versions.advance(connection, "vectors")


def add_memories(
    connection: sa.Connection, embedder: str, done: Sequence[Pending], found: Sequence[bytes]
) -> None:
    for (pk, _, text), vector in zip(done, found, strict=True):
        now = sa.select(memories.c.text).filter_by(pk=pk).with_for_update(read=True)
        if connection.scalar(now) == text:  # Not edited since.
            row = {"embedder": embedder, "memory_pk": pk, "vector": vector}
            connection.execute(memory_vectors.insert(), row)


def of_messages(
    connection: sa.Connection, embedder: str, identity: str, after_pk: int, limit: int
) -> list[tuple[int, bytes]]:
    pk, vector = message_vectors.c["message_pk", "vector"]
    query = (
        sa.select(pk, vector).filter_by(embedder=embedder, identity=identity).where(pk > after_pk)
    )
    return [(row[0], row[1]) for row in connection.execute(query.order_by(pk).limit(limit))]


def of_memories(
    connection: sa.Connection, embedder: str, viewer: Viewer
) -> list[tuple[int, bytes]]:
    query = sa.select(memories.c.pk, memory_vectors.c.vector).where(
        memory_vectors.c.memory_pk == memories.c.pk,
        memory_vectors.c.embedder == embedder,
        memories.c.identity == viewer.identity,
        memory_rows.is_of(viewer.scopes),
        memories.c.status == "active",
    )
    return [
        (pk, vector) for pk, vector in connection.execute(query.order_by(memories.c.pk)) if vector
    ]


def _unembedded(scope: EmbeddingScope) -> list[Any]:
    progress = sa.select(index_progress.c.last_pk).filter_by(name=scope.name).scalar_subquery()
    return [
        messages.c.pk > sa.func.coalesce(progress, 0),
        messages.c.author.in_(["human", "model"]),
        messages.c.text != "",
        threads.c.pk == messages.c.thread_pk,
        ~messages.c.off_record,
        scope.holds_thread,
        ~sa.exists().where(
            message_vectors.c.message_pk == messages.c.pk,
            message_vectors.c.embedder == scope.embedder,
        ),
    ]


def _unembedded_memory(embedder: str) -> list[Any]:
    embedded = sa.exists().where(
        memory_vectors.c.memory_pk == memories.c.pk, memory_vectors.c.embedder == embedder
    )
    return [memories.c.status == "active", ~embedded]
