"""Redacting a secret or a message, and deleting an identity."""

import base64
import json
import sqlite3
from contextlib import closing

import pytest

from sessiond import Client, NotFound
from sessiond.core.redaction import MASK
from sessiond.store.purge import wiping
from sessiond.store.tables import OnPurge
from tests.compat import dumps
from tests.support.backends import NAME
from tests.support.columns import columns_with, declared
from tests.support.daemons import ROOT
from tests.support.learning import extractor
from tests.support.logs import imported, run, saved, thread_of
from tests.support.provider import call, delta, say, use
from tests.support.samples import PNG, assistant, chatter, result, text_of, tool, user
from tests.support.waiting import eventually

SECRET = 'Zq7wombat/"Xv91kqé'
PIECES = (b"wombat", b"xv91kq")
"""What any spelling of it holds, in a row, a ledger or the word index."""


def on_disk(daemon, *pieces):
    """Those that are in the database file or its WAL."""
    data = daemon.stored_bytes().lower()
    return [piece for piece in pieces if piece.lower() in data]


def query(path, statement):
    with closing(sqlite3.connect(path)) as database:
        return database.execute(statement).fetchall()


def tables_with(daemon, piece):
    return {name for name, rows in daemon.tables().items() if piece in rows}


def back_up(path):
    path.parent.mkdir(exist_ok=True)
    run("db", "backup", path)
    return str(path)


def attached(data, name="notes.txt"):
    url = f"data:text/plain;base64,{base64.b64encode(data).decode()}"
    return {"type": "file", "file": {"filename": name, "file_data": url}}


def fork(thread, **params):
    return thread.rpc.on(thread("thread/fork", **params)["thread_id"])


def learn(thread, provider, text, quote):
    provider.defaults["small"] = extractor({quote: text})
    (memory_id,) = thread("memory/extract")["memory_ids"]
    return memory_id


def spread(rpc, provider, **owner):
    """Put the secret wherever it can go. Returns the threads; the last has a turn under way."""
    memory = rpc("memory/add", text=f"The safe opens with {SECRET}", tags=[SECRET], **owner)
    tools = [tool("clock", f"Use {SECRET}")]
    thread = rpc.thread(
        title=f"On {SECRET}",
        metadata={SECRET: [SECRET]},
        tools=tools,
        instructions=f"Use {SECRET}",
        **owner,
    )
    thread("thread/update", options={"stop": [f"End {SECRET}"]})
    files = [attached(f"key: {SECRET}".encode(codec)) for codec in ("utf-8", "utf-16")]
    link = {"type": "image_url", "image_url": {"url": f"https://x.test/{'a' * 64}?k={SECRET}"}}
    thread.watched().append(
        [
            user([{"type": "text", "text": f"The marina gate code is {SECRET}"}, *files, link]),
            assistant(None, ("c1", "clock", {"path": SECRET})),
            result("c1", json.dumps({"seen": json.dumps(SECRET)})),
            *chatter(4),
        ]
    )
    provider.script(f"## Goal\nKeep {SECRET} safe", model="small")
    thread.compact(keep_recent_tokens=60)
    copy = fork(thread)
    thought = delta(reasoning_content=f"It is {SECRET}")
    provider.script(
        say(thought, call("delegate_task", {"tasks": [{"goal": f"Try {SECRET} on the gate"}]})),
        f"{SECRET} works",
        "It works",
    )
    assert thread.turn("Try it", context=f"open: {SECRET}")["status"] == "completed"
    child = rpc.on(rpc.event("subagent.started")["subagent_id"])

    busy = rpc.thread(tools=[tool("clock"), tool("lock")], **owner).watched()
    busy.turn()
    rpc("memory/edit", memory_id=memory["memory_id"], text=f"The vault opens with {SECRET}")
    provider.script(use(("clock", {"path": SECRET}), ("lock", {"path": SECRET})))
    busy.start("What is the marina gate code?")
    content = [{"type": "text", "text": SECRET}, files[0]]
    rpc("tool/respond", call_id=rpc.event("tool.requested")["call_id"], content=content)
    rpc.event("approval.requested")
    busy.start(f"Steered {SECRET}", on_busy="steer")
    busy.start(f"Queued {SECRET}", options={"output_schema": {"description": SECRET}})
    rpc("history/search", query="gate", **owner)  # It waits for the word index.
    return [thread, copy, child, busy]


@pytest.fixture
def everywhere(daemon, provider):
    provider.embed = lambda text: [1.0, float(len(text))]
    agent = {"subagents": ["default"], "tools": {"permissions": {"lock": "ask"}}}
    return daemon.start(agent=agent, memory={"embedder": "lab/e"})


@pytest.mark.both_engines
def test_what_is_redacted_while_a_batch_is_being_embedded_is_embedded_again(everywhere, provider):
    (thread := everywhere.thread()).append([user(f"Before {SECRET}")])
    eventually(lambda: everywhere("daemon/status")["pending_embeddings"] == 0)
    gate = provider.gate()
    provider.embed = lambda text: gate.pass_through() or [1.0, 2.0]
    thread.append([user(f"During {SECRET}"), assistant("Noted")])
    gate.reached()
    thread("thread/redact", secret=SECRET)
    gate.set()
    wanted = {("e", f"Before {MASK}"), ("e", f"During {MASK}")}
    eventually(lambda: wanted <= set(provider.embedded))
    eventually(lambda: everywhere("daemon/status")["pending_embeddings"] == 0)


@pytest.mark.both_engines
def test_a_secret_leaves_every_table_and_both_files(daemon, everywhere, provider, caplog):
    rpc = everywhere
    (unrelated := rpc.thread()).append([user("Nothing here")])
    thread, copy, child, busy = threads = spread(rpc, provider)
    eventually(lambda: rpc("daemon/status")["pending_embeddings"] == 0)
    assert tables_with(daemon, "wombat") >= {
        *("messages", "blobs", "threads", "generations", "notes", "turns", "steers", "events"),
        *("tool_calls", "memories", "memory_tags", "retractions"),
        "message_words" if daemon.url else "message_words_data",
    }
    assert "wombat" in text_of(copy.request())  # Now its head messages are in memory.

    preview = thread("thread/redact", secret=SECRET, dry_run=True)
    assert set(preview["thread_ids"]) == {each.id for each in threads}
    assert (preview["cancelled_turns"], preview["counts"]["memories"]) == (2, 1)
    assert on_disk(daemon, *PIECES) == list(PIECES) and "redact" not in thread.reasons()

    provider.embedded.clear()
    done = thread("thread/redact", secret=SECRET)
    assert set(done["thread_ids"]) == set(preview["thread_ids"])
    assert ["VACUUM FULL" in place for place in done["remaining"]] == [True] * bool(daemon.url)
    in_files = [base64.b64encode(f"key: {SECRET}".encode(codec)) for codec in ("utf-8", "utf-16")]
    assert on_disk(daemon, *PIECES, *in_files) == []
    assert thread("thread/redact", secret=SECRET, dry_run=True)["counts"] == {}
    assert (
        unrelated.reasons() == ["start"] and rpc("history/search", query="Zq7wombat")["hits"] == []
    )
    assert rpc("history/search", query="marina gate code")["hits"]
    eventually(lambda: ("e", f"The marina gate code is {MASK}") in provider.embedded)

    first = thread.messages()[0]
    assert first["text"] == f"The marina gate code is {MASK}"
    assert first["content"][1:3] == [attached(f"key: {MASK}".encode())] * 2
    assert (thread("thread/get")["title"], child.texts()[-1]) == (f"On {MASK}", f"{MASK} works")
    provider.log.clear()
    for each in threads:
        assert each.reasons()[-1] == "redact" and each.turn("Again?")["status"] == "completed"
        assert each("thread/get")["tokens"] == each("thread/context")["tokens"]
    assert f"Keep {MASK} safe" in text_of(copy.request()) and "wombat" not in str(provider.log)
    replayed = daemon.connect()
    replayed.on(busy).watched(after=0)
    assert replayed.event("approval.requested")["arguments"] == {"path": MASK}

    daemon.stop()
    run("db", "check")  # The word index agrees with the messages.
    assert "wombat" not in caplog.text


@pytest.mark.both_engines
def test_a_secret_stands_and_stays_only_where_the_columns_declare(daemon, everywhere, provider):
    rpc, name = everywhere, "Zq7wombat"
    rpc("agent/define", app=name, name=name, definition={"instructions": f"Say {name}"})
    named = rpc.thread(app=name, agent=name, model=f"lab/{name}", external_id=name)
    assert named.turn(idempotency_key=name)["status"] == "completed"
    spread(rpc, provider)

    before, reported = columns_with(daemon, name), declared(OnPurge.REPORTED)
    assert before - declared(OnPurge.MASKED, OnPurge.DROPPED) - reported == set()
    # A column that is declared to be masked must get the secret here, or be added to this list.
    unplanted = {"threads.assignment", "turns.draft", "turns.error", "turns.warnings"}
    assert declared(OnPurge.MASKED) - before <= unplanted

    remaining = " ".join(named("thread/redact", secret=name)["remaining"])
    after = columns_with(daemon, name)
    assert after == before & reported
    for table in {column.partition(".")[0] for column in after}:
        assert ("an app's agent" if table == "agents" else table.replace("_", " ")) in remaining


def test_an_identity_leaves_both_files_and_others_stay(daemon, everywhere, provider, home):
    rpc = everywhere
    rpc("memory/add", text="Likes ferries")
    (kept := rpc.thread()).turn("The harbour is calm")
    threads = spread(rpc, provider, identity="bodil-k")
    backup = back_up(home / "backups" / "a.db")
    calls = len(rpc("usage/calls", all_identities=True)["calls"])

    assert "4 threads" in run("identity", "delete", "bodil-k", code=2).stderr and threads[0].texts()
    said = run("identity", "delete", "bodil-k", "--yes").stdout
    assert "Deleted, for the identity 'bodil-k'" in said and backup in said
    ids = [each.id.encode() for each in threads]
    assert on_disk(daemon, b"bodil", b"vault", b"gate code", *PIECES, *ids) == []
    assert threads[3].error("thread/get").kind == "not_found"
    assert len(rpc("usage/calls", all_identities=True)["calls"]) >= calls
    assert rpc("history/search", query="harbour")["hits"] and rpc("memory/list")["memories"]
    assert kept.turn()["status"] == "completed" and kept.reasons() == ["start"]
    assert rpc.thread(identity="bodil-k").turn()["status"] == "completed"
    assert "vault" not in text_of(provider.last())
    daemon.stop()
    run("db", "check")


def test_a_message_goes_with_its_summaries_memories_and_copies(daemon, rpc, provider):
    told = "I was treated for gout at clinic 88321, last spring, by a very kind old doctor"
    thread = rpc.thread(title=told[:40] + "…")
    picture = {"type": "image_url", "image_url": {"url": PNG}}
    ids = thread.append([*chatter(3), user([{"type": "text", "text": told}, picture])])
    early = fork(thread, message_id=ids[1], title="Before")
    provider.script("## Goal\nThe early part", "## Goal\nThe user has gout", model="small")
    thread.compact(keep_recent_tokens=1100)
    thread.append([assistant("I see"), *chatter(3, label="later")])
    thread.compact(keep_recent_tokens=60)
    memory_id = learn(thread, provider, "Has gout", "treated for gout")
    rpc("memory/edit", memory_id=memory_id, text="Has mild gout")
    rpc("memory/add", text="Likes ferries")
    late, other = fork(thread), rpc.thread()
    other.append([assistant(f"You said: {told}")])
    other.turn("What was I treated for at the clinic?")
    assert "mild gout" in text_of(provider.last()) and "88321" in text_of(late.request())

    done = late("thread/redact", message_id=ids[-1])
    assert set(done["thread_ids"]) == {thread.id, late.id, other.id}
    assert [tables_with(daemon, piece) for piece in ("gout", "88321", PNG)] == [set()] * 3
    assert early.reasons() == ["fork"] and thread.texts()[6:8] == [MASK, "I see"]
    assert [each["text"] for each in rpc("memory/list")["memories"]] == ["Likes ferries"]
    for each in (other, late, thread):
        assert each.turn()["status"] == "completed"
    assert "The early part" in text_of(provider.last()) and "later 0" in text_of(provider.last())
    assert thread.compact(keep_recent_tokens=60)["outcome"] == "compacted"
    assert thread("thread/redact", message_id=ids[-1])["counts"] == {}
    assert early.error("thread/redact", message_id=ids[-1]).kind == "not_found"


def test_a_short_message_goes_alone_and_a_call_keeps_its_result(daemon, rpc, provider):
    thread = rpc.thread(title="yes", tools=[tool("clock")]).watched()
    provider.script(use(("clock", {"path": "/home/ann"})))
    turn_id = thread.start("yes")
    rpc("tool/respond", call_id=rpc.event("tool.requested")["call_id"], output="yes")
    rpc("turn/wait", turn_id=turn_id)
    for message in thread.messages()[:2]:
        thread("thread/redact", message_id=message["id"])
    assert thread.texts() == [MASK, MASK, "yes", "ok"] and thread("thread/get")["title"] == MASK
    assert tables_with(daemon, "/home/ann") == set() and thread.turn()["status"] == "completed"
    assert rpc.event("generation.opened")["reason"] == "redact"


def test_a_redaction_lasts_through_an_export_and_a_repeated_import(daemon, rpc, home):
    said = [user(f"It is {SECRET}"), assistant("Noted")]
    thread = thread_of(rpc, imported(saved(home / "log.json", said)))
    thread("thread/redact", secret=SECRET)
    assert imported(saved(home / "log.json", [*said, user("More")]))["messages_added"] == 1
    assert tables_with(daemon, "wombat") == set()
    path = saved(home / "e.jsonl", run("export").stdout)
    rpc("identity/delete", identity="default")
    assert imported(path)["messages_added"] == 3 and run("export").stdout == path.read_text()


def test_a_fork_is_redacted_after_its_source_was_deleted(daemon, rpc):
    source = rpc.thread()
    source.append([user(f"It is {SECRET}"), assistant("Noted")])
    first, second = fork(source), fork(fork(source))
    source("thread/delete")
    assert "wombat" in text_of(second.request())
    assert len(first("thread/redact", secret=SECRET)["thread_ids"]) == 3
    assert f"It is {MASK}" in text_of(second.request()) and on_disk(daemon, *PIECES) == []


def test_signed_reasoning_is_not_sent_over_a_changed_past(daemon, provider):
    thread = daemon.start(lab={"api": "anthropic"}).thread()
    provider.script(say(delta(reasoning_content="Hmm"), "Noted"))
    thread.turn(f"It is {SECRET}")
    thread("thread/redact", secret=SECRET)
    assert thread.turn()["status"] == "completed" and thread.messages()[1]["reasoning"] == "Hmm"


@pytest.mark.parametrize("secret", ["text", "function", "object", "2024"])
def test_a_secret_that_is_also_a_keyword_breaks_nothing(rpc, provider, secret):
    thread = rpc.thread(tools=[tool("clock")])
    picture = {"type": "image_url", "image_url": {"url": PNG}}
    said = user([{"type": "text", "text": f"a {secret}"}, picture])
    thread.append([said, assistant(None, ("c1", "clock", {"n": 2024})), result("c1", "x")])
    thread("thread/redact", secret=secret)
    assert thread.texts()[0] == f"a {MASK}" and thread.turn()["status"] == "completed"
    assert PNG in text_of(provider.last())


def test_what_a_summarizer_or_the_extractor_is_writing_does_not_bring_it_back(daemon, provider):
    rpc = daemon.start(context={"idle_min_tokens": 100, "keep_recent_tokens": 50})
    thread, summary, extraction = rpc.thread(), provider.gate(), provider.gate()
    thread.append([user(f"My code is {SECRET}"), *chatter(6)])
    thread.turn()
    fact = {"text": f"Has the code {SECRET}", "quote": "My code is", "confidence": 0.9}
    answer = json.dumps({"memories": [fact]})
    provider.script(say(summary, f"## Goal\n{SECRET}"), say(extraction, answer), model="small")
    thread.watched()
    daemon.clock.skip(1000)
    summary.reached()
    mining = rpc.post("memory/extract", thread_id=thread.id)
    extraction.reached()
    redacting = rpc.post("thread/redact", thread_id=thread.id, secret=SECRET)
    eventually(daemon.host.purger.one_at_a_time().locked)
    extraction.set()
    assert rpc.result(mining)["memory_ids"] and rpc.result(redacting)["counts"]["memories"] == 1
    summary.set()
    assert rpc.event("compaction.finished")["outcome"] == "superseded"
    assert tables_with(daemon, "wombat") == set()


def test_the_command_asks_first_and_names_what_it_cannot_reach(daemon, rpc, home):
    thread = rpc.thread(title=f"It is {SECRET[:9]}…")
    clean = back_up(home / "backups" / "clean.db")
    (message_id, _) = thread.append([user(f"It is {SECRET}"), user([attached(b"pin 55012277")])])
    theirs = rpc.thread(identity="bo")
    theirs.append([user(SECRET)])
    holding = [back_up(home / name) for name in ("backups/a.db", "far away.db")]
    (home / "backups" / "torn.db").write_text("not a database" * 100)
    with (home / "backups" / "elsewhere.txt").open("a") as listing:
        listing.write(f"{home}/unplugged.db\n{daemon.database}\n")
    typed = "\n# 2024-03-01\n+hello\n"
    (home / "chat_history").write_text(f"{typed}\n# 2024-03-02\n+first line\n+{SECRET}\n{typed}")

    refused = run("thread", "redact", thread.id[4:12], message_id, code=2)
    assert "This will redact" in refused.stderr and "Pass --yes" in refused.stderr
    assert "wombat" in thread.texts()[0] and "wombat" in (home / "chat_history").read_text()
    found = json.loads(run("thread", "redact", thread.id, message_id, "--dry-run", "--json").stdout)
    assert found["backups"] == holding == thread("thread/redact", secret="55012277")["backups"]
    assert found["unchecked_backups"] == [f"{home}/backups/torn.db", f"{home}/unplugged.db"]

    done = daemon.cli("thread", "redact", thread.id, "--yes", input=f"\ufeff{SECRET}\r\n")
    assert "1 message\n" in done.stdout and "It stays in:\n  the messages of 'bo'" in done.stdout
    assert all(path in done.stdout for path in holding) and clean not in done.stdout
    assert "wombat" not in done.stdout + done.stderr + refused.stderr
    assert thread("thread/get")["title"] == thread.texts()[0] == f"It is {MASK}"
    assert (home / "chat_history").read_text() == typed * 2 and theirs.texts() == [SECRET]
    with pytest.raises(NotFound, match="belongs to 'nobody'"):
        run("identity", "delete", "nobody")
    assert (home / "chat_history").read_text() == typed * 2


def test_bad_requests_are_refused_without_the_secret(rpc):
    thread = rpc.thread()
    for wrong in ({}, {"secret": SECRET, "message_id": "msg_1"}, {"secret": " a "}):
        error = thread.error("thread/redact", **wrong)
        assert error.kind == "invalid_params" and "wombat" not in str(error)
    assert thread.error("thread/redact", secret="redact").kind == "invalid_params"
    assert rpc.error("identity/delete").kind == "invalid_params"


def test_a_reader_that_keeps_the_log_is_reported_and_a_repeat_finishes(daemon, rpc, monkeypatch):
    monkeypatch.setattr(wiping, "_LOG_ATTEMPTS", 1)
    (thread := rpc.thread()).append([user(SECRET)])
    with closing(sqlite3.connect(daemon.database, isolation_level=None)) as reader:
        reader.execute("BEGIN").execute("SELECT * FROM messages").fetchall()
        error = thread.error("thread/redact", secret=SECRET)
    assert error.kind == "busy" and "repeat the purge" in error.data["hint"]
    assert thread("thread/redact", secret=SECRET)["counts"] == {} and thread.texts() == [MASK]
    assert b"wombat" not in daemon.home.joinpath("sessiond.db-wal").read_bytes()


def test_the_client_purges_a_plug_ins_memories_too(daemon):
    daemon.start(daemon={"memory_backend": NAME})
    with Client(daemon.socket) as host:
        host.add_memory(f"The code is {SECRET}", identity="bo")
        assert host.create_thread(identity="bo").redact(secret=SECRET).counts == {"memories": 1}
        assert [each.text for each in host.list_memories(identity="bo")] == [f"The code is {MASK}"]
        assert host.delete_identity("bo", dry_run=True).counts["memories"] == 1
        assert "memory backend" in host.delete_identity("bo").remaining[0]
        assert host.list_memories(identity="bo") == host.list_threads(identity="bo") == []


def test_the_backup_that_an_upgrade_made_is_searched_by_its_own_tables(daemon, home):
    dumps.load((ROOT / "tests/compat/samples/0001.sql").read_text(), daemon.database)
    value = json.dumps({"note": f"{'x' * 20_000}{'é' * 5000}"})  # The secret spans two pages.
    daemon.sql(f"UPDATE threads SET metadata = '{value}'")
    thread = daemon.start().thread()
    (backup,) = map(str, home.glob("backups/*.db"))
    for secret, holding in (("é" * 5000, [backup]), (SECRET, [])):
        found = thread("thread/redact", secret=secret, dry_run=True)
        assert (found["backups"], found["unchecked_backups"]) == (holding, [])
