"""The schema, the writer and the lock, below the socket."""

import sqlite3
from contextlib import closing

import anyio
import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy.dialects import postgresql

from sessiond.config.settings import DatabaseSettings
from sessiond.core.errors import StorageFull
from sessiond.store import schema, tables
from sessiond.store.database import open_database


def put(connection, name, text="x"):
    connection.execute(tables.blobs.insert(), {"hash": name, "text": text})


def names(connection):
    return set(connection.scalars(sa.select(tables.blobs.c.hash)))


def pragma(connection, text):
    return connection.exec_driver_sql(f"PRAGMA {text}").scalar()


def test_models_and_migrations_agree(daemon):
    daemon.empty_database = None
    daemon.start()

    def is_a_model(name, kind, parents):
        return kind != "table" or "_words" not in name

    engine = sa.create_engine(f"sqlite:///{daemon.database}")
    with engine.connect() as connection:
        context = MigrationContext.configure(connection, opts={"include_name": is_a_model})
        assert compare_metadata(context, tables.metadata) == []
        assert context.get_current_revision() == schema.LATEST
    engine.dispose()


def test_every_table_can_be_written_for_postgresql():
    for table in tables.metadata.sorted_tables:
        assert "CREATE TABLE" in str(
            sa.schema.CreateTable(table).compile(dialect=postgresql.dialect())
        )


@pytest.mark.parametrize(("settings", "level"), [({}, 2), ({"synchronous": "normal"}, 1)])
async def test_the_database_is_in_wal_mode_and_fully_synced_by_default(home, settings, level):
    async with open_database(home / "x.db", DatabaseSettings(**settings)) as database:
        assert await database.write(pragma, "journal_mode") == "wal"
        assert await database.write(pragma, "synchronous") == level


async def test_a_bad_write_fails_alone_and_leaves_nothing(home):
    def half_then_fail(connection):
        put(connection, "half")
        raise LookupError

    async def expect_failure():
        with pytest.raises(LookupError):
            await database.write(half_then_fail)

    async with open_database(home / "x.db", DatabaseSettings()) as database:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(database.write, put, "before")
            tasks.start_soon(expect_failure)
            tasks.start_soon(database.write, put, "after")
        assert await database.read(names) == {"before", "after"}


async def test_a_full_disk_is_a_clear_error_and_writing_resumes_when_there_is_room(home):
    async with open_database(home / "x.db", DatabaseSettings()) as database:
        await database.write(pragma, "max_page_count=1")
        with pytest.raises(StorageFull):
            await database.write(put, "big", "x" * 2**20)
        await database.write(pragma, "max_page_count=1000000")
        await database.write(put, "big", "x" * 2**20)
        assert await database.read(names) == {"big"}


def test_another_programs_database_is_left_alone(daemon):
    with closing(sqlite3.connect(daemon.database)) as db:
        db.execute("CREATE TABLE recipes (name)")
    with pytest.raises(Exception, match="another program's database"):
        daemon.start()
