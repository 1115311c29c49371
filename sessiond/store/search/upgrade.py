"""Carries the first release's word index past migration 0002, which would empty it."""

from collections.abc import Iterator
from contextlib import contextmanager

import sqlalchemy as sa

from sessiond.store.search.text_index import MESSAGES, WITHOUT_FILES
from sessiond.store.tables import index_progress, index_totals


@contextmanager
def index_kept(connection: sa.Connection) -> Iterator[None]:
    """Put an empty stand-in where the index is, for the block. It must be in a transaction.

    The index then serves until `rebuild` has added the text of attached files to it.
    """
    run, of_words = connection.exec_driver_sql, index_progress.c.name == "words"
    totals = [row._asdict() for row in connection.execute(index_totals.select())]
    last_pk = connection.scalar(sa.select(index_progress.c.last_pk).where(of_words))
    run(f"ALTER TABLE {MESSAGES} RENAME TO kept_words")
    if connection.dialect.name == "sqlite":
        run(f"CREATE VIRTUAL TABLE {MESSAGES} USING fts5(terms, content='')")
    else:
        run(f"CREATE TABLE {MESSAGES} ()")
    yield
    run(f"DROP TABLE {MESSAGES}")
    run(f"ALTER TABLE kept_words RENAME TO {MESSAGES}")
    connection.execute(index_totals.delete())
    if totals:
        connection.execute(index_totals.insert(), totals)
    if last_pk:
        connection.execute(index_progress.update().where(of_words), {"last_pk": last_pk})
        connection.execute(index_progress.insert(), {"name": WITHOUT_FILES, "last_pk": last_pk})
