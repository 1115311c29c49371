"""PostgreSQL for an operator: migrating, copying, checking, and keeping the password quiet."""

import json
import ssl
import time
from contextlib import asynccontextmanager

import anyio
import asyncpg
import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from hypothesis import given
from hypothesis import strategies as st

from sessiond import Unavailable
from sessiond.config import database_url
from sessiond.config.settings import DatabaseSettings
from sessiond.core.errors import ConfigError
from sessiond.store import tables
from sessiond.store.postgres import claims, copy_from_sqlite, lease, notify
from sessiond.store.postgres import tables as shared_tables
from sessiond.store.postgres.admin_connection import visiting
from sessiond.store.postgres.connector import Connector
from sessiond.store.postgres.database import open_shared
from tests.compat import sample
from tests.support.postgres import LONG_LEASE_S, PASSWORD, sql


@asynccontextmanager
async def joined(url):
    async with open_shared(DatabaseSettings(url=url, lease_s=LONG_LEASE_S)) as database:
        link = await database.join(None)
        yield database
        await link.leave()


async def test_daemons_that_start_together_migrate_once_to_what_the_models_say(server):
    settings = DatabaseSettings(url=server.create(empty=True))

    async def start():
        async with open_shared(settings):
            pass

    def differences(connection):
        context = MigrationContext.configure(connection)
        return compare_metadata(context, [tables.metadata, shared_tables.metadata])

    async with anyio.create_task_group() as tasks:
        for _ in range(3):
            tasks.start_soon(start)
    async with visiting(settings) as visit:
        assert [each[1].name for each in await visit.look(differences)] == ["ix_threads_root_id"]


def test_a_copy_holds_all_that_was_stored_and_can_go_on(
    daemon, provider, server, sessiond, monkeypatch
):
    answers = sample.install(sample.FOLDER / sample.names()[-1], daemon, provider)
    daemon.start()
    url = server.create(empty=True)
    assert "sessiond stop" in sessiond("db", "copy", url, status=1).err
    daemon.stop()

    def spoil(source, target):
        target.exec_driver_sql("UPDATE messages SET tokens = tokens + 1 WHERE pk = 1")

    with monkeypatch.context() as patch:
        patch.setattr(copy_from_sqlite, "_set_counters", spoil)
        assert "messages reads back differently" in sessiond("db", "copy", url, status=1).err
    assert sql(url, "SELECT 1 FROM pg_tables WHERE schemaname = 'public'") == []

    messages = daemon.sql("SELECT count(*) FROM messages")[0][0]
    daemon.configure(database={"url": url})
    assert sessiond("db", "copy", "--json").json["rows"]["messages"] == messages
    assert "already holds data" in sessiond("db", "copy", status=1).err
    assert "reading postgresql://sessiond@/test" in sessiond("thread", "list").err
    rpc = daemon.start()
    assert sample.lost(rpc, answers) == []
    assert rpc.thread().turn()["status"] == "completed"
    assert "is sound" in sessiond("db", "check").out
    daemon.sql("DELETE FROM events WHERE seq = 2")
    assert "gap in its events" in sessiond("db", "check", status=1).out


def test_the_password_never_prints(process, server, sessiond):
    good = server.blank()
    rpc = process.start(database={"url": good})
    said = [json.dumps(rpc("daemon/status")), sessiond("db", "backup", status=1).err]
    assert "pg_dump" in said[-1]
    said += [sessiond(*command.split()).out for command in ("status", "config show", "doctor")]
    assert "answers, and has the current schema" in said[-1] and "takes 0.0" not in said[-1]
    process.stop()
    for url, cause in {
        good.replace("@", "x@"): "password authentication failed",
        good.replace("/test", "/none"): "does not exist",
        f"{good}/gone": "Start PostgreSQL",
        f"{good}&password={PASSWORD}&sslmode=what": "cannot be read",
        f"postgresql://sessiond:{PASSWORD}/@x/db": "percent-encode",
        f"mysql://sessiond:{PASSWORD}@x/db": "not a PostgreSQL URL",
    }.items():
        process.configure(database={"url": url})
        said.append(sessiond("db", "copy", status=1).err)
        said.append(sessiond("thread", "list", status=1).err)
        assert cause in said[-1]
    process.configure(database={"url": good.replace("@", "x@")})
    said.append(process.cli("serve", check=False).stderr)
    assert "password authentication failed" in said[-1]
    assert "hunter2" not in "".join([*said, process.log])


@pytest.mark.parametrize(("chosen", "mode"), [("full", "on"), ("normal", "off")])
async def test_synchronous_applies_to_postgresql(server, chosen, mode):
    async with visiting(DatabaseSettings(url=server.url("postgres"), synchronous=chosen)) as visit:
        assert (
            await visit.look(lambda db: db.exec_driver_sql("SHOW synchronous_commit").scalar())
            == mode
        )


@given(st.text("@/?#:[]&=% a", max_size=6), st.text("@/?#:[]&=% a", max_size=6))
def test_a_url_is_refused_or_named_without_its_password(before, after):
    url = f"postgresql://ann:{before}SECRET{after}@db:5432/name"
    assert not database_url.is_valid(url) or "SECRET" not in database_url.printable(url)


@given(
    st.lists(st.tuples(st.text("aé東😀", min_size=1, max_size=5), st.integers(1, 3000)), min_size=1)
)
def test_lines_of_any_length_pass_through_notify(patterns):
    lines, assembler = [text * times for text, times in patterns], notify.Assembler()
    sent = [text for _, text in notify.payloads([notify.Notice(None, x.encode()) for x in lines])]
    assert len(set(sent)) == len(sent) and max(len(each.encode()) for each in sent) < 8000
    assert [line for each in sent for line in assembler.feed(each)] == lines


async def test_a_certificate_that_is_not_trusted_is_named_as_the_cause(monkeypatch):
    async def distrust(*arguments, **options):
        raise ssl.SSLCertVerificationError(1, "certificate has expired")

    monkeypatch.setattr(asyncpg, "connect", distrust)
    with pytest.raises(ConfigError, match="certificate has expired"):
        await Connector(DatabaseSettings(url="postgresql:///name")).connect()


@pytest.mark.parametrize("then_refused", [False, True])
async def test_a_commit_whose_answer_is_lost_is_not_made_twice(server, monkeypatch, then_refused):
    """Nor said to have failed, though the server turns away the next connection."""
    url, commit, runs = server.blank(), sa.Connection.commit, []

    async def refuse(*arguments, **options):
        monkeypatch.undo()
        raise asyncpg.InvalidAuthorizationSpecificationError("logins are off for maintenance")

    def commit_then_fail(connection):
        monkeypatch.undo()
        commit(connection)
        if then_refused:
            monkeypatch.setattr(asyncpg, "connect", refuse)
            connection.invalidate()
        raise ConnectionResetError

    async with joined(url) as database:
        monkeypatch.setattr(sa.Connection, "commit", commit_then_fail)
        await database.write(runs.append)
        assert len(runs) == 1 and database.link.is_good

        sql(url, "DELETE FROM daemons")  # As another daemon does when the lease expires.
        with pytest.raises(Unavailable):
            await database.write(runs.append)
        assert len(runs) == 1 and database.link.lost.is_set()


async def test_a_commit_that_is_lost_with_the_lease_is_said_to_be_in_doubt(server, monkeypatch):
    def fail(connection):
        link.lose()
        raise ConnectionResetError

    async with joined(server.blank()) as database:
        link, reads = database.link, []
        link.down_since = time.monotonic() - 1  # While it is, nobody waits for a connection.
        with pytest.raises(Unavailable, match="cannot be reached"):
            await database.read_or_fail(reads.append)
        link.down_since = None
        monkeypatch.setattr(sa.Connection, "commit", fail)
        with pytest.raises(Unavailable) as raised:
            await database.write(lambda connection: None)
        assert raised.value.details["outcome"] == "unknown"


async def test_a_lease_that_cannot_be_renewed_is_given_up_but_a_restart_expires_none(server):
    async def refuse():
        raise ConnectionRefusedError

    async with joined(url := server.blank()) as database:
        link = database.link
        sql(url, "UPDATE daemons SET expires_at = pg_postmaster_start_time()")
        assert (await lease.time_left(link._connection, link.lease))[link.lease.id] > 0
        database.connector.connect, link._good_until = refuse, time.monotonic() + 0.05
        database.connector.cut()
        await link.keep(lambda: None)
        assert link.lost.is_set() and not link.is_good


async def test_a_transaction_that_the_network_has_orphaned_does_not_block_for_ever(server):
    async with joined(url := server.blank()) as database:
        before_the_fault = Connector(DatabaseSettings(url=url))
        before_the_fault.lease = database.link.lease._replace(seconds=0.05)
        orphan = await before_the_fault.connect()
        await orphan.execute("BEGIN; UPDATE commits SET number = number + 1")
        with anyio.fail_after(20):
            while not orphan.is_closed():
                await anyio.sleep(0.01)
        assert await database.write(lambda connection: "written") == "written"


async def test_a_dead_daemons_job_is_not_taken_over_as_if_it_were_a_thread(server):
    """Its taker would keep it, and no other daemon could write a memory."""
    async with joined(url := server.blank()) as database:
        async with database.mutex("memory")():
            sql(url, "UPDATE claims SET daemon = NULL")
        other_survivor = await database.connector.connect()
        await other_survivor.execute("BEGIN; DELETE FROM claims")
        assert await database.read(claims.abandoned) == []


async def test_a_read_that_is_cut_off_between_two_steps_is_tried_again(server, caplog):
    """The driver then raises an error that says nothing of a connection."""
    runs = []

    def cut_once(connection):
        connection.execute(sa.select(1))
        runs.append(driver := connection.connection.driver_connection)
        if len(runs) == 1:
            database.connector.cut()
        return driver.get_settings().server_encoding

    async with joined(server.blank()) as database:
        assert await database.read(cut_once) == "UTF8"
        assert len(runs) == 2 and not caplog.records
