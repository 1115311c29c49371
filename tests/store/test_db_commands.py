"""db backup, restore, check, vacuum and reindex."""

import sqlite3
import stat
from contextlib import closing
from pathlib import Path

import pytest

from sessiond.config.paths import Paths
from sessiond.core.errors import Busy
from sessiond.store import tables
from sessiond.store.search import text_index
from sessiond.store.sqlite import files
from sessiond.store.sqlite.file_lock import owning
from tests.support import damage
from tests.support.damage import sql
from tests.support.provider import say
from tests.support.waiting import eventually

TEXTS = ["The wombat is called Gerald.", "Noted: 袋熊 Gerald, naïve_café."]
_STOCK = []


def history(texts):
    return [{"role": ("user", "assistant")[i % 2], "content": t} for i, t in enumerate(texts)]


@pytest.fixture
def db(daemon):
    """A stopped daemon's database, with one thread and one memory, both indexed."""
    if not _STOCK:
        rpc = daemon.start()
        rpc.thread().append(history(TEXTS))
        doomed = rpc.thread()
        doomed.append(history([f"word{n} " * 500 for n in range(40)]))
        rpc("memory/add", text="Likes quokkas.")
        assert rpc("history/search", query="word3")["hits"]
        doomed("thread/delete")
        eventually(lambda: texts(daemon.database) == TEXTS)
        daemon.stop()
        _STOCK.append(daemon.database.read_bytes())
    daemon.database.write_bytes(_STOCK[0])
    return daemon.database


def texts(path):
    return [text for (text,) in sql(path, "SELECT text FROM messages ORDER BY pk")]


def rows(path):
    names = [*tables.metadata.tables, "sqlite_sequence"]
    derived = ("index_totals", "index_progress")
    return {n: sorted(sql(path, f"SELECT * FROM {n}"), key=str) for n in names if n not in derived}


def kept(home):
    return sorted(path.name.partition("-2")[0] for path in (home / "backups").glob("*"))


def test_a_backup_in_the_middle_of_a_turn_holds_all_that_was_acknowledged(
    db, daemon, provider, sessiond, home
):
    rpc = daemon.start()
    gate = provider.gate()
    provider.script(say("Half", gate, " and the rest."))
    turn = rpc.thread().start("Only in the WAL so far.")
    gate.reached()
    backup = Path(sessiond("db", "backup").out.strip())
    assert sessiond("db", "check", "--json").json["state"] == "ok"
    gate.set()
    assert rpc("turn/wait", turn_id=turn)["status"] == "completed"

    assert list((home / "backups").iterdir()) == [backup]
    assert stat.S_IMODE(backup.stat().st_mode) == 0o600
    assert texts(backup) == [*TEXTS, "Only in the WAL so far."]
    assert "is sound" in sessiond("db", "check", backup).out


def test_a_backup_elsewhere_is_listed_and_overwrites_nothing(db, sessiond, home, monkeypatch):
    (folder := home / "a b?#%20").mkdir()
    monkeypatch.chdir(folder)
    named = sessiond("db", "backup", "one.bak", "--json").json
    assert named == {"path": str(folder / "one.bak"), "bytes": Path("one.bak").stat().st_size}
    made = [sessiond("db", "backup", ".").out.strip() for _ in range(2)]
    assert "already exists" in sessiond("db", "backup", "one.bak", status=1).err
    assert "already exists" in sessiond("db", "backup", db, status=1).err
    assert "no folder" in sessiond("db", "backup", "nowhere/x.db", status=1).err
    assert "another name" in sessiond("db", "backup", "two\nlines", status=1).err
    listed = (home / "backups" / "elsewhere.txt").read_text().splitlines()
    assert listed == [named["path"], *made]
    assert sorted(map(str, folder.iterdir())) == sorted(listed)


def test_a_restore_can_itself_be_undone(db, daemon, sessiond, home):
    backup = sessiond("db", "backup").out.strip()
    daemon.start().thread().append(history(["Said later."]))
    daemon.stop()
    aside = Path(sessiond("db", "restore", backup, "--json").json["set_aside"])
    assert aside.parent == home / "backups" and aside.suffix == ".db"
    rpc = daemon.start()
    assert not rpc("history/search", query="later")["hits"]
    (thread,) = rpc("thread/list")["threads"]
    assert rpc.on(thread["thread_id"]).turn()["status"] == "completed"
    daemon.stop()
    sessiond("db", "restore", aside)
    assert texts(db) == [*TEXTS, "Said later."]
    assert kept(home) == ["before-restore", "before-restore", "sessiond"]


def test_a_restore_keeps_what_a_crash_left_in_the_wal(db, sessiond):
    backup, wal = sessiond("db", "backup").out.strip(), Path(f"{db}-wal")
    with closing(sqlite3.connect(db, isolation_level=None)) as writer:
        writer.execute("UPDATE messages SET text = 'last words'")
        at_the_crash = {file: file.read_bytes() for file in (db, wal)}
    for file, data in at_the_crash.items():
        file.write_bytes(data)
    aside = sessiond("db", "restore", backup, "--json").json["set_aside"]
    assert (texts(aside), texts(db)) == (["last words"] * 2, TEXTS)


def test_a_restore_into_a_new_home(db, sessiond, home, monkeypatch):
    backup = sessiond("db", "backup").out.strip()
    monkeypatch.setenv("SESSIOND_HOME", str(home / "new"))
    for command in ("backup", "check", "vacuum", "reindex"):
        assert "There is no database" in sessiond("db", command, status=1).err
    assert sessiond("db", "restore", backup, "--json").json["set_aside"] is None
    assert texts(home / "new" / "sessiond.db") == TEXTS


@pytest.mark.parametrize(
    ("spoil", "said"),
    [
        (damage.make_newer, "newer sessiond"),
        (damage.OF_THE_DATA["table page"], "is damaged"),
        (lambda file: file.write_text("Dear diary,\n" * 50), "not a database"),
        (lambda file: file.write_text(""), "not a sessiond database"),
        (lambda file: sql(file, "DROP TABLE alembic_version"), "another program's"),
        (lambda file: sql(file, "DELETE FROM threads"), "refer to threads"),
    ],
)
def test_a_bad_backup_is_not_restored(db, sessiond, home, spoil, said):
    backup = Path(sessiond("db", "backup").out.strip())
    spoil(backup)
    assert said in sessiond("db", "restore", backup, status=1).err
    assert db.read_bytes() == _STOCK[0] and kept(home) == ["sessiond"]


@pytest.mark.parametrize("harm", damage.OF_THE_DATA)
def test_a_damaged_database_is_refused_with_advice_and_kept_by_a_restore(db, sessiond, home, harm):
    backup = sessiond("db", "backup").out.strip()
    damage.OF_THE_DATA[harm](db)
    before = db.read_bytes()
    report = sessiond("db", "check", "--json", status=1).json
    assert report["state"] == "damaged" and "db restore" in report["hint"]
    assert "wombat" not in str(report)
    assert "db restore" in sessiond("db", "reindex", status=1).err
    if harm in ("table page", "header", "cut short"):
        assert "db restore" in sessiond("db", "vacuum", status=1).err
        assert "db check" in sessiond("db", "backup", status=1).err
    assert db.read_bytes() == before and kept(home) == ["sessiond"]

    aside = Path(sessiond("db", "restore", backup, "--json").json["set_aside"])
    assert aside.read_bytes()[100:] == before[100:]  # The header counts its changes.
    assert texts(db) == TEXTS and "is sound" in sessiond("db", "check").out


@pytest.mark.parametrize("harm", damage.OF_AN_INDEX)
def test_a_damaged_index_is_rebuilt(db, daemon, sessiond, harm):
    before = rows(db)
    damage.OF_AN_INDEX[harm](db)
    done = sessiond("db", "check", status=1)
    assert "is damaged" in done.out and "db reindex" in done.err
    rebuilt = sessiond("db", "reindex", "--json").json
    assert (rebuilt["messages"], rebuilt["memories"]) == (2, 1)
    assert "page" not in harm or Path(rebuilt["set_aside"]).exists()
    assert rows(db) == before and "is sound" in sessiond("db", "check").out
    assert sql(db, "SELECT messages FROM index_totals") == [(2,)]
    rpc = daemon.start()
    assert len(rpc("history/search", query="gerald")["hits"]) == 2
    assert rpc("memory/recall", query="quokka")["hits"][0]["text"] == "Likes quokkas."


@pytest.mark.parametrize(
    ("harm", "first"),
    [(name, "search") for name in damage.OF_AN_INDEX if name != "b-tree page"]
    + [("word structure", "write"), ("word page", "write")],
)
def test_the_daemon_rebuilds_a_damaged_word_index_by_itself(db, daemon, sessiond, harm, first):
    schema = "SELECT name, sql FROM sqlite_master ORDER BY name"
    before = sql(db, schema)
    damage.OF_AN_INDEX[harm](db)
    rpc = daemon.start()
    if first == "write":
        rpc("memory/add", text="Likes ferries.")
        assert rpc.thread().turn("What is the wombat called?")["status"] == "completed"
    assert len(rpc("history/search", query="gerald")["hits"]) == 2
    assert rpc("memory/recall", query="quokka")["hits"][0]["text"] == "Likes quokkas."
    daemon.stop()
    assert "is sound" in sessiond("db", "check").out and sql(db, schema) == before


def test_a_sound_word_index_is_left_alone(db, daemon, caplog):
    rpc = daemon.start()
    rpc.thread().append(history(["No words follow", "?!"]))
    assert rpc("history/search", query="follow")["hits"]
    daemon.restart()
    assert "being rebuilt" not in caplog.text


def test_entries_read_before_a_rebuild_leave_no_gap_in_the_new_index(db):
    with files.opened(db, write=True) as connection:
        *_, last = text_index.entries(text_index.documents(connection, [], 10))
        connection.execute(tables.index_progress.update().values(last_pk=0))
        text_index.add_messages(connection, [last])
        assert text_index.count_unindexed(connection) == len(TEXTS)


def test_damaged_data_is_not_taken_for_a_damaged_word_index(db, daemon, caplog):
    damage.scramble(db, "memories")
    assert "db restore" in daemon.start().error("memory/list").data["hint"]
    daemon.stop()
    assert "being rebuilt" not in caplog.text
    caplog.clear()


def test_a_backup_with_a_damaged_index_is_restored_with_advice(db, sessiond):
    backup = Path(sessiond("db", "backup").out.strip())
    damage.OF_AN_INDEX["word leaves"](backup)
    assert "db reindex" in sessiond("db", "restore", backup).err
    assert texts(db) == TEXTS


def test_a_newer_database_is_refused_untouched_but_can_be_backed_up(db, sessiond):
    damage.make_newer(db)
    before = db.read_bytes()
    for command in ("check", "vacuum", "reindex"):
        assert "Upgrade sessiond" in sessiond("db", command, status=1).err
    assert texts(sessiond("db", "backup").out.strip()) == TEXTS
    assert db.read_bytes() == before


def test_a_vacuum_frees_what_the_index_held_of_a_deleted_thread(db, sessiond):
    before = rows(db)
    assert b"word" in b"".join(b for (b,) in sql(db, "SELECT block FROM message_words_data"))
    done = sessiond("db", "vacuum", "--json").json
    assert db.stat().st_size == done["bytes_after"] < done["bytes_before"]
    assert b"word" not in b"".join(b for (b,) in sql(db, "SELECT block FROM message_words_data"))
    assert rows(db) == before and "is sound" in sessiond("db", "check").out


def test_a_daemon_and_a_command_that_writes_keep_each_other_out(db, daemon, sessiond):
    with owning(Paths.from_environment(), "db vacuum"), pytest.raises(Busy, match="db vacuum"):
        daemon.start()
    rpc = daemon.start()
    backup = sessiond("db", "backup").out.strip()
    for command in (["vacuum"], ["reindex"], ["restore", backup]):
        assert "Run `sessiond stop` first" in sessiond("db", *command, status=1).err
    assert rpc.thread().turn()["status"] == "completed"


@pytest.mark.parametrize("command", ["backup", "restore", "reindex"])
def test_a_full_disk_changes_nothing_and_leaves_nothing(db, sessiond, home, monkeypatch, command):
    backup, connect = sessiond("db", "backup").out.strip(), sqlite3.connect

    def cramped(address, **options):
        connection = connect(address, **options)
        if "partial-" in address:
            connection.execute("PRAGMA max_page_count=5")
        return connection

    monkeypatch.setattr(sqlite3, "connect", cramped)
    arguments = [backup] * (command == "restore")
    assert "Free space" in sessiond("db", command, *arguments, status=1).err
    assert db.read_bytes() == _STOCK[0] and kept(home) == ["sessiond"]
