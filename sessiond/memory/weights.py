"""The weights of recall's two small models. `python -m benchmarks.fit_recall` prints them.

`gate.py` and `reranking.py` say what each feature is. Each has one table for recall by words, and
one for recall with an embedder.
"""

GATE_BY_WORDS = {
    "coverage": 0.65,
    "rare_words": 3.04,
    "names_a_speaker": 3.08,
    "shares_a_name": 2.53,
    "bias": -3.85,
    "is_a_question": 1.65,
    "is_their_own": 0.92,
    "looks_back": 3.11,
    "cites_a_talk": 1.04,
    "asks_of_their_own": 0.71,
    "is_an_order": -2.54,
    "details": -2.68,
    "length": -1.41,
    "is_a_follow_up": -0.53,
}
GATE_BY_MEANING = {
    "coverage": 0.01,
    "rare_words": 1.97,
    "names_a_speaker": 3.4,
    "shares_a_name": 2.66,
    "standing": -0.02,
    "fact_standing": 0.33,
    "bias": -1.92,
    "is_a_question": 2.2,
    "is_their_own": 1.19,
    "looks_back": 2.73,
    "cites_a_talk": 1.47,
    "asks_of_their_own": 1.6,
    "fact_for_advice": 1.69,
    "is_an_order": -2.59,
    "details": -2.55,
    "length": -1.27,
    "is_a_follow_up": -0.47,
}
ORDER_BY_WORDS = {
    "score": 3.61,
    "own_words": -0.09,
    "length": -0.05,
    "by_the_user": -0.21,
    "first_person": 0.27,
    "asks": -0.58,
    "opens_a_thread": 1.2,
    "tells_when": 0.41,
    "tells_when_as_asked": 0.69,
    "counts_as_asked": 0.86,
    "by_a_named_speaker": 0.41,
    "in_the_period": 0.45,
}
ORDER_BY_MEANING = {
    "score": 3.37,
    "own_words": 0.05,
    "length": -0.06,
    "by_the_user": -0.27,
    "first_person": 0.14,
    "asks": -0.67,
    "opens_a_thread": 1.31,
    "tells_when": 0.44,
    "tells_when_as_asked": 0.67,
    "counts_as_asked": 0.73,
    "by_a_named_speaker": 0.3,
    "in_the_period": 0.53,
    "standing": 0.29,
}
