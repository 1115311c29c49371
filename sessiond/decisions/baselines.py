"""Two ways to decide with no model, for a real one to be measured against."""

import random
from collections.abc import Mapping
from contextlib import suppress

from sessiond.core import jsontext, user_patterns, words
from sessiond.core.decisions import Answer, Question


def by_rule(state: str, question: Question, rules: Mapping[str, str]) -> Answer:
    """Answer by the first rule that matches and names an option.

    Failing that, a yes-or-no question gets "no", and any other gets the option that has the most
    words in common with the state.
    """
    for pattern, key in rules.items():
        with suppress(TimeoutError):
            if key in question.options and user_patterns.is_found(f"(?i){pattern}", state):
                return Answer.bare(question, key)
    if question.head == "noul":
        return Answer.bare(question, "no")
    present = set(words.terms(state))

    def overlap(key: str) -> int:
        return len(present.intersection(words.terms(f"{key} {question.options[key] or ''}")))

    return Answer.bare(question, max(question.options, key=overlap))


def at_random(state: str, question: Question, seed: int) -> Answer:
    """Answer at random. The same seed and question always give the same answer."""
    chance = random.Random(jsontext.dumps([seed, state, question.text]))
    weights = {key: chance.expovariate(1) for key in question.options}
    return Answer.of_weights(weights, calibrated=False)
