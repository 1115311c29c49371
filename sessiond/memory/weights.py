"""The weights of recall's two small models. `python -m benchmarks.fit_recall` prints them.

`gate.py` and `reranking.py` say what each feature is. Each has one table for recall by words, and
one for recall with an embedder.
"""

GATE_BY_WORDS = {
    "coverage": 0.74,
    "rare_words": 3.06,
    "names_a_speaker": 3.01,
    "shares_a_name": 2.52,
    "bias": -4.06,
    "is_a_question": 1.66,
    "is_their_own": 1.01,
    "looks_back": 3.17,
    "asks_of_their_own": 0.89,
    "is_an_order": -2.47,
    "details": -2.71,
    "length": -1.37,
    "is_a_follow_up": -0.51,
}
GATE_BY_MEANING = {"bias": 5.0}
ORDER_BY_WORDS = {
    "score": 3.59,
    "own_words": 0.08,
    "length": 0.14,
    "by_the_user": 0.16,
    "first_person": 0.22,
    "asks": -0.59,
    "opens_a_thread": 1.17,
    "tells_when": 0.41,
    "tells_when_as_asked": 0.69,
    "counts_as_asked": 0.85,
    "by_a_named_speaker": 0.42,
    "in_the_period": 0.46,
}
ORDER_BY_MEANING = {"score": 1.0}
