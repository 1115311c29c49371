"""The terms of a text, which stored indexes depend on."""

import hashlib
import random

import pytest

from sessiond.core import former_words, languages, scripts, search_query, stop_words, words

_CHARACTERS = "aAIs1 _=.'\"*\n\0é\u0301\u0338İıß½\u2019\u3000猫我かकि한\u1161\u064eبשׁйΣςก"


def test_english_terms_are_those_that_earlier_releases_stored():
    text = "The CAFE\u2019s snake_case ﬁles—went\u00a0to x2 \ud800 " + "k" * 65
    expected = ["cafe", "snake", "case", "file", "go", "x2", "k" * 64, "k"]
    assert words.terms(text) == words.index_terms(text).split() == expected
    assert former_words.joined_terms(text).split() == expected


def test_stored_terms_do_not_change_without_a_rebuild():
    lists = [*stop_words.LATIN.values(), stop_words.OTHER_SCRIPTS, stop_words.UNSPACED]
    texts = [" ".join(text.split()) for text in (*lists, stop_words.ALSO_ENGLISH, _CHARACTERS)]
    digests = [
        hashlib.sha256("\n".join(map(to_terms, texts)).encode()).hexdigest()[:12]
        for to_terms in (former_words.joined_terms, words.index_terms)
    ]
    assert digests == ["7f5ddff3c010", "898f68ef6884"]


def test_any_text_is_found_by_each_term_of_itself_and_as_a_phrase(monkeypatch):
    monkeypatch.setattr(words, "_CACHED_PIECES", 50)
    rng = random.Random(0)
    for _ in range(300):
        text = "".join(rng.choices(_CHARACTERS, k=30))
        asked = words.query_terms(text)
        assert words.matching(text, asked) == set(asked), text
        quoted = search_query.parse('"' + text.replace('"', " ")[: rng.randint(1, 30)])
        if quoted.has_phrases_in(text):
            assert words.matching(text, quoted.required) == set(quoted.required), text
        whole = search_query.parse('"' + text.replace('"', " ") + '"')
        assert whole.has_phrases_in(text), text


@pytest.mark.parametrize(
    "word", ["running", "happiness", "generalizations", "libraries", "bought", "hoping", "Häusern"]
)
def test_a_word_is_found_at_every_letter_that_is_typed(word):
    for length in range(3, len(word) + 1):
        assert words.matching(word, search_query.parse(word[:length]).terms), word[:length]


@pytest.mark.parametrize(
    "text",
    ["The war made my son die inside", "I met José in Los Angeles", "hat die pour", "os.path de"],
)
def test_english_is_not_taken_for_another_language(text):
    assert languages.guess(text) == ()
    assert words.query_terms(text) == words.terms(text)


def test_another_languages_stem_finds_no_english_word():
    assert not words.matching("We grow corn and are kind", words.query_terms("corner Kinder"))


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("STRASSE", "Straße"),
        ("İSTANBUL", "istanbul"),
        ("ΟΔΟΣ", "οδός"),
        ("Łódź", "lodz"),
        ("٢٠", "20"),
    ],
)
def test_case_and_marks_are_folded(one, other):
    assert scripts.fold(one) == scripts.fold(other)
