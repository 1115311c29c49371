"""Projects: who sees which memories and messages, and what a change of scope or memory does."""

import json
import random
import re
import sqlite3
from contextlib import closing
from dataclasses import replace

import pytest

from examples.dict_backend import DictBackend
from tests.support.learning import block, extracted, listed, notes, texts
from tests.support.provider import use
from tests.support.samples import assistant, text_of, user
from tests.support.waiting import eventually

pytestmark = pytest.mark.both_engines

PLACES = {None: "Quito", "work": "Oslo", "novel": "Lima"}
SIGHTS = [
    ({}, {"Quito"}),
    ({"scope": "work"}, {"Quito", "Oslo"}),
    ({"scope": "work", "isolated": True}, {"Oslo"}),
    ({"scope": "new"}, {"Quito"}),
]
QUESTION = "Where did I say my passport was renewed?"


class KnowsNoScopes(DictBackend):
    """As a released backend that reads a rule's fields, and never calls its `weight`."""

    async def top(self, identity, rule, limit):
        return await super().top(identity, replace(rule, scopes=None), limit)

    async def search(self, identity, query, status, rule, limit):
        return await super().search(identity, query, status, replace(rule, scopes=None), limit)


def places(value):
    return set(re.findall("Quito|Oslo|Lima", json.dumps(value)))


def told(rpc, place, **params):
    thread = rpc.thread(**params)
    thread.append([user(f"My passport was renewed in {place}"), assistant("ok")])
    return thread


def asked(thread, provider, text=QUESTION):
    assert thread.turn(text)["status"] == "completed"
    return provider.last()


@pytest.mark.parametrize("backend", [None, f"{__name__}:KnowsNoScopes"])
def test_memories_appear_only_in_their_scope(daemon, provider, backend):
    rpc = daemon.start(daemon={"memory_backend": backend})
    for scope, place in PLACES.items():
        rpc("memory/add", text=f"Passport is from {place}", scope=scope, pinned=scope == "novel")
    for sight, wanted in SIGHTS:
        provider.script(use(("memory", {"action": "recall", "text": "passport"})))
        thread = rpc.thread(**sight)
        request = asked(thread, provider)
        assert places(block(request)) == places(text_of(request, "tool")) == wanted
        assert places(request) == places(rpc("memory/list", **sight)) == wanted
        for method in ("memory/search", "memory/recall"):
            assert places(rpc(method, query="passport", **sight)) == wanted
        thread("thread/delete")
    every = listed(rpc, all_scopes=True)
    assert [(each["scope"], each["tags"]) for each in every] == [
        (s, ["non-inferable"]) for s in PLACES
    ]
    assert rpc("memory/export")["memories"] == every


@pytest.mark.parametrize("backend", [None, f"{__name__}:KnowsNoScopes"])
def test_another_scopes_many_memories_crowd_none_out(daemon, backend):
    rpc = daemon.start(daemon={"memory_backend": backend})
    for number in range(3):
        rpc("memory/add", text=f"Bees in hive {number} live in Oslo", scope="work", confidence=0.1)
        rpc(
            "memory/import",
            memories=[{"text": f"Bees {number} {n}", "scope": "novel"} for n in range(20)],
        )
    assert len(rpc("memory/search", query="bees", scope="work", limit=3)["memories"]) == 3
    pages = [rpc("memory/list", scope="work", limit=2)]
    pages.append(rpc("memory/list", scope="work", limit=2, cursor=pages[0]["next_cursor"]))
    assert [[m["text"][13] for m in page["memories"]] for page in pages] == [["0", "1"], ["2"]]
    assert pages[1]["next_cursor"] is None


@pytest.mark.parametrize("embedder", [None, "lab/vectors"])
def test_messages_appear_only_in_their_scope_however_many_are_elsewhere(daemon, provider, embedder):
    provider.embed = lambda text: [float("passport" in text), len(text) % 7 / 20, 0.1]
    rpc = daemon.start(memory={"embedder": embedder})
    for scope, place in PLACES.items():
        told(rpc, place, scope=scope)
    rpc.thread(scope="novel").append([user(f"passport renewed, Lima {n}") for n in range(300)])
    eventually(lambda: not rpc("daemon/status")["pending_embeddings"])
    for sight, wanted in SIGHTS:
        assert places(rpc("history/search", query="passport", **sight)) == wanted
        assert places(rpc("memory/recall", query="passport", **sight)) == wanted
        thread = rpc.thread(**sight)
        assert places(asked(thread, provider)) == wanted
        thread("thread/delete")
    assert "Lima" in places(rpc("history/search", query="passport", all_scopes=True))


def test_learning_goes_to_the_threads_scope_and_changes_no_other(rpc, provider):
    rpc("memory/add", text="The user lives in Quito")
    thread = rpc.thread(scope="work")
    (learned,) = extracted(thread, provider, "I moved to Oslo", "The user lives in Oslo")
    extracted(thread, provider, "Well, I keep bees", "The user keeps bees")
    extracted(rpc.thread(), provider, "Well, I keep bees", "The user keeps bees")
    provider.script(use(("memory", {"action": "remember", "text": "I like tea"})))
    thread.turn("I like tea")
    assert texts(rpc) == ["The user lives in Quito", "The user keeps bees"]
    assert len(texts(rpc, scope="work", isolated=True)) == 3
    assert block(asked(rpc.thread(scope="work"), provider)).count("bees") == 1

    assert rpc("memory/edit", memory_id=learned, tags=["home"])["scope"] == "work"
    newer = rpc("memory/supersede", memory_id=learned, text="Lives in Lima")["memory_id"]
    assert rpc("memory/why", memory_id=newer)["memory"]["scope"] == "work"
    provider.script(use(("memory", {"action": "forget", "id": newer})))
    assert "No memory has that id" in text_of(asked(rpc.thread(), provider, "Forget it"), "tool")


def test_a_move_takes_effect_at_the_next_turn_here_and_elsewhere(daemon, rpc, provider):
    rpc("memory/add", text="Was born in Lima", scope="novel")
    moving, other = told(rpc, "Oslo", scope="novel"), rpc.thread(scope="novel")
    assert "Lima" in block(asked(moving, provider, "hi"))
    assert "Oslo" in notes(asked(other, provider))[0]
    assert moving("thread/update", scope="work", isolated=True)["scope"] == "work"
    assert "Oslo" not in places(asked(other, provider, "hi"))
    moving = daemon.restart().on(moving)
    assert "Lima" not in places(asked(moving, provider, "hi"))
    assert moving.reasons() == ["start", "memory"]
    assert "Oslo" in places(asked(moving.rpc.thread(scope="work"), provider))
    assert not moving("thread/update", scope=None)["isolated"]


def test_a_fork_shows_what_it_shares_in_its_own_scope(rpc, provider):
    source = told(rpc, "Oslo", scope="work")
    fork = rpc.on(source("thread/fork")["thread_id"])
    assert fork("thread/get")["scope"] == "work"
    fork("thread/update", scope="novel")

    def check():
        (hit,) = rpc("history/search", query="passport", scope="novel")["hits"]
        (recalled, *_) = rpc("memory/recall", query="passport", scope="novel")["hits"]
        assert hit["thread_id"] == recalled["thread_id"] == fork.id
        assert not places([rpc(m, query="passport") for m in ("history/search", "memory/recall")])

    check()
    source("thread/delete")
    check()


def test_a_sub_agent_stays_in_its_parents_scope(daemon, provider):
    rpc = daemon.start(agent={"subagents": ["default"]})
    provider.script(use(("delegate_task", {"goal": "Find the passport in Oslo"})), "Found", "Done")
    parent = rpc.thread(scope="work")
    parent.turn()
    parent("thread/update", scope="novel")
    child = rpc.on(rpc("thread/list", parent_id=parent.id)["threads"][0]["thread_id"])
    assert child("thread/get")["scope"] == "novel"
    assert child.error("thread/update", scope="work").kind == "conflict"
    assert not rpc("history/search", query="passport", scope="work")["hits"]


def test_a_thread_does_not_move_without_its_sub_agents(daemon, provider, caplog):
    if daemon.url:
        pytest.skip("The fault is planted with SQLite's own trigger.")
    rpc = daemon.start(agent={"subagents": ["default"]})
    provider.script(use(("delegate_task", {"goal": "Find the passport"})), "Found", "Done")
    parent = rpc.thread(scope="work")
    parent.turn()
    with closing(sqlite3.connect(daemon.database)) as database:
        database.execute(
            "CREATE TRIGGER stay BEFORE UPDATE OF scope ON threads WHEN new.parent_id NOT NULL "
            "AND new.scope = 'novel' BEGIN SELECT raise(ABORT, 'stay'); END"
        )
    assert parent.error("thread/update", scope="novel")
    caplog.clear()
    assert daemon.restart().on(parent)("thread/get")["scope"] == "work"


def test_a_sub_agent_is_as_isolated_as_its_parent(daemon, provider):
    rpc = daemon.start(agent={"subagents": ["default"]})
    provider.script(use(("delegate_task", {"goal": "Find the passport"})), "Found", "Done")
    parent = rpc.thread(scope="work", isolated=True)
    parent.turn()
    child = rpc.on(rpc("thread/list", parent_id=parent.id)["threads"][0]["thread_id"])
    assert child("thread/get")["isolated"]
    for change, isolated in [
        ({"isolated": False}, False),
        ({"isolated": True}, True),
        ({"scope": None}, False),
    ]:
        parent("thread/update", **change)
        assert child("thread/get")["isolated"] == isolated
        assert rpc("thread/list", parent_id=parent.id)["threads"][0]["isolated"] == isolated


def test_what_is_said_while_memory_is_off_stays_out_of_it(daemon, rpc, provider):
    rpc("memory/add", text="Keeps bees")
    thread = told(rpc, "Quito")
    assert "bees" in block(asked(thread, provider, "hi"))
    thread("thread/update", memory=False)
    request = asked(thread, provider, "My passport was renewed in Oslo")
    assert not block(request) and '"memory"' not in json.dumps(request["tools"])
    assert not places(rpc("memory/recall", query="passport"))

    thread("thread/update", memory=True)
    assert "bees" in block(asked(thread, provider, "My passport was renewed in Lima"))
    assert places(rpc("memory/recall", query="passport")) == {"Quito", "Lima"}
    assert places(rpc("history/search", query="passport")) == {"Quito", "Oslo", "Lima"}
    provider.defaults["small"] = "None"
    thread("memory/extract", again=True)
    assert places([r["messages"][-1] for r in provider.requests("small")]) == {"Quito", "Lima"}
    daemon.cli("db", "check")
    thread("thread/delete")
    daemon.cli("db", "check")


def test_a_thread_has_its_own_instructions_and_can_change_its_agent(daemon, provider):
    rpc = daemon.start(
        agent={"instructions": "Be brief."},
        agents={"poet": {"instructions": "Rhyme.", "model": "lab/big"}},
    )
    thread = rpc.thread(instructions="Answer in Dutch.")
    assert "Be brief.\n\n" in (system := text_of(asked(thread, provider), "system"))
    assert "Answer in Dutch." in system and "Dutch" not in str(rpc.thread().request())
    thread("thread/update", agent="poet", instructions="Answer in Welsh.")
    system = text_of(asked(thread, provider), "system")
    assert re.findall("brief|Dutch|Rhyme|Welsh", system) == ["Rhyme", "Welsh"]
    assert rpc.on(thread("thread/fork")["thread_id"])("thread/get")["instructions"]
    thread("thread/update", instructions=None)
    assert "Welsh" not in text_of(asked(thread, provider), "system")
    assert thread.error("thread/update", agent="pote").kind == "not_found"


@pytest.mark.one_engine
def test_what_makes_no_sense_is_refused(rpc):
    refusals = [
        rpc.error("thread/create", isolated=True),
        rpc.thread().error("thread/update", isolated=True),
        rpc.error("memory/list", isolated=True),
        rpc.error("memory/add", text="x", tags=["sessiond:scope=work"]),
    ]
    assert all(each.kind == "invalid_params" and "scope" in str(each) for each in refusals)


@pytest.mark.parametrize("recall_ms", [20_000, 0])
def test_a_newly_pinned_memory_reaches_an_open_thread_once_and_moves_no_prefix(
    daemon, provider, recall_ms
):
    rpc = daemon.start(memory={"recall_each_turn_ms": recall_ms, "block_max_tokens": 40})
    rpc("memory/add", text="Does not fit " * 20, pinned=True)
    thread = rpc.thread(scope="work")
    before = asked(thread, provider, "hi")["messages"]
    rpc("memory/add", text="Works in Lima", scope="novel", pinned=True)
    rpc("memory/add", text="Works in Quito")
    rpc("memory/pin", memory_id=rpc("memory/add", text="Works in Oslo")["memory_id"])
    asked(thread, provider, "hi")
    request = asked(thread, provider, "hi")
    assert request["messages"][: len(before)] == before and thread.reasons() == ["start"]
    (note,) = notes(request)
    assert places(note) == {"Oslo"} and "fit" not in note


@pytest.mark.one_engine
def test_an_identitys_subscribers_hear_of_each_change_to_a_memory(rpc):
    rpc("identity/subscribe")
    rpc("memory/add", text="Is someone else", identity="bo")
    first = rpc("memory/add", text="Keeps bees", scope="work")["memory_id"]
    rpc("memory/pin", memory_id=first)
    second = rpc("memory/supersede", memory_id=first, text="Keeps goats")["memory_id"]
    rpc("memory/forget", memory_id=second)
    assert [
        (e["memory_id"], e["action"], e["memory"] and e["memory"]["scope"]) for e in rpc.events
    ] == [
        (first, "added", "work"),
        (first, "pinned", "work"),
        (second, "added", "work"),
        (first, "superseded", "work"),
        (second, "forgotten", None),
        (first, "forgotten", None),
    ]


def test_scopes_and_instructions_are_exported_and_purged(daemon, rpc, home):
    own = {
        "scope": "work",
        "isolated": True,
        "instructions": "The code is zx81-tulip-77",
        "auto_title": True,
    }
    thread = told(rpc, "Oslo", **own)
    rpc("memory/add", text="Was born in Lima", scope="work")
    daemon.cli("export", "--output", str(home / "all.jsonl"))
    daemon.cli("import", str(home / "all.jsonl"), "--identity", "bo")
    (copy,) = rpc("thread/list", identity="bo")["threads"]
    assert own.items() <= copy.items()
    assert not listed(rpc, identity="bo") and listed(rpc, identity="bo", scope="work")
    rpc("identity/delete", identity="bo")
    thread("thread/redact", secret="zx81-tulip-77")
    assert b"tulip" not in daemon.stored_bytes()
    thread("thread/redact", secret="sessiond:scope")
    assert not listed(rpc) and listed(rpc, scope="work")


@pytest.mark.one_engine
@pytest.mark.parametrize("seed", range(3))
def test_after_any_moves_and_forks_a_search_finds_just_what_is_in_sight(rpc, seed):
    chance, scopes, threads = random.Random(seed), [None, "a", "b"], {}
    for number in range(25):
        name = chance.choice(list(threads)) if threads else None
        match chance.choice(["new", "new", "fork", "move", "delete"]) if name else "new":
            case "new":
                thread = rpc.thread(scope=(scope := chance.choice(scopes)))
                thread.append([user(f"passport x{number}x")])
                threads[thread.id] = (scope, f"x{number}x")
            case "fork":
                threads[rpc.on(name)("thread/fork")["thread_id"]] = threads[name]
            case "move":
                rpc.on(name)("thread/update", scope=(scope := chance.choice(scopes)))
                threads[name] = (scope, threads[name][1])
            case "delete":
                rpc.on(name)("thread/delete")
                del threads[name]
        scope = chance.choice(scopes)
        isolated = bool(scope) and chance.random() < 0.5
        wanted = {word for own, word in threads.values() if own == scope or not (own or isolated)}
        for method in ("history/search", "memory/recall"):
            hits = rpc(method, query="passport", scope=scope, isolated=isolated, limit=50)["hits"]
            assert {hit["text"].split()[-1] for hit in hits} == wanted


@pytest.mark.parametrize(("scope", "wanted"), [(None, {"Oslo"}), ("work", {"Oslo", "Lima"})])
def test_a_correction_stays_in_its_scope_when_the_message_has_left(rpc, provider, scope, wanted):
    thread, reader = rpc.thread(scope="work"), rpc.thread(scope=scope)
    reader.turn()
    said = "My passport was renewed in Oslo"
    (memory_id,) = extracted(thread, provider, said, "The user's passport was renewed in Oslo")
    thread("thread/update", scope=None)
    assert "Oslo" in notes(asked(reader, provider))[0]
    rpc("memory/supersede", memory_id=memory_id, text="The passport was renewed in Lima")
    assert places(asked(reader, provider, "hi")) == wanted


@pytest.mark.one_engine
def test_a_question_from_while_memory_was_off_is_not_learned_with_its_answer(rpc, provider):
    thread = rpc.thread(memory=False)
    thread.append([user("Hello"), assistant("Where do you live, since you left Oslo?")])
    thread("thread/update", memory=True)
    extracted(thread, provider, "In Lima")
    assert places([r["messages"][-1] for r in provider.requests("small")]) == {"Lima"}
