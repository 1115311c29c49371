"""A seeded handful of the crash rig's kills, and proof that its checks see faults."""

import os
import shutil
from contextlib import closing

import pytest

from sessiond.store.sqlite import integrity
from tests.support.samples import chatter
from tests.torture.rig import Rig, Violation


def test_kills_at_commits_and_at_random_break_no_promise(home, provider):
    with closing(Rig(home / "rig", provider)) as rig:
        assert rig.at_commit(14, "before") and rig.at_commit(40, "after")
        rig.at_random(3, seed=1)


def test_the_checker_catches_planted_faults(home, provider):
    with closing(Rig(home / "rig", provider)) as rig:
        (client, _), daemon = rig.work_until(), rig.daemon
        shutil.copytree(daemon.home, home / "sound", ignore=shutil.ignore_patterns("*.sock"))
        log = daemon.home / "sessiond.db-wal"
        for plant, said in [
            (lambda: os.truncate(log, log.stat().st_size // 2), "lost|cannot go on"),
            (lambda: daemon.sql("UPDATE messages SET text = '' WHERE text LIKE 'imp%'"), "0 times"),
            (lambda: daemon.sql("UPDATE turns SET warnings = '[\"x\"]'"), "not what was sent"),
            (lambda: client.runs.update(client.runs.keys()), "ran 2 times"),
        ]:
            shutil.copytree(home / "sound", daemon.home, dirs_exist_ok=True)
            plant()
            with pytest.raises(Violation, match=said):
                rig.check([client])
            daemon.kill()


def test_db_check_holds_a_database_to_the_same_invariants(daemon, rpc):
    thread = rpc.thread()
    thread.append(chatter(3))
    thread.compact(keep_recent_tokens=0)
    thread.turn()
    daemon.stop()
    sound = daemon.database.read_bytes()
    for damage, said in {
        "UPDATE generations SET final_length = NULL": "exactly one head",
        "DELETE FROM generations WHERE number = 0": "lost a generation",
        "DELETE FROM events WHERE seq = 2": "gap in its events",
        "DELETE FROM messages WHERE depth = 2": "does not follow its parent",
        "DELETE FROM messages WHERE depth = 7": "has lost messages",
        "UPDATE turns SET status = 'running'": "does not hold its lock",
        "UPDATE threads SET lock_holder = (SELECT id FROM turns)": "a turn that is over",
        "INSERT INTO subtasks SELECT 1, 'turn_x', pk, id, 0 FROM threads": "no sub-agent was given",
    }.items():
        daemon.database.write_bytes(sound)
        daemon.sql(damage)
        assert said in " ".join(integrity.examine(daemon.database, thorough=True).problems)
    assert "no sub-agent" in daemon.cli("db", "check", check=False).stdout
