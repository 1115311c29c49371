"""Questions for a decision model, and its answers. All three heads are a spread over options."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from sessiond.core.errors import InvalidAnswer

MAX_OPTIONS, MAX_LEVELS = 255, 10
MAX_STATE_CHARS = 100_000
"""About the 32,000 tokens that the hosted API takes."""
_TOLERANCE = 0.02


@dataclass(frozen=True)
class Question:
    """A question for a decision model: a choice, a yes or no ("noul"), or a score."""

    head: Literal["choice", "noul", "score"]
    text: str
    options: Mapping[str, str | None]
    """Each key, with its description."""

    @classmethod
    def noul(cls, statement: str) -> "Question":
        return cls("noul", statement, {"yes": None, "no": None})

    @classmethod
    def score(cls, text: str, levels: Sequence[str]) -> "Question":
        return cls("score", text, {str(place): level for place, level in enumerate(levels)})


@dataclass(frozen=True)
class Answer:
    """A decision model's choice, with a probability for each option."""

    choice: str
    probabilities: Mapping[str, float]
    calibrated: bool
    """False if the probabilities only stand in for a bare choice."""
    stated_confidence: float | None = None

    @classmethod
    def bare(cls, question: Question, choice: str) -> "Answer":
        """Make an uncalibrated answer that gives all the probability to one choice."""
        return cls(choice, {key: float(key == choice) for key in question.options}, False)

    @classmethod
    def of_weights(cls, weights: Mapping[str, float], calibrated: bool) -> "Answer":
        total = sum(weights.values())
        spread = {key: weight / total for key, weight in weights.items()}
        return cls(max(spread, key=spread.__getitem__), spread, calibrated)

    @property
    def confidence(self) -> float:
        """The backend's own figure, or else the choice's lead over the runner-up."""
        best, second = sorted(self.probabilities.values(), reverse=True)[:2]
        return best - second if self.stated_confidence is None else self.stated_confidence

    @property
    def score(self) -> float:
        """The expected level, counted from 0."""
        return sum(int(level) * share for level, share in self.probabilities.items())


def validated(answer: Answer, question: Question) -> Answer:
    """Return the answer if it is consistent and fits the question, or raise `InvalidAnswer`.

    The error quotes nothing of the answer, since it may reach a log.
    """
    spread = answer.probabilities
    if not isinstance(answer.choice, str) or answer.choice not in question.options:
        raise invalid("its choice was not offered")
    if not isinstance(spread, Mapping) or spread.keys() != question.options.keys():
        raise invalid("its probabilities do not cover exactly the options")
    stated = () if answer.stated_confidence is None else (answer.stated_confidence,)
    if not all(map(_is_share, (*spread.values(), *stated))):
        raise invalid("a probability is not a number from 0 to 1")
    if not math.isclose(sum(spread.values()), 1, abs_tol=_TOLERANCE + 1e-9):
        raise invalid("its probabilities do not sum to 1")
    if spread[answer.choice] < max(spread.values()):
        raise invalid("its probabilities do not peak at its choice")
    return answer


def invalid(why: str) -> InvalidAnswer:
    return InvalidAnswer(
        f"The decision model's answer is not valid: {why}.", "Check the settings under [decisions]."
    )


def _is_share(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value <= 1
