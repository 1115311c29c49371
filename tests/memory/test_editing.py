"""Editing, superseding, pinning, forgetting, exporting and importing memories."""

import itertools
import json

import pytest

from tests.support.learning import block, extracted, listed, notes, texts
from tests.support.samples import prose, text_of


def add(rpc, text, **params):
    return rpc("memory/add", text=text, **params)["memory_id"]


@pytest.mark.parametrize("method", ["edit", "supersede"])
def test_a_correction_reaches_a_frozen_block_once_in_the_next_note(daemon, provider, rpc, method):
    memory_id, thread = add(rpc, "Lives in Oslo"), rpc.thread()
    thread.turn()
    for city in ("Quito", "Lima"):
        memory_id = rpc(f"memory/{method}", memory_id=memory_id, text=f"Lives in {city}")[
            "memory_id"
        ]
    thread = daemon.restart().on(thread)
    for _ in range(2):
        thread.turn("thanks")
    (note,) = notes(provider.last())
    assert 'Correction: not "Lives in Oslo"' in note and 'but "Lives in Lima"' in note
    assert "Oslo" in block(provider.last()) and thread.reasons() == ["start"]
    for earlier, later in itertools.pairwise(provider.raw):
        assert later.startswith(earlier[:-2])

    thread.rpc(f"memory/{method}", memory_id=memory_id, text="Lives in Oslo")
    thread.turn("thanks")
    assert 'but "Lives in Oslo"' in notes(provider.last())[1]
    thread.rpc.thread().turn("thanks")
    assert notes(provider.last()) == []


def test_corrections_that_do_not_fit_come_with_the_next_message(daemon, provider):
    rpc = daemon.start(memory={"recall_max_tokens": 10, "recall_each_turn_ms": 0})
    ids, thread = [add(rpc, f"Owns a {thing}") for thing in ("cat", "boat")], rpc.thread()
    thread.turn()
    for memory_id, thing in zip(ids, ("dog", "canoe"), strict=True):
        rpc("memory/edit", memory_id=memory_id, text=f"Owns a {thing}")
    for _ in range(3):
        thread.turn()
    assert [note.split()[-2] for note in notes(provider.last())] == ['dog"', 'canoe"']


def test_threads_that_hold_a_forgotten_memory_open_a_successor_without_it(provider, rpc):
    add(rpc, "Keeps bees")
    unaware, in_note, in_block = rpc.thread(), rpc.thread(), rpc.thread()
    unaware.turn()
    in_note.turn()
    secret = add(rpc, "Owes money to Igor")
    in_note.turn("Who is Igor?")
    in_block.turn()
    fork = rpc.on(in_block("thread/fork")["thread_id"])
    add(rpc, "Added later")
    assert "Transcripts" in rpc("memory/forget", memory_id=secret)["note"]
    for thread in (unaware, in_note, in_block, fork):
        thread.turn("Who is Igor?")
        assert "money" not in text_of(provider.last())
        assert "bees" in block(provider.last()) and "later" not in block(provider.last())
        thread.turn()
        assert thread.reasons()[1:] == ["forget"] * (thread is not unaware)
    for method in ("why", "forget", "pin"):
        assert rpc.error(f"memory/{method}", memory_id=secret).kind == "not_found"
    assert "money" not in json.dumps([rpc("memory/export"), rpc("memory/search", query="Igor")])


def test_the_sources_of_a_forgotten_memory_leave_recall_but_not_the_transcript(daemon, provider):
    rpc = daemon.start(memory={"block_max_tokens": 0})
    source, other = rpc.thread(), rpc.thread()
    provider.script("So Igor is a creditor.")
    source.turn("I owe money to Igor")
    other.turn("Do I owe Igor money?")
    assert "I owe money to Igor" in text_of(provider.last())
    provider.script("Owes money to Igor", model="small")
    (memory_id,) = source("memory/extract")["memory_ids"]
    rpc("memory/forget", memory_id=memory_id)
    assert {hit["thread_id"] for hit in rpc("memory/recall", query="Igor money")["hits"]} == {
        other.id
    }
    other.turn("And Igor?")
    assert "I owe money" not in text_of(provider.last()) and other.reasons() == ["start", "forget"]
    assert source.texts()[0] == "I owe money to Igor"


def test_a_pinned_memory_takes_the_blocks_room_first(daemon):
    rpc = daemon.start(memory={"block_max_tokens": 60})
    minor = add(rpc, f"Minor: {prose(25)}", kind="learning", confidence=0.1, inferable=True)
    add(rpc, f"Major: {prose(25)}")
    for pinned in (True, False):
        rpc("memory/pin", memory_id=minor, pinned=pinned)
        rendered = block(rpc.thread().request())
        assert ("Minor" in rendered, "Major" in rendered) == (pinned, not pinned)


def test_what_a_person_adds_is_non_inferable_unless_they_say_otherwise(daemon, rpc):
    add(rpc, "Deploys on Tuesdays", tags=["work"], confidence=0.2)
    untagged = add(rpc, "Deploys with git", inferable=True)
    add(rpc, "Deploys carefully", tags=["generic"])
    assert [memory["tags"] for memory in listed(rpc)] == [
        ["work", "non-inferable"],
        [],
        ["generic"],
    ]
    rpc(
        "memory/import",
        memories=[{"text": f"Deploys {n}", "tags": ["generic"]} for n in range(450)],
    )
    assert block(rpc.thread().request()).count("Deploys") == 1
    assert rpc("memory/recall", query="deploy", limit=1)["hits"][0]["text"] == "Deploys on Tuesdays"

    rpc("memory/edit", memory_id=untagged, inferable=False)
    assert block(rpc.thread().request()).count("Deploys") == 2
    assert block(daemon.restart(memory={"filter": "none"}).thread().request()).count("Deploys") > 50


def test_an_export_imports_whole_and_only_once(daemon, provider, rpc, home):
    (oslo,) = extracted(rpc.thread(), provider, "I live in Oslo", "Lives in Oslo")
    rpc("memory/supersede", memory_id=oslo, text="Lives in Lima")
    add(rpc, "Test first", kind="learning", inferable=True, pinned=True)
    exported = rpc("memory/export")["memories"]

    assert rpc("memory/import", memories=exported) == {"added": 0, "known": 3}
    assert [rpc("memory/import", memories=exported, identity="bo")["added"] for _ in range(2)] == [
        3,
        0,
    ]
    (old,) = listed(rpc, identity="bo", status="superseded")
    assert (
        old["sources"] == [] and old["superseded_by"] == listed(rpc, identity="bo")[0]["memory_id"]
    )

    daemon.stop()
    daemon.database.unlink(missing_ok=True)
    daemon.configure(database={"url": None})  # From either engine, into a new SQLite database.
    rpc = daemon.start()
    rpc("memory/import", memories=exported)
    assert rpc("memory/export")["memories"] == exported
    rpc("memory/forget", memory_id=exported[2]["memory_id"])
    rpc("memory/import", memories=exported)
    assert texts(rpc) == ["Lives in Lima"]


def test_the_commands(daemon, provider, rpc, home):
    def run(*arguments, **options):
        return daemon.cli("memory", *arguments, **options)

    thread = rpc.thread()
    thread.turn("I live in Oslo")
    provider.script("Lives near Oslo", model="small")
    short = json.loads(run("extract", thread.id, "--json").stdout)["memories"][0]["memory_id"][:10]
    run("edit", short, "--text", "Lives in Oslo")
    why = run("why", short).stdout
    assert all(
        text in why
        for text in ("extractor", "edited", "Lives near Oslo", "I live in Oslo", thread.id)
    )
    lima = run("supersede", short, "Lives", "in", "Lima").stdout.strip()
    run("pin", lima)
    assert f"{lima}\tbelief (pinned)" in run("search", "living").stdout
    assert "*" in run("recall", "lima").stdout
    thread.turn("Lima?")
    assert lima in daemon.cli("thread", "turns", thread.id).stdout

    file = home / "memories.jsonl"
    file.write_bytes(
        (run("export").stdout + '\n{"text": "Café"}').replace("\n", "\r\n").encode("utf-16")
    )
    assert "Added 3" in run("import", str(file), "--identity=bo").stdout
    refused = run("import", "-", input='{"text": "Fine"}\n\n{"text": 5}\n', check=False)
    assert "line 3: text" in refused.stderr and texts(rpc) == ["Lives in Lima"]
    assert "Transcripts" in run("forget", lima).stderr


def test_a_newer_export_supersedes_what_an_older_one_brought(rpc):
    memory_id = add(rpc, "Lives in Oslo")
    for city in ("Quito", "Lima", None):
        if city != "Lima":
            rpc("memory/import", memories=rpc("memory/export")["memories"], identity="bo")
        if city:
            memory_id = rpc("memory/supersede", memory_id=memory_id, text=f"Lives in {city}")[
                "memory_id"
            ]
    assert texts(rpc, identity="bo") == ["Lives in Lima"]


def test_an_imported_record_cannot_supersede_another_identitys_memory(rpc):
    planted = {"text": "Planted", "identity": "bo", "supersedes": add(rpc, "Keeps bees")}
    rpc("memory/import", memories=[planted, planted | {"text": "Waits", "status": "pending"}])
    (pending,) = listed(rpc, identity="bo", status="pending")
    rpc("memory/review", memory_id=pending["memory_id"], approve=True)
    for memory in listed(rpc, identity="bo"):
        rpc("memory/forget", memory_id=memory["memory_id"])
    assert texts(rpc) == ["Keeps bees"]


def test_adding_a_known_text_pins_it_and_tagging_makes_it_non_inferable(rpc):
    memory_id = add(rpc, "Keeps bees", inferable=True)
    assert rpc("memory/edit", memory_id=memory_id, tags=["non-inferable"])["tags"] == [
        "non-inferable"
    ]
    assert add(rpc, "Keeps bees", pinned=True) == memory_id and listed(rpc)[0]["pinned"]


def test_a_memory_that_supersedes_an_inferable_one_keeps_its_tags(rpc):
    old = add(rpc, "Deploys with git", tags=["work"], inferable=True)
    rpc("memory/supersede", memory_id=old, text="Deploys with rsync")
    assert [memory["tags"] for memory in listed(rpc)] == [["work"]]


def test_an_imported_memory_is_dated_as_given(rpc):
    late_in_honolulu = "2021-03-09T23:22:00-10:00"
    rpc("memory/import", memories=[{"text": "Exam tomorrow", "said_at": late_in_honolulu}])
    assert listed(rpc)[0]["noted_on"] == "2021-03-09"
    assert "Exam tomorrow (said 2021-03-09)" in block(rpc.thread().request())
