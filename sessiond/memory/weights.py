"""The weights of recall's two small models. `python -m benchmarks.fit_recall` prints them.

`gate.py` and `reranking.py` say what each feature is. Each has one table for recall by words, and
one for recall with an embedder.
"""

GATE_BY_WORDS = {
    "coverage": 0.65,
    "rare_words": 3.05,
    "names_a_speaker": 3.07,
    "shares_a_name": 2.51,
    "bias": -3.87,
    "is_a_question": 1.65,
    "is_their_own": 0.92,
    "looks_back": 3.1,
    "cites_a_talk": 1.04,
    "asks_of_their_own": 0.71,
    "is_an_order": -2.53,
    "details": -2.7,
    "length": -1.4,
    "is_a_follow_up": -0.52,
}
GATE_BY_MEANING = {
    "coverage": 0.04,
    "rare_words": 1.95,
    "names_a_speaker": 3.4,
    "shares_a_name": 2.75,
    "standing": -0.03,
    "fact_standing": 0.33,
    "bias": -1.93,
    "is_a_question": 2.23,
    "is_their_own": 1.2,
    "looks_back": 2.72,
    "cites_a_talk": 1.46,
    "asks_of_their_own": 1.57,
    "fact_for_advice": 1.68,
    "is_an_order": -2.6,
    "details": -2.55,
    "length": -1.25,
    "is_a_follow_up": -0.49,
}
ORDER_BY_WORDS = {
    "score": 3.62,
    "own_words": -0.1,
    "length": -0.04,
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
    "score": 3.38,
    "own_words": 0.05,
    "length": -0.07,
    "by_the_user": -0.27,
    "first_person": 0.14,
    "asks": -0.67,
    "opens_a_thread": 1.3,
    "tells_when": 0.44,
    "tells_when_as_asked": 0.67,
    "counts_as_asked": 0.72,
    "by_a_named_speaker": 0.3,
    "in_the_period": 0.53,
    "standing": 0.28,
}
