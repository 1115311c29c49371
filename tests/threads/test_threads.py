"""Creating, listing, reading, appending to and deleting threads."""

import json

from tests.support.provider import say
from tests.support.rpc import RpcError
from tests.support.samples import (
    PNG,
    assistant,
    chatter,
    data_folder,
    result,
    text_of,
    tool,
    user,
)


def test_an_external_id_names_one_thread_per_app_and_identity(rpc):
    first = rpc.thread(app="editor", external_id="doc-1", title="Mine")
    assert rpc.thread(app="editor", external_id="doc-1", title="Other").id == first.id
    assert first("thread/get")["title"] == "Mine"
    others = [
        rpc.thread(app="mail", external_id="doc-1").id,
        rpc.thread(app="editor", external_id="doc-1", identity="bo").id,
        rpc.thread(external_id="doc-1").id,
    ]
    assert len({first.id, *others}) == 4
    first("thread/delete")
    assert rpc.thread(app="editor", external_id="doc-1").id != first.id


def test_threads_are_listed_newest_first_by_page_and_filter(daemon, rpc):
    made = [rpc.thread(app="a" if number % 2 else "b") for number in range(5)]
    stranger = rpc.thread(identity="bo")
    daemon.clock.skip(1)
    made[0].turn()
    made[1]("thread/update", archived=True)

    def listed(**params):
        page = rpc("thread/list", limit=2, **params)
        rest = listed(**params | {"cursor": page["next_cursor"]}) if page["next_cursor"] else []
        return [thread["thread_id"] for thread in page["threads"]] + rest

    assert listed() == [made[i].id for i in (0, 4, 3, 2, 1)]
    assert listed(app="a") == [made[3].id, made[1].id]
    assert listed(archived=True) == [made[1].id]
    assert listed(identity="bo") == [stranger.id]
    assert len(listed(all_identities=True)) == 6
    assert listed(id_prefix="%") == []


def test_an_update_changes_only_what_it_names(rpc):
    thread = rpc.thread(title="Old", metadata={"a": 1})
    assert thread("thread/update", title="New")["metadata"] == {"a": 1}
    assert thread("thread/update", metadata=None)["title"] == "New"
    assert thread("thread/get")["metadata"] == {}


def test_new_tools_model_or_instructions_open_a_generation_at_the_next_turn(daemon, provider, rpc):
    thread = rpc.thread()
    thread("thread/update", tools=[tool("early")])
    thread.turn()
    assert thread.reasons() == ["start"]
    thread("thread/update", tools=[tool("late")])
    thread.turn()
    assert provider.last()["tools"][0] == tool("late")
    thread("thread/update", model="lab/vendor/other")
    thread.turn()
    assert len(provider.requests("vendor/other")) == 1
    thread = daemon.restart(agent={"instructions": "Be brief."}).on(thread)
    thread.turn()
    assert provider.last("vendor/other")["messages"][0]["content"].startswith("Be brief.")
    assert thread.reasons() == ["start", "tools", "model", "prompt"]


def test_messages_are_read_by_page_in_either_order(rpc):
    thread = rpc.thread()
    ids = thread.append(chatter(10))
    assert [m["id"] for m in thread.messages(limit=3)] == ids
    assert [m["id"] for m in thread.messages(limit=7, order="newest")] == ids[::-1]
    assert [m["parent_id"] for m in thread.messages()] == [None, *ids[:-1]]
    assert thread("thread/read", limit=20)["next_cursor"] is None


def test_append_keeps_times_and_authors_and_calls_no_model(provider, rpc):
    thread = rpc.thread()
    thread.append(
        [
            {"role": "developer", "content": "Rules."},
            user([{"type": "text", "text": "Hi"}], created_at="2020-02-03T04:05:06+01:00"),
            assistant(None, ("c1", "look", {}), refusal=None),
            result("c1", "seen"),
        ]
    )
    stored = thread.messages()
    assert [m["author"] for m in stored] == ["daemon", "human", "model", "tool"]
    assert (stored[1]["text"], stored[1]["created_at"]) == ("Hi", "2020-02-03T03:05:06Z")
    assert provider.log == []


def test_a_resent_append_is_stored_once(rpc):
    thread = rpc.thread()
    ids = thread.append(chatter(1), idempotency_key="k")
    assert thread.append(chatter(1), idempotency_key="k") == ids
    assert (
        thread.error("thread/append", messages=chatter(2), idempotency_key="k").kind == "conflict"
    )
    assert len(thread.messages()) == 2


def test_append_waits_for_the_running_turn(provider, rpc):
    thread, gate = rpc.thread(), provider.gate()
    provider.script(say(gate, "reply"))
    thread.start("question")
    appending = rpc.post("thread/append", thread_id=thread.id, messages=[user("later")])
    gate.reached()
    gate.set()
    rpc.result(appending)
    assert thread.texts() == ["question", "reply", "later"]


def test_broken_history_is_stored_for_the_record_and_the_request_is_still_valid(provider, rpc):
    def image(url):
        return {"type": "image_url", "image_url": {"url": url}}

    history = [
        result("nobody", "an orphan"),
        assistant("I speak first"),
        assistant(""),
        user(""),
        user([image("data:image/png;base64,AAAA"), image(PNG), {"type": "input_audio"}]),
        assistant(None, ("twice", "a.b c", "{broken"), ("twice", "look", "[1]")),
        result("twice", ""),
        result("twice", "second"),
        result("twice", "a third too many"),
        {"role": "system", "content": "A late rule."},
        assistant(None, ("twice", "", {}), ("never answered", "look", {})),
    ]
    thread = rpc.thread()
    thread.append(history)
    assert thread.turn()["status"] == "completed"
    assert len(thread.messages()) == len(history) + 2
    sent = text_of(provider.last())
    assert all(text in sent for text in (PNG, "second", "A late rule.", "damaged"))


def test_results_appended_later_still_meet_their_call(provider, rpc):
    thread = rpc.thread()
    thread.append([user("go"), assistant(None, ("a", "look", {}), ("b", "look", {}))])
    assert "outcome is unknown" in text_of(thread.request())
    thread.append([result("b", "second")])
    thread.append([result("a", "first")])
    thread.turn()
    assert text_of(provider.last(), "tool") == "first\nsecond"


def test_real_transcripts_can_be_appended_continued_and_compacted(rpc):
    files = sorted(data_folder("transcripts").glob("*.json"))
    assert files
    for file in files[::3]:  # benchmarks.compaction takes them all.
        thread, transcript = rpc.thread(), json.loads(file.read_text())
        assert len(thread.append(transcript)) == len(transcript)
        assert thread.turn()["status"] == "completed", file.name
        assert thread.compact(keep_recent_tokens=100)["method"] == "summary", file.name
        assert thread.turn()["status"] == "completed", file.name


def test_deleting_cancels_the_turn_and_leaves_no_row_behind(daemon, provider, rpc):
    thread, gate = rpc.thread(tools=[tool("private")]).watched(), provider.gate()
    thread.append(chatter(150), idempotency_key="k")
    thread.compact()
    assert rpc("history/search", query="harbour")["hits"]
    provider.script(say("half", gate))
    thread.start()
    thread.start("queued")
    gate.reached()
    thread("thread/delete")
    assert {rpc.event("turn.finished")["status"] for _ in range(2)} == {"cancelled"}
    assert rpc.event("thread.deleted")["thread_id"] == thread.id
    assert thread.error("turn/start", text="x").kind == "not_found"
    for table in ("threads", "messages", "events", "turns", "blobs", "message_words"):
        assert daemon.sql(f"SELECT count(*) FROM {table}") == [(0,)], table


def test_threads_that_leave_the_cache_are_read_back_the_same(daemon, provider, monkeypatch):
    from sessiond.store.queries import threads

    loads, load = [], threads.load
    monkeypatch.setattr(threads, "load", lambda *args: loads.append(1) or load(*args))
    bodies = []
    for budget in (2**20, 0):
        thread = daemon.restart(daemon={"head_cache_bytes": budget}).thread()
        thread.append(chatter(3))
        loads.clear()
        bodies.append(thread.request())
        assert bool(loads) == (budget == 0)
    assert bodies[0] == bodies[1]


def test_the_cache_keeps_few_threads_and_one_copy_of_their_tools(daemon, rpc, monkeypatch):
    monkeypatch.setattr("sessiond.runtime.state.thread_cache._MAX_ENTRIES", 2)
    first, second, _ = (rpc.thread(tools=[tool("look")]) for _ in range(3))
    second.request()
    first.request()
    entries = daemon.host.cache._entries
    assert list(entries) == [second.id, first.id]
    assert len({id(entry.live.head.prefix.tools) for entry in entries.values()}) == 1


def test_a_call_and_result_without_ids_stay_paired_after_a_restart(daemon, rpc):
    thread = rpc.thread()
    call = {"role": "assistant", "tool_calls": [{"function": {"name": "look"}}]}
    thread.append([user("go"), call, {"role": "tool", "content": "seen"}])
    assert text_of(daemon.restart().on(thread).request(), "tool") == "seen"


def test_an_append_and_a_turn_that_race_for_one_key_get_one_conflict(provider, rpc):
    thread, gate = rpc.thread(), provider.gate()
    provider.script(say(gate, "ok"))
    thread.start()
    appending = rpc.post(
        "thread/append", thread_id=thread.id, messages=chatter(999), idempotency_key="k"
    )
    gate.set()
    starting = rpc.post("turn/start", thread_id=thread.id, text="x", idempotency_key="k")
    kinds = []
    for request in (appending, starting):
        try:
            rpc.result(request)
        except RpcError as error:
            kinds.append(error.kind)
    assert kinds == ["conflict"]
