"""The weights of recall's two small models. `python -m benchmarks.fit_recall` prints them.

`gate.py` and `reranking.py` say what each feature is. Each has one table for recall by words, and
one for recall with an embedder.
"""

GATE_BY_WORDS = {
    "coverage": 0.67,
    "rare_words": 3.04,
    "names_a_speaker": 3.06,
    "shares_a_name": 2.53,
    "shares_a_belonging": 1.71,
    "bias": -3.49,
    "is_a_question": 1.69,
    "is_their_own": 0.31,
    "looks_back": 3.03,
    "cites_a_talk": 1.16,
    "asks_of_their_own": 0.31,
    "is_an_order": -2.43,
    "details": -2.58,
    "length": -1.39,
    "is_a_follow_up": -0.52,
}
GATE_BY_MEANING = {
    "coverage": 0.02,
    "rare_words": 1.94,
    "names_a_speaker": 3.39,
    "shares_a_name": 2.71,
    "shares_a_belonging": 0.82,
    "standing": -0.02,
    "fact_standing": 0.33,
    "bias": -1.92,
    "is_a_question": 2.25,
    "is_their_own": 1.0,
    "looks_back": 2.67,
    "cites_a_talk": 1.51,
    "asks_of_their_own": 1.64,
    "fact_for_advice": 1.67,
    "is_an_order": -2.56,
    "details": -2.53,
    "length": -1.26,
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
    "score": 3.39,
    "own_words": 0.03,
    "length": -0.07,
    "by_the_user": -0.27,
    "first_person": 0.14,
    "asks": -0.66,
    "opens_a_thread": 1.33,
    "tells_when": 0.44,
    "tells_when_as_asked": 0.68,
    "counts_as_asked": 0.72,
    "by_a_named_speaker": 0.31,
    "in_the_period": 0.54,
    "standing": 0.29,
}
