"""Asks a model whether an extracted fact will last. No I/O.

Told to note only what lasts, a small model still notes "The user is ironing". Asked about that one
line, it mostly knows better.
"""

from sessiond.core.text import escape, without_reasoning
from sessiond.memory import comparison, topics
from sessiond.memory.extraction import Fact, names_and_numbers
from sessiond.providers.types import Prompt

_SYSTEM = (
    "Say whether each note about a user belongs in their long-term profile. "
    "Answer lasting or passing."
)
_EXAMPLES = (
    ("The user works as a welder.", "lasting"),
    ("The user is washing the dishes.", "passing"),
    ("The user goes rowing.", "lasting"),
    ("The user has a cold coffee.", "passing"),
    ("The user has a Gaggia espresso machine.", "lasting"),
    ("The user is annoyed.", "passing"),
    ("The user has diabetes.", "lasting"),
    ("The user has fixed the bug.", "passing"),
    ("The user dislikes olives.", "lasting"),
    ("The user has a parrot.", "lasting"),
    ("The user is out of milk.", "passing"),
    ("The user is flying to Peru in May.", "lasting"),
)


def question(fact: Fact) -> Prompt | None:
    """Return the question about a fact, or None if its words already show that it matters."""
    is_settled = (
        fact.is_doubtful
        or fact.kind == "learning"
        or topics.topics(fact.text)
        or names_and_numbers(fact.text)
        or comparison.tells_of_an_ending(fact.text)
    )
    return None if is_settled else Prompt(_SYSTEM, escape(fact.text), examples=_EXAMPLES)


def is_passing(answer: str) -> bool:
    """Read the model's answer. Anything but a plain "passing" leaves the fact as it is."""
    return without_reasoning(answer).lower().lstrip(' \n*"').startswith("passing")
