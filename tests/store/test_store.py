"""The schema, the writer and the lock, below the socket."""

from contextlib import asynccontextmanager

import anyio
import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from sessiond.config.settings import DatabaseSettings
from sessiond.core.errors import StorageFull
from sessiond.store import schema, tables
from sessiond.store.postgres.database import open_shared
from sessiond.store.sqlite import files
from sessiond.store.sqlite.database import open_database


def put(connection, name, text="x"):
    connection.execute(tables.blobs.insert(), {"hash": name, "text": text})


def names(connection):
    return set(connection.scalars(sa.select(tables.blobs.c.hash)))


def pragma(connection, text):
    return connection.exec_driver_sql(f"PRAGMA {text}").scalar()


@asynccontextmanager
async def opened(home, url):
    settings = DatabaseSettings(url=url)
    async with open_shared(settings) if url else open_database(home / "x.db", settings) as database:
        if url:
            await database.join(None)
        yield database
        if url:
            await database.link.leave()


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


@pytest.mark.parametrize(("settings", "level"), [({}, 2), ({"synchronous": "normal"}, 1)])
async def test_the_database_is_in_wal_mode_and_fully_synced_by_default(home, settings, level):
    async with open_database(home / "x.db", DatabaseSettings(**settings)) as database:
        assert await database.write(pragma, "journal_mode") == "wal"
        assert await database.write(pragma, "synchronous") == level


@pytest.mark.both_engines
async def test_a_bad_write_fails_alone_and_leaves_nothing(home, url):
    def half_then_fail(connection):
        put(connection, "half")
        raise LookupError

    async def expect_failure():
        with pytest.raises(LookupError):
            await database.write(half_then_fail)

    async with opened(home, url) as database:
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


@pytest.mark.both_engines
def test_another_programs_database_is_left_alone(daemon, request):
    if daemon.url:
        daemon.configure(database={"url": request.getfixturevalue("server").create(empty=True)})
    daemon.sql("CREATE TABLE recipes (name text)")
    with pytest.raises(Exception, match="another program's database"):
        daemon.start()
    assert list(daemon.tables()) == ["recipes"]


@pytest.mark.both_engines
async def test_a_query_that_stops_early_holds_no_old_snapshot(home, url):
    kept = []

    def peek(connection):
        kept.append(connection.execute(sa.select(tables.blobs.c.hash)))
        return next(kept[-1]).hash

    async with opened(home, url) as database:
        for name in "abc":
            await database.write(put, name)
        assert await database.read(peek) == "a"
        await database.write(put, "d")
        assert await database.read(names) == set("abcd")


async def test_connections_that_write_ask_macos_for_a_full_sync(home):
    def settings(connection):
        return pragma(connection, "fullfsync"), pragma(connection, "checkpoint_fullfsync")

    async with opened(home, None) as database:
        assert await database.write(settings) == (1, 1)
    with files.opened(home / "x.db", write=True) as connection:
        assert settings(connection) == (1, 1)
