"""Threads that a release stored go on, on both engines, with the prefix that they had."""

import json
from pathlib import Path

import anyio
import pytest
from alembic import command

from sessiond.config.settings import DatabaseSettings
from sessiond.providers.formats.registry import WIRES
from sessiond.runtime.memory.text_indexer import TextIndexer
from sessiond.store import schema, tables
from sessiond.store.postgres.admin_connection import visiting
from tests.compat import dumps
from tests.support import postgres
from tests.support.samples import chatter, text_of
from tests.support.waiting import eventually

pytestmark = pytest.mark.both_engines

FOLDER = Path(__file__).parents[1] / "compat" / "released"


def load_postgresql(url, version, stored):
    async def migrate():
        async with visiting(DatabaseSettings(url=url)) as visit:
            await visit.run(lambda db: command.upgrade(schema._alembic(db), version))

    anyio.run(migrate)
    order = {table.name: place for place, table in enumerate(tables.metadata.sorted_tables)}
    for name in sorted(stored["rows"], key=lambda name: order.get(name, -1)):
        rows = (
            f"json_populate_recordset(null::{name}, $rows${json.dumps(stored['rows'][name])}$rows$)"
        )
        postgres.sql(url, f"DELETE FROM {name}")
        postgres.sql(url, f"INSERT INTO {name} SELECT * FROM {rows}")
    for name, value in stored["sequences"].items():
        postgres.sql(url, f"SELECT setval('{name}', {value})")


@pytest.fixture
def released(request, daemon, engine):
    """A daemon on the first release's data, and each of its threads with its next request then."""
    kept = json.loads((FOLDER / f"0001.{engine}.json").read_text())
    if engine == "sqlite":
        dumps.load(kept["stored"], daemon.database)
    else:
        url = request.getfixturevalue("server").create(empty=True)
        load_postgresql(url, "0001", kept["stored"])
        daemon.configure(database={"url": url})
    rpc = daemon.start(**kept["config"], context={"idle_after_s": 0})
    ids = {each["title"]: each["thread_id"] for each in rpc("thread/list")["threads"]}
    return {title: (rpc.on(ids[title]), then) for title, then in kept["requests"].items()}


def test_each_request_begins_as_it_did_before_the_upgrade(released, provider):
    for thread, then in released.values():
        generations = thread.reasons()
        for _ in range(2):
            assert thread.turn("Does my sister like tea?")["status"] == "completed"
            sent = provider.last()
            assert sent["messages"][: len(then["messages"])] == then["messages"]
            assert sent.get("tools") == then.get("tools")
        assert thread.reasons() == generations


def test_each_goes_on_in_every_format_with_a_request_that_is_valid(released, daemon, provider):
    for api in WIRES:
        daemon.reload(lab={"api": api})
        for thread, _ in released.values():
            assert thread.turn(f"Now in {api}")["status"] == "completed"
        assert provider.refusals == []
    assert all(f"Now in {api}" in json.dumps(provider.last()) for api in WIRES)


def test_the_next_compaction_brings_the_new_layout_and_the_users_earlier_words(released, provider):
    thread, then = released["folded"]
    assert "I keep bees" not in text_of(then)
    thread.append(chatter(2))
    thread.compact(keep_recent_tokens=0)
    thread.turn("Thanks", context="<li>Tea</li>")
    assert '"I keep bees"' in text_of(provider.last())
    assert "<li>Tea</li>" in text_of(provider.last())


def test_a_file_that_was_attached_becomes_searchable_and_leaves_the_index_sound(
    released, daemon, sessiond
):
    thread, _ = released["attached"]
    assert thread.rpc("history/search", query="Cusco")["hits"]
    eventually(lambda: thread.rpc("history/search", query="Quillfeather")["hits"])
    thread("thread/delete")
    assert thread.rpc("history/search", query="Quillfeather")["hits"] == []
    daemon.stop()
    assert "is sound" in sessiond("db", "check").out


def test_the_releases_index_serves_and_stays_sound_before_any_of_it_is_rebuilt(
    request, daemon, engine, sessiond, monkeypatch
):
    monkeypatch.setattr(TextIndexer, "rebuild", lambda self: anyio.lowlevel.checkpoint())
    thread, _ = request.getfixturevalue("released")["attached"]
    assert thread.rpc("history/search", query="Cusco")["hits"]
    assert thread.rpc("history/search", query="Quillfeather")["hits"] == []
    thread("thread/delete")
    daemon.stop()
    assert "is sound" in sessiond("db", "check").out
