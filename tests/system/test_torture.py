"""A seeded handful of the crash rig's kills, and proof that its checks see faults."""

import os
import shutil
from contextlib import closing

import pytest

from sessiond.store.sqlite import integrity
from tests.support.samples import chatter, user
from tests.torture import checker, model
from tests.torture.rig import Rig, Violation


def test_kills_at_commits_and_at_random_break_no_promise(home, provider):
    with closing(Rig(home / "rig", provider)) as rig:
        assert rig.at_commit(14, "before") and rig.at_commit(40, "after")
        rig.at_random(3, seed=1)


def test_the_checker_catches_planted_faults(home, provider):
    with closing(Rig(home / "rig", provider)) as rig:
        (client, _), daemon = rig.work_until(), rig.daemon
        daemon.sql("PRAGMA wal_checkpoint(TRUNCATE)")  # So that all of the WAL is needed.
        client.attach(daemon.start())
        client.run(client.do_attach)  # The first of each may have been deleted.
        client.run(client.do_clear)
        daemon.kill()
        shutil.copytree(daemon.home, home / "sound", ignore=shutil.ignore_patterns("*.sock"))
        log = daemon.home / "sessiond.db-wal"
        for plant, said in [
            (lambda: os.truncate(log, 4096), "lost|cannot go on"),
            (lambda: daemon.sql("UPDATE messages SET text = '' WHERE text LIKE 'imp%'"), "0 times"),
            (lambda: daemon.sql("UPDATE turns SET warnings = '[\"x\"]'"), "not what was sent"),
            (lambda: client.runs.update(client.runs.keys()), "ran 2 times"),
        ]:
            shutil.copytree(home / "sound", daemon.home, dirs_exist_ok=True)
            plant()
            with pytest.raises(Violation, match=said):
                rig.check([client])
            daemon.kill()

        shutil.copytree(home / "sound", daemon.home, dirs_exist_ok=True)
        _see_each_feature_checked(rig, client)


def _see_each_feature_checked(rig, client):
    """These faults are apart from each other, so one start of the daemon serves them all."""
    first, second, third = client.chats.values()
    edited = first.messages[-2]["content"]
    planted = {
        "UPDATE threads SET isolated = NOT isolated WHERE scope IS NOT NULL": "has left its scope",
        "UPDATE memories SET tags = '[\"sessiond:scope=z\"]'": "in the wrong scope",
        "UPDATE messages SET text = 'reply number 1, seed 1.' WHERE text LIKE 'reply%' "
        "AND thread_pk NOT IN (SELECT thread_pk FROM exchanges)": "other options",
        "UPDATE blobs SET text = substr(text, 1, length(text) - 4) "
        "WHERE hash IN (SELECT hash FROM attachments)": "other attachments",
        "UPDATE messages SET text = 'cut' WHERE length(text) > 9000": "does not lead to it",
        f"UPDATE messages SET text = '' WHERE text = '{edited}'": "each once",
        f"UPDATE messages SET text = '{second.messages[-2]['content']}' WHERE depth = 5 AND "
        f"thread_pk = (SELECT pk FROM threads WHERE id = '{second.thread_id}')": "stored twice",
        f"UPDATE threads SET app = '{third.app}' WHERE app = 'other'": "has 2 threads",
    }
    for statement in planted:
        rig.daemon.sql(statement)
    rig.daemon.start()
    found = "\n".join(checker.violations(rig.daemon, client))
    assert [said for said in planted.values() if said not in found] == []


def test_the_rigs_model_notices_words_from_out_of_sight():
    def leaked(own, other):
        return list(model.leaks({"messages": [user(other), user(f"talk#{own}")]}))

    assert leaked("c0x1a", "c0x2b") and leaked("c0x1b", "c0x2u") and leaked("c0x1u", "c1x2u")
    assert not leaked("c0x1a", "c0x2u")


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
