"""What a recall note holds for a message as people really put it, and when there is none."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sessiond.memory import asking, gate
from tests.support.learning import notes
from tests.support.samples import assistant, prose, user

pytestmark = pytest.mark.both_engines


def told(rpc, *texts, **fields):
    for text in texts:
        rpc.thread().append([user(text) | fields, assistant("ok")])


def note(thread, provider, text):
    thread.turn(text)
    return provider.last()["messages"][-1]["content"].partition("</recall>")[0].removesuffix(text)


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


@pytest.mark.parametrize("form", ["{paste}\n{question}", "{question}\n```\n{paste}\n```"])
def test_a_long_paste_is_searched_by_its_question(provider, rpc, form):
    told(rpc, "Our staging database listens on port 6544", "The worker timed out, I think")
    paste = "\n".join(f"12:00:{n:02} WARN worker {n} timed out after retry" for n in range(60))
    text = form.format(paste=paste, question="Which port does our staging database use?")
    found = note(rpc.thread(), provider, text)
    assert "6544" in found and "I think" not in found


def test_the_newer_of_two_facts_is_there_and_last(provider, rpc):
    told(rpc, "I moved to Ghent", created_at="2024-05-01T12:00:00Z")
    told(rpc, "I live in Porto", created_at="2023-02-01T12:00:00Z")
    assert re.findall("Porto|Ghent", note(rpc.thread(), provider, "Where do I live?")) == [
        "Porto",
        "Ghent",
    ]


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
