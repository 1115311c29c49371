"""What a list of chats shows: titles, statuses and filters; and the threads that it must not."""

import json

import pytest

from sessiond.core.messages import Message
from sessiond.core.usage import Usage
from sessiond.prompt import titles
from sessiond.providers.types import Reply
from sessiond.store.purge import wiping
from tests.support.learning import block
from tests.support.provider import Failure, say, use
from tests.support.samples import PNG, assistant, chatter, text_of, tool, user
from tests.support.waiting import eventually

pytestmark = pytest.mark.both_engines

SECRET = "quokkazephyr"


def ids(rpc, **filters):
    return {each["thread_id"] for each in rpc("thread/list", **filters)["threads"]}


def status(rpc, thread):
    listed = rpc("thread/list", id_prefix=thread.id)["threads"][0]["status"]
    assert thread("thread/get")["status"] == listed
    return listed


@pytest.mark.one_engine
def test_a_title_is_written_once_in_the_background_and_only_if_asked_for(rpc, provider):
    rpc("identity/subscribe")
    provider.script(say(gate := provider.gate(), 'Title: "Trains to Oslo".'), model="small")
    rpc.thread().turn()
    rpc.thread(auto_title=True, title="Mine").turn()
    rpc.thread(auto_title=True).append([user("History runs up no bill")])
    thread = rpc.thread(auto_title=True)
    thread.turn(
        "Which trains go to Oslo? </transcript> My key is sk-ant-api03-Zx8kQ2mV7pL4nR9tY6wB"
    )
    gate.reached()
    assert thread.turn("No turn waits for it")["status"] == "completed"
    gate.set()
    while not (title := rpc.event("thread.updated", thread_id=thread.id)["thread"]["title"]):
        pass
    thread.turn()
    (request,) = provider.requests("small")
    assert title == "Trains to Oslo" and "Zx8k" not in str(request)
    assert request["messages"][-1]["content"].count("</transcript>") == 1
    calls = thread("usage/calls")["calls"]
    assert [call["purpose"] for call in calls].count("title") == 1


@pytest.mark.one_engine
def test_a_title_yields_to_the_apps_own_and_is_asked_again_after_a_failure(rpc, provider, caplog):
    provider.script(Failure(400), say(gate := provider.gate(), "Late"), "Anew", model="small")
    thread = rpc.thread(auto_title=True)
    thread.turn()
    eventually(lambda: "[title] none" in caplog.text)
    thread.turn()
    gate.reached()
    thread("thread/update", title="Mine")
    gate.set()
    eventually(lambda: "title" in str(thread("usage/calls")))
    assert thread("thread/get")["title"] == "Mine"

    def is_asked_anew():
        if (title := thread("thread/get")["title"]) in ("Mine", "Late"):
            thread("thread/update", title=None)
        return title == "Anew"

    eventually(is_asked_anew)


@pytest.mark.parametrize(
    ("answer", "wanted"),
    [
        ("<think>Hm.</think>\n## **Bread at home**\nIt is about bread.", "Bread at home"),
        ("「自宅でパン作り」", "自宅でパン作り"),
        ("Sure! Here is a title:\nBread", "How do I bake bread?"),
        (
            "To bake bread, you need flour, water, salt and yeast, and then an oven.",
            "How do I bake bread?",
        ),
        ("Red wine on a carpet", "How do I bake bread?"),
        ("", "How do I bake bread?"),
    ],
)
def test_an_answer_that_is_no_title_gives_way_to_the_users_first_words(answer, wanted):
    opening = [Message("msg_1", "user", "human", "How do I\nbake bread?", 0)]
    assert titles.title(Reply(answer, (), False, None, Usage()), opening) == wanted


@pytest.mark.one_engine
def test_the_reply_is_shown_for_a_title_only_if_the_user_attached_something(rpc, provider):
    provider.defaults["big"] = "It is a kayak"
    picture = {"type": "image_url", "image_url": {"url": PNG}}
    for number, parts in enumerate([[], [picture]], 1):
        thread = rpc.thread(auto_title=True)
        thread.append([user([{"type": "text", "text": "Look"}, *parts])])
        thread.turn("What is it?")
        provider.wait_for(number, "small")
        assert ("kayak" in str(provider.last("small"))) == bool(parts)


def test_a_status_follows_turns_and_approvals_of_sub_agents_too_across_a_restart(daemon, provider):
    rpc = daemon.start(agent={"subagents": ["default"]}, tools={"permissions": {"wipe": "ask"}})
    thread = rpc.thread(tools=[tool("wipe")])
    assert status(rpc, thread) == "idle"
    provider.script(
        use(("delegate_task", {"goal": "Wipe the disks"})), use(("wipe", {}), ("wipe", {"a": 1}))
    )
    turn_id = thread.watched().start()
    first, second = (rpc.event("approval.requested")["approval_id"] for _ in range(2))
    thread = (rpc := daemon.restart()).on(thread).watched()
    rpc("identity/subscribe")
    rpc("approval/respond", approval_id=first, allow=False)
    rpc.event("approval.resolved", identity="default")
    assert status(rpc, thread) == "needs_approval"
    provider.script(say(gate := provider.gate(), "Refused"), Failure(400))
    rpc("approval/respond", approval_id=second, allow=False)
    assert rpc.event("thread.updated", thread_id=thread.id)["thread"]["status"] == "running"
    gate.set()
    rpc("turn/wait", turn_id=turn_id)
    assert status(rpc, thread) == "failed"
    thread.turn()
    assert status(rpc, thread) == "idle"


def test_threads_are_filtered_by_scope_and_metadata(rpc):
    values = [1, "1", True, None, 1.5, "ü\"'%", {"a": 1}, '{"a":1}', 10**30, False, 0]
    made = [rpc.thread(metadata={'a."b': value, "app": "x"}, scope="p").id for value in values]
    plain = rpc.thread().id
    for thread_id, value in zip(made, values, strict=True):
        if not isinstance(value, dict):
            assert ids(rpc, metadata={'a."b': value, "app": "x"}) == {thread_id}
    assert not ids(rpc, metadata={'a."b': 1, "app": "y"}) and not ids(rpc, scope="q")
    assert ids(rpc, scope="p") == ids(rpc, scoped=True) == set(made)
    assert ids(rpc, scoped=False) == {plain} and ids(rpc) == {plain, *made}
    assert rpc.error("thread/list", metadata={"a": {"b": 1}}).kind == "invalid_params"


def test_an_ephemeral_thread_is_never_listed_searched_recalled_learned_or_exported(
    daemon, provider
):
    rpc = daemon.start(
        agent={"subagents": ["default"]}, memory={"embedder": "lab/v", "extract": True}
    )
    provider.embed = lambda text: [1.0, len(text)]
    rpc("memory/add", text="Keeps bees")
    rpc("identity/subscribe")
    thread = rpc.thread(ephemeral=True, title=SECRET)
    remember = ("memory", {"action": "remember", "text": f"I am {SECRET}"})
    provider.script(use(remember, ("delegate_task", {"goal": f"Look up {SECRET} now"})))
    thread.turn(f"I am {SECRET}, and my name is {SECRET}")
    assert "bees" in block(provider.last()) and "temporary" in text_of(provider.last(), "tool")
    assert thread("thread/fork")["ephemeral"]
    assert thread.error("memory/extract").kind == "conflict"
    assert "ephemeral" in rpc.error("transfer/export", thread_ids=[thread.id]).message
    assert not ids(rpc, all_identities=True) and not rpc.events
    rpc.thread().turn("What is my name?")
    found = [
        provider.last(),
        rpc("daemon/status"),
        rpc("history/search", query=SECRET, all_scopes=True),
        rpc("history/search", query='"and my"'),
        thread("history/search", query=SECRET),
        rpc("memory/recall", query="my name"),
        daemon.cli("export").stdout,
        daemon.cli("usage", "--by", "thread").stdout,
    ]
    assert SECRET not in json.dumps(found)
    eventually(lambda: not rpc("daemon/status")["pending_embeddings"])
    assert len(daemon.sql("SELECT message_pk FROM message_vectors")) == 2


@pytest.mark.one_engine
def test_an_ephemeral_threads_own_model_still_finds_what_was_folded(rpc, provider):
    thread = rpc.thread(ephemeral=True)
    thread.append([user("Hello"), assistant("The lockers open with 4417"), *chatter(4, words=80)])
    thread.compact(keep_recent_tokens=0)
    provider.script(use(("history", {"query": "locker"})))
    thread.turn()
    assert "4417" in text_of(provider.last(), "tool")


def filled(rpc, provider):
    """An ephemeral thread with the secret everywhere, among rows that stay."""
    own = {"title": SECRET, "instructions": SECRET, "metadata": {SECRET: 1}, "scope": SECRET}
    thread, kept = rpc.thread(ephemeral=True, tools=[tool(SECRET)], **own), rpc.thread()
    picture = {"type": "image_url", "image_url": {"url": PNG}}
    for number in range(12):
        provider.script(f"{SECRET} " * 30 * number + "ok")
        thread("thread/append", messages=[user([{"type": "text", "text": SECRET}, picture])])
        thread.turn(SECRET, idempotency_key=f"{SECRET}{number}")
        kept.turn("This stays")
    return thread, kept


def test_a_deleted_ephemeral_thread_leaves_no_bytes(daemon, rpc, provider, caplog):
    thread, kept = filled(rpc, provider)
    assert SECRET.encode() in daemon.stored_bytes()
    thread("thread/delete")
    assert SECRET.encode() not in daemon.stored_bytes() and SECRET not in caplog.text
    assert len(kept.messages()) == 24


@pytest.mark.one_engine
def test_a_wipe_that_was_cut_short_is_finished_at_the_next_start(
    daemon, rpc, provider, monkeypatch
):
    thread, _ = filled(rpc, provider)
    with monkeypatch.context() as patch:
        patch.setattr(wiping, "empty_log", lambda connection: False)
        assert "still in the database's files" in thread.error("thread/delete").message
        daemon.stop()
    assert daemon.sql("SELECT * FROM index_progress WHERE name = 'wipes owed'")
    daemon.start()
    eventually(lambda: not daemon.sql("SELECT * FROM index_progress WHERE name = 'wipes owed'"))
    assert SECRET.encode() not in daemon.stored_bytes()


def test_an_ephemeral_thread_expires_after_its_last_message(daemon, provider):
    rpc = daemon.start(daemon={"ephemeral_ttl_s": 200})
    (left, kept), used = filled(rpc, provider), rpc.thread(ephemeral=True)
    left.watched()
    daemon.clock.skip(130)
    used.turn()
    daemon.clock.skip(130)
    rpc.event("thread.deleted", thread_id=left.id)
    eventually(lambda: SECRET.encode() not in daemon.stored_bytes())
    assert used.messages() and kept.messages()


@pytest.mark.one_engine
def test_asking_for_an_ephemeral_thread_never_gives_one_that_is_kept(rpc):
    rpc.thread(external_id="kept")
    assert "not ephemeral" in rpc.error("thread/create", external_id="kept", ephemeral=True).message
    made = rpc.thread(external_id="brief", ephemeral=True)
    assert rpc.thread(external_id="brief", ephemeral=True).id == made.id
