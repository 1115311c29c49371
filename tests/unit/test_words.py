"""The terms of a text, which stored indexes depend on."""

import random

from sessiond.core import words


def test_terms_are_those_that_earlier_releases_stored():
    text = "The CAFÉ\u2019s snake_case ﬁles—went\u00a0to 我养猫, x2 \ud800 " + "k" * 65
    expected = ["cafe", "snake", "case", "file", "go", "我养", "养猫", "x2", "k" * 64, "k"]
    assert words.terms(text) == expected


def test_cutting_at_ascii_separators_and_caching_change_no_term(monkeypatch):
    monkeypatch.setattr(words, "_CACHED_PIECES", 50)
    rng = random.Random(0)
    for _ in range(500):
        text = "".join(
            rng.choices("aAIs1 _=.'\n\0é\u0301\u0338İß½\u2019\u3000猫かकि한\u1161", k=30)
        )
        assert words.terms(text) == [words._stem(word) for word in words._words(text)]
