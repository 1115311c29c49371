"""The word index of an earlier release serves while it is rebuilt, and leaves nothing behind."""

import anyio
import pytest

from sessiond.runtime.memory.text_indexer import TextIndexer
from sessiond.store.search import rebuild, text_index
from tests.support.samples import user
from tests.support.waiting import eventually

pytestmark = pytest.mark.both_engines

TEXTS = ("Wir haben zwei Häuser", "Arabam kırmızı", "我养了一只猫", "مِنَ السُّوقِ", "Plain kayaks")


def hits(rpc, query):
    return len(rpc("history/search", query=query)["hits"])


def marks(daemon):
    rows = daemon.sql(
        "SELECT last_pk FROM index_progress WHERE name LIKE 'outdated%' ORDER BY name"
    )
    return [pk for (pk,) in rows]


def test_search_deletion_and_redaction_work_at_each_stage_of_a_rebuild(
    daemon, engine, sessiond, monkeypatch
):
    with monkeypatch.context() as patch:
        patch.setattr(TextIndexer, "rebuild", lambda self: anyio.lowlevel.checkpoint())
        rpc = daemon.start()
    for name in text_index.OUTDATED.values():  # So that all is indexed as it used to be.
        daemon.sql(f"INSERT INTO index_progress VALUES ('{name}', 1000)")
    threads = [rpc.thread() for _ in range(4)]
    for thread in threads:
        thread.append([user(text) for text in TEXTS])
    edited, _ = (rpc("memory/add", text=text) for text in TEXTS[:2])
    rpc("memory/edit", memory_id=edited["memory_id"], text="Er hat drei Häuser")
    assert [hits(rpc, word) for word in ("Häuser ", "kırmızı ", "Haus ", "猫")] == [4, 4, 0, 0]

    replace = rebuild.replace_messages

    def only_the_first(connection, batch, old, new):
        assert batch.last == 1000, "stopped"
        replace(connection, batch, old, new)

    with monkeypatch.context() as patch:
        patch.setattr(rebuild, "_BATCH", 2 * len(TEXTS))
        patch.setattr(rebuild, "replace_messages", only_the_first)
        rpc = daemon.restart()
        eventually(lambda: marks(daemon) == [0, 2 * len(TEXTS)])
        assert [hits(rpc, word) for word in ("Häuser ", "kırmızı ", "Haus ", "猫")] == [4, 4, 2, 2]
        assert len(rpc("memory/search", query="Haus")["memories"]) == 1
        for thread in threads[::2]:
            rpc("thread/delete", thread_id=thread.id)
        rpc("thread/redact", thread_id=threads[1].id, secret="kırmızı")
        if engine == "sqlite":
            assert "is sound" in sessiond("db", "check").out

    rpc = daemon.restart()
    eventually(lambda: marks(daemon) == [0, 0])
    assert [hits(rpc, word) for word in ("Haus ", "猫", "السوق", "kayak", "kirmizi")] == [
        2,
        2,
        2,
        2,
        0,
    ]
    rpc("identity/delete", identity="default")
    if engine == "sqlite":
        assert daemon.sql("SELECT term FROM message_words_usage") == []
        assert "is sound" in sessiond("db", "check").out
    assert daemon.sql("SELECT rowid FROM memory_words") == []
