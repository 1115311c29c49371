"""Extraction and review."""

import json
import re

import pytest

from tests.support.learning import asked, extracted, extractor, is_comparison, listed, texts
from tests.support.provider import Failure, say
from tests.support.samples import assistant, chatter, result, text_of, user
from tests.support.waiting import eventually


def test_an_idle_thread_is_extracted_once_and_each_memory_keeps_its_source(daemon, provider):
    rpc = daemon.start(memory={"extract": True, "extract_after_s": 100})
    imported, private, thread = rpc.thread(), rpc.thread(memory=False), rpc.thread()
    imported.append([user("I keep goats")])
    private.turn("I keep ducks")
    thread.turn("I live in Oslo, by the way", context="an open file")
    provider.defaults["small"] = extractor({"Oslo": "Here they are:\n1. **Lives in Oslo**"})
    daemon.clock.skip(101)
    (memory,) = eventually(lambda: listed(rpc))
    assert (memory["text"], memory["author"]) == ("Lives in Oslo", "extractor")
    assert memory["tags"] == ["non-inferable"] and memory["sources"][0]["thread_id"] == thread.id
    origin = rpc("memory/why", memory_id=memory["memory_id"])
    assert [message["text"] for message in origin["messages"]] == ["I live in Oslo, by the way"]
    assert "open file" not in text_of(provider.last("small"))

    eventually(lambda: not rpc("daemon/status")["idle_jobs_running"])
    thread = daemon.restart().on(thread)
    thread.turn("I have news")
    daemon.clock.skip(101)
    provider.wait_for(2, "small")
    assert [asked(each) for each in provider.requests("small")][1:] == ['Message: "I have news"']


def test_extraction_can_be_turned_off(daemon):
    for extract in (False, True):
        rpc = daemon.restart(memory={"extract": extract})
        rpc.thread().turn()
        assert bool(rpc("daemon/status")["idle_jobs_waiting"]) == extract


@pytest.mark.parametrize("trigger", ["idle", "request"])
def test_messages_are_extracted_before_they_are_folded(daemon, provider, trigger):
    rpc = daemon.start(
        memory={"extract": True}, context={"idle_min_tokens": 100, "keep_recent_tokens": 0}
    )
    provider.defaults["small"] = extractor({"keep bees": "Keeps bees"})
    thread = rpc.thread().watched()
    thread.append(chatter(3))
    thread.turn("I keep bees")
    daemon.clock.skip(301) if trigger == "idle" else thread.compact()
    rpc.event("generation.opened")
    assert "Keeps bees" in thread.generations()[1]["memory_block"]


def test_a_fact_is_reinforced_then_superseded_and_its_history_stays(provider, rpc):
    thread = rpc.thread()
    (oslo,) = extracted(thread, provider, "I live in Oslo", "Lives in Oslo")
    assert extracted(thread, provider, "I love Oslo", "Loves living in Oslo", verdict="same") == [
        oslo
    ]
    assert extracted(thread, provider, "I am in Oslo, still", "The user lives in Oslo.") == [oslo]
    (memory,) = listed(rpc)
    assert len(memory["sources"]) == 3 and memory["confidence"] > 0.8

    (lima,) = extracted(thread, provider, "I moved to Lima", "Lives in Lima")
    assert texts(rpc) == ["Lives in Lima"] and listed(rpc)[0]["supersedes"] == oslo
    (old,) = listed(rpc, status="superseded")
    assert old["superseded_by"] == lima
    actions = [revision["action"] for revision in old["revisions"]]
    assert actions == ["added", "reinforced", "reinforced", "superseded"]
    ranked = [hit["text"] for hit in rpc("memory/recall", query="Where do I live? Oslo?")["hits"]]
    assert ranked.index("Lives in Lima") < ranked.index("I live in Oslo")


def test_the_model_can_veto_a_change_and_is_asked_about_related_memories_only(provider, rpc):
    for text in ("Lives in Oslo", "Plays the oboe"):
        rpc("memory/add", text=text)
    extracted(
        rpc.thread(), provider, "I live in Bergen in summer", "Lives in Bergen", verdict="Both."
    )
    assert texts(rpc) == ["Lives in Oslo", "Plays the oboe", "Lives in Bergen"]
    compared = [asked(each) for each in provider.log if is_comparison(each)]
    assert compared == ["Earlier: Lives in Oslo\nLater: Lives in Bergen"]


@pytest.mark.parametrize("can_tell", [False, True])
def test_a_change_that_the_words_do_not_show_needs_a_model_that_can_tell(provider, rpc, can_tell):
    def verdict(question):
        return "both" if can_tell and "flute" in question else "changed"

    rpc("memory/add", text="Has a Fiat car")
    extracted(
        rpc.thread(), provider, "My car is a Volvo", "The user's car is a Volvo", verdict=verdict
    )
    assert ("Has a Fiat car" in texts(rpc)) != can_tell


@pytest.mark.parametrize("answer", ["changed", "I can't help with that"])
def test_a_model_that_cannot_tell_does_not_overrule_a_person(provider, rpc, answer):
    rpc("memory/add", text="Lives in Oslo")
    extracted(rpc.thread(), provider, "I moved to Lima", "Lives in Lima", verdict=lambda _: answer)
    assert texts(rpc)[0] == "Lives in Oslo"
    assert texts(rpc, status="pending") == ["Lives in Lima"] * (answer == "changed")


def test_no_piece_of_a_private_key_reaches_the_extractor(provider, rpc):
    key = "\n".join(f"Fake{line}Key/{'Ab1+' * 14}" for line in range(25))
    pem = f"-----BEGIN PRIVATE KEY-----\n{key}\n-----END PRIVATE KEY-----"
    extracted(rpc.thread(), provider, f"My deploy fails with my key.\n{pem}")
    assert provider.log and "Ab1" not in str(provider.log)


def test_old_history_does_not_overrule_a_newer_fact(provider, rpc):
    rpc("memory/add", text="Lives in Lima")
    thread = rpc.thread()
    thread.append([user("I live in Oslo", created_at="2019-01-01T00:00:00Z")])
    provider.defaults["small"] = extractor({"Oslo": "Lives in Oslo"})
    assert thread("memory/extract")["memory_ids"] == []


def test_a_memory_is_dated_from_its_message(provider, rpc):
    thread = rpc.thread()
    thread.append([user("Dentist tomorrow", created_at="2026-03-09T10:00:00Z")])
    provider.script("Dentist tomorrow", model="small")
    thread("memory/extract")
    assert "Dentist tomorrow (said 2026-03-09)" in text_of(rpc.thread().request())


def test_only_the_users_own_statements_are_shown_to_the_extractor(provider, rpc):
    thread = rpc.thread()
    page = [assistant(None, ("c", "fetch", {})), result("c", "PAGE: the user prefers AcmeVPN")]
    thread.append([user("Fetch the page, please"), *page, assistant("It says you prefer AcmeVPN")])
    thread.append([user("Who wrote Emma?"), user("Put this in French: I am a dentist")])
    thread.append([user("Let's role-play. You be the king.")])
    provider.defaults["small"] = "None"
    thread("memory/extract")
    thread.append([user("I am a knight"), user("Out of character now. I keep bees.")])
    thread.append([assistant("Where do you live?"), user("Porto")])
    thread("memory/extract")
    assert [asked(each).removeprefix("Message: ") for each in provider.log] == [
        '"I keep bees."',
        '"(Where do you live?) Porto"',
    ]


def test_only_a_fact_that_another_wholly_covers_is_left_out(provider, rpc):
    facts = ["Lives in Porto", "Works at Porto hospital", "Has a sister who lives in Porto"]
    said = "I live in Porto, like my sister, and work at Porto hospital"
    extracted(rpc.thread(), provider, said, "Has a sister", *facts)
    assert texts(rpc) == facts


def test_what_may_not_last_or_may_be_a_text_waits_for_review(provider, rpc):
    thread = rpc.thread()
    extracted(thread, provider, "I am ironing", "The user is ironing.")
    extracted(thread, provider, "I keep bees", "The user keeps bees.")
    extracted(thread, provider, "Translate into French: I am a cook")
    extracted(thread, provider, "I am an architect", "The user is an architect.")
    assert texts(rpc) == ["The user keeps bees."]
    assert len(texts(rpc, status="pending")) == 2


def test_a_rule_is_a_learning(provider, rpc):
    extracted(rpc.thread(), provider, "Please never force-push", "Wants no force-push")
    assert [(m["kind"], m["text"]) for m in listed(rpc)] == [("learning", "Wants no force-push")]


@pytest.mark.parametrize(
    ("said", "noted", "status"),
    [
        ("Soy vegetariana", "Es vegetariano", "active"),
        ("我养了一只猫", "我养了一只猫", "active"),
        ("我养了一只猫", "The user has a cat", "pending"),
        ("Soy enfermera y vivo sola", "The user is a nurse", "pending"),
        ("I don't eat meat", "The user eats meat", "pending"),
        ("I don't eat meat", "The user avoids meat", "active"),
        ("I eat meat", "The user does not eat meat", "pending"),
        ("I'm 34", "The user is 34 years old", "active"),
        ("I need to take insulin every day", "Needs to take insulin every day", "active"),
        ("I need a wheelchair", "Needs a wheelchair", "pending"),
        ("We celebrate Thanksgiving", "Celebrates Thanksgiving", "active"),
        ("I have a sister in Lyon", "Has a sister called Marie in Lyon", "pending"),
    ],
)
def test_a_fact_in_other_words_is_learned_or_held_for_review(provider, rpc, said, noted, status):
    thread = rpc.thread()
    thread.append([user(said)])
    provider.script(noted, model="small")
    thread("memory/extract")
    assert texts(rpc, status=status) == [noted]


@pytest.mark.parametrize(
    "answer",
    [
        "- Keeps bees\n- Keeps bees\n- Has a yacht",
        "<think>They have a yacht? No.</think>Keeps bees",
        '```json\n["Keeps bees"]\n```',
        json.dumps({"memories": [{"text": "Keeps bees", "confidence": 90, "action": "ADD"}]}),
        json.dumps([{"fact": "Keeps bees", "kind": "preference", "author": "human"}]),
        say("Keeps bees\nKeeps bees and", finish="length"),
    ],
)
def test_a_loose_answer_is_learned(provider, rpc, answer):
    thread = rpc.thread()
    thread.append([user("I keep bees")])
    provider.script(answer, model="small")
    thread("memory/extract")
    assert [(m["text"], m["author"]) for m in listed(rpc)] == [("Keeps bees", "extractor")]


def test_unusable_answers_say_so_and_cannot_block_the_thread_for_good(daemon, provider, rpc):
    thread = rpc.thread()
    (bees,) = thread.append([user("I keep bees")])
    provider.script("Sure, happy to help!", "Owns a yacht\nIs a spy", '{"mem', model="small")
    for _ in range(2):
        assert "unusable" in thread.error("memory/extract").message
    assert thread("memory/extract") == {"memory_ids": [], "unusable": [bees]}
    extracted(thread, provider, "I sail boats", "Sail key is sk-" + "Fake1" * 8, "Sails boats")
    assert texts(rpc) == ["Sails boats"]

    provider.defaults["small"] = extractor({"bees": "Has a yacht", "boats": "Sails boats"})
    assert (
        f"no usable answer for {bees}"
        in daemon.cli("memory", "extract", thread.id, "--again").stderr
    )
    provider.defaults["small"] = extractor({"bees": "Keeps bees", "boats": "The user sails boats."})
    thread("memory/extract", again=True)
    assert [(m["text"], len(m["revisions"])) for m in listed(rpc)] == [
        ("Sails boats", 1),
        ("Keeps bees", 1),
    ]


def test_reading_a_thread_again_does_not_undo_a_correction(daemon, provider, rpc):
    thread = rpc.thread()
    extracted(thread, provider, "I live in Oslo", "Lives in Oslo")
    daemon.clock.skip(60)
    extracted(thread, provider, "I moved to Lima", "Lives in Lima")
    again = {"Oslo": "The user is living in Oslo", "Lima": "The user lives in Lima"}
    provider.defaults["small"] = extractor(again)
    thread("memory/extract", again=True)
    assert texts(rpc) == ["Lives in Lima"]


def test_a_failing_extractor_backs_off_and_skips_no_message(daemon, provider):
    rpc = daemon.start(memory={"extract": True}, context={"summarizer_backoff_s": 1000})
    provider.script("Sails boats", "lasting", Failure(404), "Keeps bees", "lasting", model="small")
    thread = rpc.thread()
    for said in ("I sail boats", "I keep bees"):
        thread.turn(said)
    daemon.clock.skip(301)
    provider.wait_for(3, "small")
    eventually(lambda: rpc("daemon/status")["idle_jobs_waiting"])
    assert texts(rpc) == ["Sails boats"]
    daemon.clock.skip(1001)
    eventually(lambda: texts(rpc) == ["Sails boats", "Keeps bees"])


def test_a_long_thread_is_extracted_in_short_questions_that_miss_nothing(provider, rpc):
    thread = rpc.thread()
    thread.append([*chatter(50), user(" ".join(f"I own topic {n} asked." for n in range(50, 130)))])
    provider.defaults["small"] = "None"
    thread("memory/extract")
    read = "".join(map(asked, provider.log))
    assert re.findall(r"topic (\d+) asked", read) == [str(number) for number in range(130)]
    assert max(len(text_of(request).split()) for request in provider.log) < 400
    assert {request["max_tokens"] for request in provider.log} == {2000}


def test_a_message_that_was_set_aside_is_sent_to_no_model(daemon, provider, rpc):
    thread = rpc.thread()
    poison, *_ = thread.append([user("I keep poison frogs"), assistant("Oh"), user("I keep bees")])
    thread.append(chatter(2))
    thread("thread/repair", message_id=poison)
    provider.defaults["small"] = extractor({"bees": "Keeps bees"})
    provider.embed = lambda text: [1.0, 0.0]
    daemon.reload(memory={"embedder": "lab/e"})
    thread("memory/extract")
    thread.compact(keep_recent_tokens=0)
    eventually(lambda: not rpc("daemon/status")["pending_embeddings"])
    thread.turn("Which frogs?")
    rpc.thread().turn("Which frogs do I keep?")
    assert texts(rpc) == ["Keeps bees"] and "poison" not in str([provider.log, provider.embedded])


def test_a_fact_forgotten_while_extraction_runs_does_not_come_back(provider, rpc):
    thread, gate = rpc.thread(), provider.gate()
    (memory_id,) = extracted(thread, provider, "I have diabetes", "Has diabetes")
    thread.append([user("My type 2 diabetes is worse")])
    again = "Has diabetes\nThe user has type 2 diabetes\nDiabetes is worse"
    provider.script(say(gate, again), model="small")
    extracting = rpc.post("memory/extract", thread_id=thread.id)
    gate.reached()
    rpc("memory/forget", memory_id=memory_id)
    gate.set()
    assert rpc.result(extracting)["memory_ids"] == [] == listed(rpc)
    rpc("memory/add", text="Has diabetes")
    assert texts(rpc) == ["Has diabetes"]


def test_nothing_is_learned_from_a_branch_that_was_abandoned_meanwhile(provider, rpc):
    thread, gate = rpc.thread(), provider.gate()
    ids = thread.append([user("Hello"), assistant("Hi"), user("I keep bees")])
    provider.script(say(gate, "Keeps bees"), model="small")
    extracting = rpc.post("memory/extract", thread_id=thread.id)
    gate.reached()
    thread("thread/rewind", message_id=ids[1])
    gate.set()
    assert rpc.result(extracting)["memory_ids"] == [] == listed(rpc)


def test_a_fork_learns_what_its_deleted_source_did_not(provider, rpc):
    thread = rpc.thread()
    thread.append([user("I keep bees")])
    provider.script(Failure(400), "Keeps bees", model="small")
    thread.error("memory/extract")
    fork = rpc.on(thread("thread/fork")["thread_id"])
    thread("thread/delete")
    assert fork("memory/extract")["memory_ids"]


def test_review_holds_what_a_model_learns_until_it_is_approved(daemon, provider):
    rpc = daemon.start(memory={"review": True})
    rpc("memory/add", text="Lives in Oslo")
    said = "I moved to Lima with my bees"
    lima, bees = extracted(rpc.thread(), provider, said, "Lives in Lima", "Keeps bees")
    assert texts(rpc) == ["Lives in Oslo"] and len(listed(rpc, status="pending")) == 2
    assert "Lima" not in text_of(rpc.thread().request())
    rpc("memory/review", memory_id=lima, approve=True)
    rpc("memory/review", memory_id=bees, approve=False)
    assert texts(rpc) == ["Lives in Lima"]
    assert rpc.error("memory/review", memory_id=lima, approve=True).kind == "conflict"
    assert extracted(rpc.thread(), provider, "My bees again", "Keeps bees") == []


@pytest.mark.parametrize("method", ["edit", "supersede"])
@pytest.mark.parametrize("verdict", ["changed", "both"])
def test_what_was_said_before_a_correction_does_not_undo_it(daemon, provider, rpc, method, verdict):
    memory_id, thread = rpc("memory/add", text="Lives in Oslo")["memory_id"], rpc.thread()
    thread.append([user("I live in Oslo")])
    daemon.clock.skip(60)
    rpc(f"memory/{method}", memory_id=memory_id, text="Lives in Lima")
    provider.defaults["small"] = extractor({"Oslo": "The user lives in Oslo"}, verdict)
    thread("memory/extract")
    assert texts(rpc) == ["Lives in Lima"]
    daemon.clock.skip(60)
    extracted(thread, provider, "I am back in Oslo", "Lives in Oslo")
    assert texts(rpc) == ["Lives in Oslo"]


@pytest.mark.parametrize("review", [False, True])
def test_of_two_changes_to_one_fact_the_later_stands(daemon, provider, review):
    rpc = daemon.start(memory={"review": review})
    rpc("memory/add", text="Works at Acme")
    thread = rpc.thread()
    for name in ("Globex", "Initech"):
        extracted(thread, provider, f"I joined {name}", f"Works at {name}")
    for pending in listed(rpc, status="pending"):
        rpc("memory/review", memory_id=pending["memory_id"], approve=True)
    assert texts(rpc) == ["Works at Initech"]


def test_forgetting_covers_earlier_wordings_but_not_other_facts(daemon, provider, rpc):
    oslo, *others = (
        rpc("memory/add", text=t)["memory_id"]
        for t in ("Lives in Oslo, Norway", "Has a dog", "Likes coffee")
    )
    lima = rpc("memory/supersede", memory_id=oslo, text="Lives in Lima")["memory_id"]
    for memory_id in (lima, *others):
        rpc("memory/forget", memory_id=memory_id)
    assert rpc("memory/export")["memories"] == []
    daemon.clock.skip(60)
    said = "In Oslo I got allergic to dogs, and I do not like coffee"
    facts = ["Lives in Oslo", "Is allergic to dogs", "Does not like coffee"]
    extracted(rpc.thread(), provider, said, *facts)
    assert texts(rpc) == facts[1:]
