"""Every kept sample opens whole, and a migration is backed up first and never left half done."""

import shutil
import sqlite3
import sys

import pytest

from sessiond.config.paths import shipped
from sessiond.core.errors import SessiondError
from sessiond.store import schema
from sessiond.store.sqlite import integrity
from tests.compat import dumps, sample

NEWEST = sample.FOLDER / schema.LATEST
REBUILD = """
    options = {"recreate": "always", "table_kwargs": {"sqlite_autoincrement": True}}
    with op.batch_alter_table("messages", **options) as table:
        table.add_column(sa.Column("mood", sa.Text))
"""


@pytest.fixture
def release(tmp_path, monkeypatch):
    """Makes this process a later release, with one more migration for each body."""
    folder = shutil.copytree(shipped("migrations"), tmp_path / "migrations")

    def later(*bodies):
        previous = NEWEST.name
        for number, body in enumerate(bodies, 9001):
            (folder / "versions" / f"{number}.py").write_text(
                f"import os\nimport sqlalchemy as sa\nfrom alembic import op\n"
                f"revision, down_revision = '{number}', '{previous}'\n"
                f"def upgrade():\n    {body.strip()}\n"
            )
            previous = str(number)
        monkeypatch.setattr(schema, "shipped", lambda name: folder)
        monkeypatch.setattr(schema, "LATEST", previous)
        return folder

    return later


def backups(daemon):
    return sorted((daemon.home / "backups").glob("*"))


def test_this_schema_has_a_sample_that_uses_every_table(daemon):
    assert schema.LATEST in sample.names(), "Run `make sample`."
    daemon.start()
    daemon.stop()
    dumps.load(NEWEST.with_suffix(".sql").read_text("utf-8"), kept := daemon.home / "kept.db")
    advice = "Add a migration, or run `make baseline` if this schema was never released."
    assert dumps.columns(daemon.database) == dumps.columns(kept), advice
    assert "messages" in dumps.empty_tables(daemon.database)
    assert dumps.empty_tables(kept) == []


@pytest.mark.parametrize("name", sample.names())
def test_a_kept_sample_opens_whole_and_its_threads_go_on(daemon, provider, name):
    answers = sample.install(sample.FOLDER / name, daemon, provider)
    rpc = daemon.start()
    assert sample.lost(rpc, answers) == []
    assert len(backups(daemon)) == (name != schema.LATEST)
    assert "puppy" in rpc("memory/recall", query="dog")["hits"][0]["text"]

    threads = {
        t["title"]: t["thread_id"] for t in rpc("thread/list", all_identities=True)["threads"]
    }
    waiting = rpc.on(threads["waiting"])
    state = waiting("thread/get")
    rpc("approval/respond", approval_id=state["pending_approvals"][0]["approval_id"], allow=False)
    rpc("tool/respond", call_id=state["pending_calls"][0]["call_id"], output="seen")
    for thread in map(rpc.on, threads.values()):
        before = thread.texts()
        assert thread.turn("And now?")["status"] == "completed"
        assert thread.texts()[: len(before)] == before
    assert {"seen", "Gently", "Then rest"} <= set(waiting.texts())
    assert integrity.examine(daemon.database, thorough=True).problems == []

    rpc("thread/delete", thread_id=threads["fork"])
    assert sample.lost(rpc, answers[:1]), "the comparison must be able to fail"


def test_a_migration_is_preceded_by_a_backup_and_loses_no_row(daemon, provider, release):
    answers = sample.install(NEWEST, daemon, provider)
    daemon.sql("UPDATE sqlite_sequence SET seq = 5000 WHERE name = 'messages'")
    before = dumps.dump(daemon.database)
    release(REBUILD)
    rpc = daemon.start()
    (backup,) = backups(daemon)
    assert backup.name.startswith(f"before-upgrade-{NEWEST.name}-")
    assert dumps.dump(backup) == before and backup.stat().st_mode & 0o777 == 0o600
    assert dumps.empty_tables(daemon.database) == []
    assert sample.lost(rpc, answers) == []
    rpc.thread().turn()
    assert daemon.sql("SELECT min(pk) FROM messages WHERE pk > 999 AND mood IS NULL") == [(5001,)]
    daemon.restart()
    assert backups(daemon) == [backup]


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("op.execute('UPDATE messages SET text = NULL')", "SQLITE_CONSTRAINT_NOTNULL"),
        ("int(op.get_bind().scalar(sa.text('SELECT max(text) FROM messages')))", "ValueError"),
        ("op.execute('DELETE FROM blobs')", "Rows of attachments refer to blobs that do not exist"),
    ],
)
def test_a_failed_migration_leaves_the_old_database(
    daemon, provider, release, monkeypatch, caplog, body, reason
):
    answers = sample.install(NEWEST, daemon, provider)
    before = dumps.dump(daemon.database)
    release(REBUILD, body)
    caplog.set_level("CRITICAL", "sessiond.store.sqlite.upgrade")
    for _ in range(2):
        with pytest.raises(SessiondError, match=rf"\({reason}\). It is unchanged") as refusal:
            daemon.start()
        (backup,) = backups(daemon)
    assert str(backup) in refusal.value.message
    assert dumps.dump(daemon.database) == dumps.dump(backup) == before
    monkeypatch.setattr(schema, "LATEST", NEWEST.name)
    rpc = daemon.start()
    assert sample.lost(rpc, answers[:1]) == [] and rpc.thread().turn()["text"] == "ok"


def test_a_kill_during_a_migration_leaves_the_old_database(process, release):
    dumps.load(NEWEST.with_suffix(".sql").read_text("utf-8"), process.database)
    before = dumps.dump(process.database)
    folder = release(REBUILD, "os.kill(os.getpid(), 9)")
    script = (
        "import sys; from sessiond.cli import main; from sessiond.store import schema; "
        "folder = sys.argv.pop(); schema.shipped = lambda _: folder; schema.LATEST = '9002'; main()"
    )
    process.command = (sys.executable, "-c", script, "serve", folder)
    process.process = process.spawn()
    assert process.process.wait(60) == -9, process.log
    (backup,) = backups(process)
    assert dumps.dump(process.database) == dumps.dump(backup) == before


def test_without_a_backup_nothing_is_migrated(daemon, provider, release):
    sample.install(NEWEST, daemon, provider)
    (daemon.home / "backups").write_text("in the way")
    release(REBUILD)
    with pytest.raises(SessiondError, match=r"Cannot back up .* before upgrading it"):
        daemon.start()
    with pytest.raises(sqlite3.OperationalError, match="no such column"):
        daemon.sql("SELECT mood FROM messages")
