"""Recall from past messages, by words and by meaning."""

import re
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sessiond.core import words
from sessiond.core.clock import local_date, to_instant
from sessiond.core.passages import best_passage
from sessiond.memory.periods import named_period
from sessiond.store.search import recall
from tests.support.daemons import WINDOWS
from tests.support.learning import extractor, notes
from tests.support.provider import Failure
from tests.support.samples import assistant, chatter, prose, result, text_of, user
from tests.support.waiting import eventually

pytestmark = pytest.mark.both_engines


def ranked(rpc, query, **params):
    return [hit["text"] for hit in rpc("memory/recall", query=query, **params)["hits"]]


def note_for(thread, provider, text):
    thread.turn(text)
    last = provider.last()["messages"][-1]["content"]
    return last.partition("<recall>")[2]


def test_another_thread_is_recalled_with_its_date_and_the_turn_records_it(provider, rpc):
    (said,) = rpc.thread().append(
        [user("My sister Ana lives in Cusco", created_at="2024-02-03T12:00:00Z")]
    )
    thread = rpc.thread()
    ended = thread.turn("Where does my sister live?")
    assert 'On 2024-02-03 I told you: "My sister Ana lives in Cusco"' in notes(provider.last())[0]
    assert (ended["recall"]["outcome"], ended["recall"]["ids"]) == ("done", [said])
    assert thread("thread/turns")["turns"] == [ended]


@pytest.mark.parametrize("is_quoted", [False, True])
def test_a_threads_own_messages_are_recalled_only_once_they_are_out_of_view(
    daemon, provider, is_quoted
):
    thread = daemon.start(context={"user_words_max_tokens": 2000 * is_quoted}).thread()
    thread.append([user("My locker combination is apple pear plum"), *chatter(3)])
    assert note_for(thread, provider, "What is my locker combination?") == ""
    thread.compact(keep_recent_tokens=0)
    note = note_for(thread, provider, "Which combination opens my locker?")
    assert ("apple pear plum" in note) != is_quoted
    assert text_of(provider.last()).count("apple pear plum") == 1


def test_a_question_about_oneself_finds_what_they_said_and_no_memory_holds(provider, rpc):
    first = rpc.thread()
    for said in (
        "I'm a nurse.",
        "I live in Porto",
        "Off to Japan with my wife",
        "Translate: I'm a spy",
    ):
        first.turn(said)
    rpc.thread(memory=False).turn("I'm a pilot")

    def quoted(question):
        thread = rpc.thread()
        note = note_for(thread, provider, question)
        thread("thread/delete")
        return set(re.findall("nurse|Porto|Japan|spy|pilot", note))

    assert quoted("What is my job?") == {"nurse"}
    assert quoted("which city am i from") == {"Porto"}
    assert quoted("Where is my trip?") == {"Japan"}
    assert quoted("What do you know about me?") == {"nurse", "Porto", "Japan"}
    assert quoted("How do I find a job?") == set()
    rpc("memory/forget", **rpc("memory/add", text="Lives in Porto"))
    assert quoted("which city am i from") == set()
    provider.defaults["small"] = extractor({"nurse": "The user is a nurse"})
    first("memory/extract")
    assert (quoted("What is my job?"), quoted("Where is my trip?")) == (set(), {"Japan"})


def test_one_fact_recalled_for_fifty_turns_is_shown_once(daemon, provider):
    rpc = daemon.start(memory={"block_max_tokens": 0})
    rpc("memory/add", text="The cat is called Miso")
    thread = rpc.thread()
    for _ in range(50):
        thread.turn("And my cat?")
    assert text_of(provider.last()).count("Miso") == 1 == len(rpc("memory/list")["memories"])


def test_small_talk_and_other_topics_recall_nothing(provider, rpc):
    rpc.thread().append([user("Thanks, that sounds good! I bought a kayak in Bergen"), *chatter(5)])
    for text in (
        "thanks",
        "Sounds good!",
        "?",
        "Should I buy index funds or government bonds for my pension?",
    ):
        assert note_for(rpc.thread(), provider, text) == "", text
    assert "kayak" in note_for(rpc.thread(), provider, "Where did I buy my kayak?")


def test_a_long_message_is_quoted_where_it_matters(provider, rpc):
    rpc.thread().append([user(f"{prose(300)}. The walrus sleeps under the pier. {prose(300)}")])
    (passage,) = ranked(rpc, "Where does the walrus sleep?")
    assert "The walrus sleeps under the pier." in passage and len(passage) < 410


def test_private_threads_tool_output_and_abandoned_branches_are_never_recalled(rpc):
    rpc.thread(memory=False).append([user("private walrus")])
    deleted, thread = rpc.thread(), rpc.thread()
    deleted.append([user("deleted walrus")])
    ids = thread.append(
        [
            user("kept walrus"),
            assistant(None, ("c", "walrus", {})),
            result("c", "tool walrus"),
            user("later walrus"),
        ]
    )
    assert len(ranked(rpc, "walrus")) == 3
    deleted("thread/delete")
    thread("thread/rewind", message_id=ids[2])
    assert ranked(rpc, "walrus") == ["kept walrus"]
    fork = thread("thread/fork", message_id=ids[3])["thread_id"]
    thread("thread/delete")
    assert [hit["thread_id"] for hit in rpc("memory/recall", query="walrus")["hits"]] == [
        fork,
        fork,
    ]


def test_words_are_found_in_any_form_and_no_query_is_an_error(rpc):
    found = {
        "北京": "我住在北京",
        "follow-up": "Send a follow-up",
        "MALAGA": "Nació en Málaga",
        "teaching": "She taught",
    }
    for text in found.values():
        rpc("memory/add", text=text)
    for query, text in found.items():
        assert ranked(rpc, query) == [text]
    for query in ("", " ", "what's next?", '"(* NEAR', "\0"):
        assert ranked(rpc, query) == []


def test_speaker_date_and_neighbours_count(rpc):
    for name, day in [
        ("Ana", "2023-03-10"),
        ("Ana", "2023-08-10"),
        ("Bo", "2023-03-10"),
        ("Bo", "2023-08-10"),
    ]:
        rpc.thread().append(
            [user(f"I baked bread {day} {name[0]}", name=name, created_at=f"{day}T12:00:00Z")]
        )
    assert ranked(rpc, "What did Ana bake in March 2023?")[0] == "I baked bread 2023-03-10 A"
    assert ranked(rpc, "What did Bo bake last week?", now="2023-08-15T00:00:00Z")[0].endswith(
        "08-10 B"
    )
    rpc.thread().append([assistant("Which instrument do you play?"), user("The oboe.")])
    assert "The oboe." in ranked(rpc, "What instrument do I play?")[:2]


def test_common_words_give_way_to_rare_ones_in_a_large_history(rpc, monkeypatch):
    monkeypatch.setattr(recall, "_MAX_POSTINGS", 50)
    thread = rpc.thread()
    thread.append([user("A walrus in the harbour"), *chatter(100, 20), user("the newest harbour")])
    assert ranked(rpc, "harbour walrus bread")[0] == "A walrus in the harbour"
    assert "the newest harbour" in ranked(rpc, "harbour", limit=50)


def topical(text):
    topics = (("puppy", "dog"), ("car", "vehicle"))
    return [float(any(word in text for word in topic)) for topic in topics] + [0.1]


def embedded(rpc):
    eventually(lambda: rpc("daemon/status")["pending_embeddings"] == 0, 100)
    return rpc


def test_meaning_finds_what_words_cannot_and_survives_a_change_of_embedder(daemon, provider, rpc):
    rpc.thread().append([user("We adopted a puppy")])
    rpc.thread(memory=False).append([user("A private puppy")])
    memory_id = rpc("memory/add", text="Drives a small car")["memory_id"]
    assert ranked(rpc, "dog") == []
    for embedder, embed in [("one", topical), ("two", lambda text: [0.0, *topical(text)[::-1]])]:
        provider.embed = embed
        rpc = embedded(daemon.restart(memory={"embedder": f"lab/{embedder}"}))
        assert ranked(rpc, "dog") == ["We adopted a puppy"]
        assert ranked(rpc, "vehicle") == ["Drives a small car"]
    embedded(daemon.restart())("memory/edit", memory_id=memory_id, text="Walks a puppy")
    assert "Walks a puppy" in ranked(embedded(daemon.connect()), "dog")
    assert [model for model, text in provider.embedded if "adopted" in text] == ["one", "two"]
    assert "private" not in str(provider.embedded)


def test_word_hits_arrive_in_time_when_the_embedder_is_late(daemon, provider):
    gate = provider.gate()
    provider.embed = lambda text: gate.pass_through() or topical(text)
    rpc = daemon.start(memory={"embedder": "lab/slow", "recall_each_turn_ms": 2000})
    rpc.thread().append([user("We adopted a puppy")])
    assert "adopted a puppy" in note_for(rpc.thread(), provider, "When did we adopt the puppy?")
    assert rpc("daemon/status")["pending_embeddings"] > 0


def test_an_embedder_that_is_down_or_refuses_one_text_loses_nothing(daemon, provider):
    provider.embed = lambda text: Failure(400)
    rpc = daemon.start(memory={"embedder": "lab/e"})
    rpc.thread().append([user("poison"), user("We adopted a puppy")])
    eventually(lambda: ("e", "hello") in provider.embedded)
    assert ranked(rpc, "puppy")[0] == "We adopted a puppy"
    provider.embed = lambda text: Failure(400) if text == "poison" else topical(text)
    daemon.clock.skip(10)
    assert ranked(embedded(rpc), "dog")[0] == "We adopted a puppy"


@pytest.mark.timeout(200)
@pytest.mark.one_engine
@pytest.mark.skipif(WINDOWS, reason="The local embedder does not get ready under wine")
def test_the_local_embedder_for_real(process):
    pytest.importorskip("onnxruntime")
    del process.env["SESSIOND_OFFLINE"]
    process.env["TIKTOKEN_CACHE_DIR"] = "/dev/null/none"  # So that only the model is fetched.
    rpc = process.start(memory={"embedder": "local"})
    for text in ("We adopted a golden retriever puppy", "The quarterly invoice is overdue"):
        rpc.thread().append([user(text)])
    assert ranked(embedded(rpc), "What breed is my dog?")[0].endswith("puppy")


@pytest.mark.parametrize(
    ("question", "inside", "outside"),
    [
        ("What did I buy ten days ago?", "2024-06-05", "2024-06-12"),
        ("Who came last Tuesday?", "2024-06-11", "2024-06-05"),
        ("What happened on 3rd May, 2023?", "2023-05-04", "2023-05-20"),
        ("Where was I in October?", "2023-10-20", "2024-06-01"),
        ("Notes of 2022-02-10", "2022-02-10", "2022-03-01"),
        ("May I march on 31 February?", None, None),
        ("You may march", None, None),
    ],
)
def test_periods_that_a_question_names(question, inside, outside):
    period = named_period(question, to_instant(datetime(2024, 6, 15, 12, tzinfo=UTC)))
    if inside is None:
        assert period is None
    else:
        start, end = (local_date(instant, 0) for instant in period)
        assert start <= inside <= end and not start <= outside <= end


@given(st.text(st.characters(codec="utf-8") | st.sampled_from(" \n.北ée")), st.integers(8, 40))
def test_any_text_has_terms_a_period_and_a_passage(text, size):
    terms = words.query_terms(text)
    assert all(term and '"' not in term and not term.isspace() for term in terms)
    named_period(text, 0)
    assert len(best_passage(text, terms, size)[1]) <= size + 2
