"""The rules, with no I/O, for what the user said of themselves and how facts relate."""

from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sessiond.core.memories import Memory
from sessiond.core.messages import Message
from sessiond.core.usage import Usage
from sessiond.memory import comparison, expiry, extraction
from sessiond.memory.comparison import Hint
from sessiond.providers.types import Reply


def shown(*said, minutes_apart=1):
    messages = [
        Message(f"msg_{at}", "user", "human", text, at * minutes_apart * 60_000, depth=at)
        for at, text in enumerate(said)
    ]
    return " ".join(excerpt.text for excerpt in extraction.excerpts(messages, 0))


@pytest.mark.parametrize(
    "said",
    [
        ["Who was the first spy in Rome?"],
        ["how do i become a spy"],
        ['How do you say "I am a spy" in Greek?'],
        ["Translate into French: I am a spy"],
        ["Translate into French: I am a cook", "And this one: I am a spy"],
        ["Traduce al inglés: soy una spy famosa"],
        ["Übersetze: Ich bin ein spy"],
        ["Proofread this email\n\nHello,\nI am a spy.\nRegards"],
        ["Nice. Can you trim this a little?\n\nI am a spy."],
        ["Hello,\nI am a spy.\nRegards\n\nCan you summarize that?"],
        ["I'll paste some sentences, translate each", "I am a spy"],
        ["Why does this fail?\n```\nme = 'I am a spy'\n```"],
        ["> I am a spy\nIs that true?"],
        ["Let's role-play", "I am a spy", "My spy car is parked outside"],
        ["Pretend you are a guard. I am a spy."],
        ["If I were a spy, where would I live?"],
        ["Write a story in the first person. I am a spy in it."],
        ["Here is a log\n" + "I am a spy and I say so. " * 200 + "\nWhat went wrong?"],
    ],
)
def test_what_is_not_the_users_own_word_is_not_shown(said):
    assert "spy" not in shown(*said)


@pytest.mark.parametrize(
    "said",
    [
        ["I'm a vet, what shoes are best?"],
        ["Is my vet surgery allowed to open on Sundays?"],
        ["Vet school starts in May"],
        ['My dog is called "Vet Junior" by the kids'],
        ["Translate 'good morning to you' into Dutch. I'm a vet in Ghent."],
        ["Let's role-play", "I am a spy", "Seriously though, I am a vet"],
        ["I'll paste some sentences, translate each", "I am a spy", "Thanks! I am a vet"],
        ["Is vet a protected title? That's what I am."],
        ["Here is the thing: I am a vet"],
        ["I work as a translator and a vet"],
        ["My sister wrote a book, and I am a vet"],
        ["Remember this: I am a vet"],
        ["Can you remember this?\nI am a vet"],
        ["Please note the following: I am a vet"],
        [
            "I like role-playing games",
            "Let's play chess",
            "My son loves pretend play",
            "I am a vet",
        ],
        ["Can you give me a summary of each option?", "I am a vet"],
        ["I'm a vet.\nI live in Porto.\nCan you fix my resume?"],
        ["I'm writing a novel.\nI am a vet"],
        ["My name is Roman\nI am a vet"],
        ["I translate for a vet"],
        ["Soy vet y vivo en Lima"],
        ["Я vet из Риги"],
    ],
)
def test_what_the_user_says_of_themselves_is_shown(said):
    assert "vet" in shown(*said).lower()


def doubted(*said):
    messages = [Message(f"msg_{at}", "user", "human", s, 0, depth=at) for at, s in enumerate(said)]
    return extraction.excerpts(messages, 0)[-1].sentences[-1].is_doubtful


@pytest.mark.parametrize(
    "said",
    [
        ["Translate into French: I am a cook", "I have a cat", "I am a spy"],
        ["tl;dr this post\n\nI am a cook", "and the reply\n\nWhy? I am a spy"],
        ["Could you proofread for a friend? I am a spy"],
        ["Give me the first line of a ghost story", "I am a spy"],
        ["You're a guard and I'm the prisoner", "Why am I here?", "Thanks. I am a spy"],
        ["Imagine a different life. I am a spy"],
    ],
)
def test_what_may_carry_on_a_text_or_a_game_is_doubted(said):
    assert doubted(*said)


@pytest.mark.parametrize(
    "said",
    [
        ["Translate into French: I am a cook", "Thanks. I am a vet"],
        ["Translate into French: I am a cook", "nice, I need it as I am a vet"],
        ["Translate into French: I am a cook", "What shoes last? I am a vet"],
        ["Give me the first line of a ghost story", "What is 2 + 2?", "I am a vet"],
        ["You're a guard and I'm the prisoner", "Seriously, I am a vet"],
        ["Imagine a different life", "I am a vet"],
    ],
)
def test_the_doubt_ends_when_the_user_moves_on(said):
    assert not doubted(*said)


def test_a_role_play_ends_with_a_long_pause():
    assert "vet" in shown("Let's role-play", "I am a vet", minutes_apart=90)


@given(
    st.lists(st.sampled_from(['"', "{", "]", "\n", "bees", "yacht", "None", "<think>", "\0", ":"]))
)
def test_any_answer_is_either_unusable_or_rests_on_the_users_words(pieces):
    (excerpt,) = extraction.excerpts([Message("msg_1", "user", "human", "I keep bees", 0)], 0)
    try:
        found = extraction.facts(Reply(" ".join(pieces), (), False, False, Usage()), excerpt)
    except extraction.Unusable:
        return
    assert all("bees" in fact.text and "\0" not in fact.text for fact in found)


def hint(old, said, new):
    earlier, later = (
        Memory(id=f"mem_{at}", identity="", text=text, created_at=at, said_at=at, noted_on="")
        for at, text in enumerate((f"The user {old}.", f"The user {new}."))
    )
    return next((each.hint for each in comparison.candidates(later, said, [earlier])), None)


@pytest.mark.parametrize(
    ("old", "said", "new"),
    [
        ("lives in Oslo", "I live in Lima", "lives in Lima"),
        ("lives in Oslo", "we are in Lima now", "is in Lima"),
        ("is a nurse", "I'm a plumber these days", "is a plumber"),
        ("works at Acme", "I quit, and work at Globex", "works at Globex"),
        ("owns a Fiat", "Swapped the Fiat for a Volvo", "has a Volvo"),
        ("has a son aged 6", "I misspoke, my son is 7", "has a son aged 7"),
        ("likes coffee", "I don't like coffee", "does not like coffee"),
        ("plays the oboe", "I gave up the oboe", "gave up the oboe"),
        ("is vegan", "I'm pescatarian now", "is pescatarian"),
        ("is allergic to nuts", "I mixed it up, the allergy is to soy", "is allergic to soy"),
        ("lives in Austria", "I moved to Australia", "lives in Australia"),
        ("has a cat", "My cat died", "had a cat that died"),
        ("is a nurse", "I'm done being a nurse. Started as a baker", "started as a baker"),
        ("has a son aged 6", "my son is 7 not 6", "has a son aged 7"),
    ],
)
def test_words_that_tell_of_a_change(old, said, new):
    assert hint(old, said, new) is Hint.REPLACED


@pytest.mark.parametrize(
    ("old", "said", "new"),
    [
        ("lives in Oslo", "My sister moved to Bath", "has a sister who lives in Bath"),
        ("lives in Oslo", "I live with two flatmates now", "lives with two flatmates"),
        ("works as a nurse", "I work nights now", "works nights"),
        ("works as a nurse", "I'm a father now", "is a father"),
        ("works as a nurse", "I left my keys at work", "left their keys at work"),
        ("works as a nurse", "I also work as a tutor", "works as a tutor"),
        ("has a greyhound", "We have a cat now", "has a cat"),
        ("owns a Subaru", "I changed the oil in my Subaru", "changed the oil in their Subaru"),
        ("is vegetarian", "I eat oats for breakfast now", "eats oats for breakfast"),
        ("is allergic to nuts", "I'm allergic to cats", "is allergic to cats"),
        ("is allergic to nuts", "Turns out I'm allergic to cats too", "is allergic to cats"),
        ("is studying geology", "I'm learning guitar now", "is learning guitar"),
        ("is allergic to nuts", "Turns out I'm allergic to shellfish", "is allergic to shellfish"),
        ("lives in Oslo", "I used to live in Lima", "used to live in Lima"),
        ("lives in Oslo", "I live in a flat", "lives in a flat"),
        ("lives in Oslo", "My landlord lives in Lima", "has a landlord who lives in Lima"),
        ("has a dog called Rex", "My cat died", "had a cat that died"),
        ("is vegan", "I'm vegan and don't drink", "is vegan and does not drink"),
        ("works at Acme", "I work at night", "works at night"),
        ("works as a nurse", "I switched to nights at work", "works nights"),
        ("works as a nurse", "I've been a runner since 2010", "is a runner"),
        ("works as a nurse", "I used to work as a waiter", "used to work as a waiter"),
        ("plays the piano", "I used to play football", "used to play football"),
        ("has a cat", "I have a dog, not a big one", "has a dog"),
        ("has a son aged 6", "My daughter is 9", "has a daughter aged 9"),
    ],
)
def test_words_that_tell_of_no_change(old, said, new):
    assert hint(old, said, new) is not Hint.REPLACED


@pytest.mark.parametrize(
    ("text", "last_day"),
    [
        ("Dentist on 3 March", "2026-03-03"),
        ("Has a flight booked on March 3rd, 2027", "2027-03-03"),
        ("Exam on 2026-02-20", "2026-02-20"),
        ("Has a dentist appointment on 5 January", "2027-01-05"),
        ("Is going to Japan in April", "2026-04-30"),
        ("Is away from 3 March to 9 March", "2026-03-09"),
        ("Has a lesson tomorrow", "2026-02-11"),
        ("Has an exam on Friday", "2026-02-13"),
        ("Tiene dentista el 3 de marzo", "2026-03-03"),
        ("Hat am 3. März einen Termin", "2026-03-03"),
        ("Birthday is on 3 March", None),
        ("Was born on 3 March 1990", None),
        ("Quit smoking on 3 March", None),
        ("Reads USA Today", None),
        ("Is allergic to nuts and flies to Rome next week", None),
        ("Graduated on 3 March", None),
        ("Pays tax on 3 March every year", None),
        ("Goes skiing in January", None),
        ("Plays bridge on Fridays", None),
        ("Corre por la mañana", None),
        ("Has a sister called April", None),
        ("Starts a new job on 3 March", None),
        ("Exam on 2026-13-45", None),
    ],
)
def test_the_day_on_which_a_memory_passes(text, last_day):
    assert expiry.last_day(text, date(2026, 2, 10)) == (last_day and date.fromisoformat(last_day))
