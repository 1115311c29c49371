"""Compares the word index with the text that it was made from, and fills an empty one."""

from collections.abc import Iterator

import sqlalchemy as sa

from sessiond.store.search import text_index
from sessiond.store.search.text_index import MEMORIES, MESSAGES, Entry
from sessiond.store.tables import index_progress, memories, messages

_BATCH = 200


def fill(connection: sa.Connection) -> None:
    for batch in _messages(connection):
        text_index.add_messages(connection, batch)
    fill_memories(connection)


def fill_memories(connection: sa.Connection) -> None:
    for batch in _memories(connection):
        text_index.add(connection, MEMORIES, batch)


def disagreements(connection: sa.Connection, *, thorough: bool) -> Iterator[str]:
    """Yield each way in which the word index is wrong.

    It reads the whole index, which raises if it is damaged. `thorough` reads all the text too.
    """
    progress = sa.select(index_progress.c.last_pk).filter_by(name="words")
    if (last_pk := connection.scalar(progress)) is None:
        yield "The word index does not say how far it has read."
        return
    for noun, index, batches in (
        ("messages", MESSAGES, _messages(connection, last_pk)),
        ("memories", MEMORIES, _memories(connection)),
    ):
        found = _digest_of_index(connection, index)
        if thorough and found != _digest_of_text(batches):
            yield f"The word index does not match the {noun}."


def _digest_of_index(connection: sa.Connection, name: str) -> tuple[int, int]:
    run = connection.exec_driver_sql
    run(f"CREATE VIRTUAL TABLE temp.{name}_terms USING fts5vocab(main, {name}, row)")
    terms = sum(hash(term) * uses for term, uses in run(f"SELECT term, cnt FROM {name}_terms"))
    return terms, sum(run(f"SELECT id FROM {name}_docsize").scalars())


def _digest_of_text(batches: Iterator[list[Entry]]) -> tuple[int, int]:
    terms = pks = 0
    for batch in batches:
        terms += sum(sum(map(hash, entry.terms.split())) for entry in batch)
        pks += sum(entry.pk for entry in batch)
    return terms, pks


def _messages(connection: sa.Connection, last_pk: int = 2**62) -> Iterator[list[Entry]]:
    after = 0
    while found := text_index.documents(
        connection, [messages.c.pk > after, messages.c.pk <= last_pk], _BATCH
    ):
        after = found[-1].pk
        yield text_index.entries(found)


def _memories(connection: sa.Connection) -> Iterator[list[Entry]]:
    query = sa.select(*memories.c["pk", "identity", "text"]).order_by(memories.c.pk)
    for rows in connection.execute(query).partitions(_BATCH):
        yield text_index.entries(text_index.of_memories(connection, rows))
