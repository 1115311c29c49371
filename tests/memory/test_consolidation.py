"""Merging, settling and retiring memories while their owner is idle."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.support.learning import extractor, is_comparison, listed, texts
from tests.support.provider import say
from tests.support.samples import billed, text_of
from tests.support.waiting import eventually

pytestmark = pytest.mark.both_engines

DAY_S = 86_400


def learned(rpc, *facts, author="extractor", **more):
    """Each is said a day after the one before, and the last today."""
    now = datetime.now(UTC)
    records = [
        {"text": text, "author": author, "said_at": (now - timedelta(days_ago)).isoformat(), **more}
        for days_ago, text in zip(reversed(range(len(facts))), facts, strict=True)
    ]
    rpc("memory/import", memories=records)
    ids = {memory["text"]: memory["memory_id"] for memory in listed(rpc)}
    return [ids[text] for text in facts]


def actions(rpc, memory_id):
    return [
        each["action"] for each in rpc("memory/why", memory_id=memory_id)["memory"]["revisions"]
    ]


def until(daemon, check):
    """Let minutes go by until it holds."""
    return eventually(lambda: daemon.clock.skip(40) or check(), pause=0.03)


def test_repeats_are_merged_with_no_model_and_forgetting_reaches_them_all(daemon, provider, rpc):
    first, second, *_ = learned(rpc, "Keeps bees", "The user keeps bees.", "Likes C", "Likes C++")
    thread = rpc.thread()
    thread.turn()
    until(daemon, lambda: len(listed(rpc)) == 3)
    assert texts(rpc) == ["The user keeps bees.", "Likes C", "Likes C++"]
    assert actions(rpc, first) == actions(rpc, second) == ["merged"]
    assert "merged" in daemon.cli("memory", "why", first).stdout
    thread.turn()
    assert "Correction" not in text_of(provider.last()) and provider.requests("small") == []

    rpc("memory/forget", memory_id=second)
    thread.turn()
    assert "bees" not in text_of(provider.last()) + str(rpc("memory/export"))


def test_the_later_of_two_contradictions_stands_and_each_pair_is_asked_about_once(daemon, provider):
    rpc = daemon.start(memory={"extract": True})
    provider.defaults["small"] = extractor({}, lambda q: "same" if "bees" in q else "changed")
    oslo, *_ = learned(rpc, "Lives in Oslo", "Keeps bees", "Lives in Lima", "Keeps honey bees")
    thread = rpc.thread()
    thread.turn()
    until(daemon, lambda: len(listed(rpc)) == 2)
    assert texts(rpc) == ["Lives in Lima", "Keeps honey bees"]
    assert actions(rpc, oslo) == ["superseded"]
    thread.turn()
    assert 'Correction: not "Lives in Oslo", but "Lives in Lima"' in text_of(provider.last())

    rpc = daemon.restart()
    learned(rpc, "Lives in Quito")
    until(daemon, lambda: "Lives in Lima" not in texts(rpc))
    assert sum(map(is_comparison, provider.log)) == 3


def test_a_second_job_is_no_contradiction(daemon, provider):
    rpc = daemon.start(memory={"extract": True})
    jobs = {"Acme": "Works at Acme", "Globex": "Works at Globex"}
    provider.defaults["small"] = extractor(jobs, lambda _: "changed")
    thread = rpc.thread()
    for said in ("I work at Acme", "I also work at Globex"):
        thread.turn(said)
    thread("memory/extract")
    learned(rpc, "Lives in Oslo", "Lives in Lima")
    until(daemon, lambda: "Lives in Oslo" not in texts(rpc))
    assert texts(rpc) == [*jobs.values(), "Lives in Lima"]


def test_what_has_passed_leaves_the_block_but_can_be_recalled(daemon, rpc):
    day = datetime.now(UTC) + timedelta(3)
    dentist = f"Dentist on {day.day} {day:%B}"
    memory_id, _ = learned(rpc, dentist, f"Birthday is on {day.day} {day:%B}")
    assert dentist in text_of(rpc.thread().request())
    daemon.clock.skip(5 * DAY_S)
    until(daemon, lambda: actions(rpc, memory_id) == ["retired"])
    sent = text_of(rpc.thread().request())
    assert dentist not in sent and "Birthday" in sent
    assert rpc("memory/recall", query="dentist")["hits"][0]["id"] == memory_id
    assert dentist not in text_of(daemon.restart(memory={"filter": "none"}).thread().request())


@pytest.mark.parametrize("whose", [{"author": "human"}, {"pinned": True}])
def test_what_a_person_wrote_or_pinned_is_never_overruled(daemon, provider, whose):
    rpc = daemon.start(memory={"extract": True})
    provider.defaults["small"] = extractor({})
    own = ["Lives in Oslo", "Dentist tomorrow", "Keeps bees", "Keeps the bees"]
    ids = learned(rpc, *own, **whose)
    learned(rpc, "The user keeps bees", "Works at Acme", "Lives in Lima", "Works at Globex")
    rpc.thread().turn()
    daemon.clock.skip(5 * DAY_S)
    until(daemon, lambda: texts(rpc) == [*own, "Lives in Lima", "Works at Globex"])
    assert [actions(rpc, each) for each in ids] == [[]] * 4


@pytest.mark.parametrize("hindrance", ["off", "no turn", "cap", None])
def test_no_model_is_asked_when_it_is_off_or_unused_or_capped(daemon, provider, caplog, hindrance):
    rpc = daemon.start(
        lab={"input_price": 1000.0, "output_price": 1.0},
        memory={"extract": True, "consolidate": hindrance != "off"},
        spending={"max_per_day": 1.0 if hindrance == "cap" else None},
    )
    provider.defaults["small"] = extractor({})
    provider.script(say("ok", usage=billed(5000)))
    if hindrance != "no turn":
        rpc.thread().turn()
    learned(rpc, "Lives in Oslo", "Lives in Lima", "Keeps bees", "Keeps the bees")
    if hindrance == "off":
        for _ in range(20):
            daemon.clock.skip(40)
            eventually(lambda: rpc("daemon/status"), pause=0.03)
    elif hindrance == "cap":
        until(daemon, lambda: "[memory:consolidate] will try again" in caplog.text)
    else:
        until(daemon, lambda: len(listed(rpc)) == (3 if hindrance else 2))
    assert len(listed(rpc)) == {"off": 4, None: 2}.get(hindrance, 3)
    assert bool(provider.requests("small")) == (hindrance is None)
