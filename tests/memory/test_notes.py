"""What a recall note holds for a message as people really put it, and when there is none."""

import re

import anyio
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from sessiond.core.memories import Hit
from sessiond.memory import asking, gate
from sessiond.memory.note import render_note
from sessiond.prompt.tokens import TokenCounter, estimate
from tests.support.learning import notes
from tests.support.samples import assistant, prose, user

pytestmark = pytest.mark.both_engines


def told(rpc, *texts, **fields):
    for text in texts:
        rpc.thread().append([user(text) | fields, assistant("ok")])


def note(thread, provider, text):
    thread.turn(text)
    return provider.last()["messages"][-1]["content"].partition("</recall>")[0].removesuffix(text)


def places(rpc, provider):
    return re.findall("Porto|Ghent|Monaco", note(rpc.thread(), provider, "Where do I live?"))


def test_each_part_of_a_question_finds_its_answer(provider, rpc):
    told(rpc, "I am allergic to peanuts", "My cat is called Biscuit", "The invoice is overdue")
    found = note(rpc.thread(), provider, "What am I allergic to, and what is my cat called?")
    assert "peanuts" in found and "Biscuit" in found and "invoice" not in found


def test_a_follow_up_is_searched_with_the_turn_before(provider, rpc):
    told(rpc, "Oskar's birthday is on 3 May")
    thread = rpc.thread()
    assert "3 May" in note(thread, provider, "When is Oskar's birthday?")
    told(rpc, "Ingrid's birthday is on 9 June")
    assert "9 June" in note(thread, provider, "and Ingrid's?")


@pytest.mark.parametrize(
    "form",
    [
        "{paste}\n{question}",
        "{question}\n```\n{paste}\n```",
        "{paste}\n\n{question}\nThanks!\nAnn",
        "Hi,\n\n{question}\n\n{paste}",
        "Can you check this log?\n{paste}\n{question}",
    ],
)
@pytest.mark.parametrize("lines", [8, 60])
def test_a_paste_is_searched_by_its_question(provider, rpc, form, lines):
    told(rpc, "Our staging database listens on port 6544", "The worker timed out, I think")
    paste = "\n".join(f"12:00:{n:02} WARN worker {n} timed out after retry" for n in range(lines))
    text = form.format(paste=paste, question="Which port does our staging database use?")
    found = note(rpc.thread(), provider, text)
    assert "6544" in found and "I think" not in found


def test_the_newer_of_two_facts_is_there_and_last(provider, rpc):
    told(rpc, "I moved to Ghent", created_at="2024-05-01T12:00:00Z")
    told(rpc, "I live in Porto", created_at="2023-02-01T12:00:00Z")
    assert places(rpc, provider) == ["Porto", "Ghent"]


def test_lines_are_grouped_by_date(provider, rpc):
    told(rpc, "My kayak is red", "My kayak leaks", created_at="2024-05-01T12:00:00Z")
    told(rpc, "I bought my kayak", created_at="2023-02-01T12:00:00Z")
    assert note(rpc.thread(), provider, "What did I say about my kayak?").splitlines()[-3:] == [
        '- On 2023-02-01 I told you: "I bought my kayak"',
        '- On 2024-05-01 I told you: "My kayak is red"',
        '- Then I told you: "My kayak leaks"',
    ]


def test_the_best_hit_is_quoted_at_length(provider, rpc):
    reply = f"{prose(200)}. For sourdough, {prose(120)}. Bake it at 245 degrees. {prose(200)}"
    rpc.thread().append([user("Any tips?"), assistant(reply)])
    assert "245" in note(rpc.thread(), provider, "What did you tell me about sourdough?")


def test_an_order_that_only_shares_words_gets_no_note(provider, rpc):
    told(rpc, "The area of my garden is small", "I drew a triangle for my niece")
    rpc.thread().turn("Calculate the area of a triangle with base 10 and height 5.")
    assert notes(provider.last()) == []
    assert "niece" in note(rpc.thread(), provider, "Who did I draw a triangle for?")


@pytest.mark.one_engine
def test_a_note_grows_with_confidence_up_to_its_cap():
    shares = [gate.share_of_cap(chance / 10, has_meaning=True) for chance in range(11)]
    assert shares == sorted(shares) and len(set(shares)) > 3
    assert (shares[4], shares[10]) == (0, 1)


@pytest.mark.one_engine
@given(st.text(), st.integers(1, 60), st.lists(st.text(), max_size=2))
def test_any_message_can_be_read_and_judged(text, times, before):
    asked = asking.read(text * times, before)
    assert len(asked.parts) <= 3
    assert 0 <= gate.confidence(asked, gate.Evidence()) <= 1


@pytest.mark.one_engine
@pytest.mark.parametrize(
    "asked", ["And what is my cat called?", "My cat, what did I say he is called?"]
)
def test_a_follow_up_may_change_the_subject(provider, rpc, asked):
    told(rpc, "Our staging database listens on port 6544", "My cat is called Biscuit")
    thread = rpc.thread()
    provider.script("Your staging database listens on port 6544.")
    assert "6544" in note(thread, provider, "Which port does our staging database listen on?")
    assert "Biscuit" in note(thread, provider, asked)


@pytest.mark.one_engine
@pytest.mark.parametrize(
    ("cap", "filler"),
    [(800, "今天天气很好，大家都去公园散步。"), (120, "so on. ")],
    ids=["dense", "small"],
)
def test_the_best_hit_is_cut_to_fit_a_small_cap_or_a_dense_script(daemon, provider, cap, filler):
    rpc = daemon.start(memory={"recall_max_tokens": cap})
    told(rpc, f"{filler * 200} My kayak is red. {filler * 200}")
    found = note(rpc.thread(), provider, "What colour did I say my kayak is?")
    assert "kayak is red" in found and estimate(found.partition("<recall>")[2]) <= cap


@pytest.mark.one_engine
def test_a_long_old_statement_leaves_room_for_the_newer_one(provider, rpc):
    told(rpc, f"{prose(100)}. I live in Porto. {prose(300)}", created_at="2023-02-01T12:00:00Z")
    told(rpc, "I moved to Ghent", created_at="2024-05-01T12:00:00Z")
    assert places(rpc, provider) == ["Porto", "Ghent"]


def test_later_talk_of_other_changes_does_not_bury_the_newer_fact(provider, rpc):
    told(rpc, "I live in Porto", "I moved to Ghent")
    later = ["I moved the file", "I moved it again", "Imagine a lottery win. I moved to Monaco"]
    rpc.thread().append(list(map(user, later + [f"I have a new idea, {n}" for n in range(45)])))
    assert places(rpc, provider) == ["Porto", "Ghent"]


@pytest.mark.one_engine
def test_a_change_that_is_forgotten_private_deleted_or_anothers_stays_out(provider, rpc):
    told(rpc, "I live in Porto", "I moved to Ghent")
    rpc("memory/forget", **rpc("memory/add", text="Moved to Ghent"))
    deleted = rpc.thread()
    for thread in (rpc.thread(memory=False), rpc.thread(identity="bo"), deleted):
        thread.append([user("I moved to Monaco")])
    deleted("thread/delete")
    assert places(rpc, provider) == ["Porto"]


@pytest.mark.one_engine
@given(st.lists(st.tuples(st.sampled_from("abc"), st.integers(1, 4))), st.integers(20, 80))
@example([("a", 1), ("b", 1), ("c", 1), ("a", 2), ("b", 3)], 56)
def test_a_note_keeps_to_its_cap_whatever_was_repeated_on_other_days(said, cap):
    hits = [
        Hit(f"msg_{n}", "message", text, 1.0, True, f"2024-05-0{day}", "the user")
        for n, (text, day) in enumerate(said)
    ]
    made = anyio.run(render_note, 0, [], hits, 0, cap, 1.0, True, TokenCounter())
    assert made is None or estimate(made.text) <= cap


def test_a_question_of_everyday_words_is_not_small_talk(provider, rpc):
    told(rpc, "I work at a bakery")
    assert not note(rpc.thread(), provider, "Did that work?").count("bakery")
    assert "bakery" in note(rpc.thread(), provider, "Where do I work?")
