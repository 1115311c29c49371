"""The wire models of decisions."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from sessiond.core.decisions import MAX_LEVELS, MAX_OPTIONS
from sessiond.protocol.chat_format import Items
from sessiond.protocol.params import Name, OfIdentity
from sessiond.protocol.results import Result, Usage

Text = Annotated[str, Field(min_length=1, max_length=4000)]
State = str | dict[str, Any] | list[Any]


class Decide(OfIdentity):
    """A question for a decision model."""

    state: State
    """What the question is about."""
    question: Text
    """With neither `options` nor `levels`, a statement that may hold."""
    options: (
        Annotated[dict[Name, str | None], Field(min_length=2, max_length=MAX_OPTIONS)] | None
    ) = None
    """For a choice: each key, with a description or null."""
    levels: Annotated[Items[Text], Field(min_length=2, max_length=MAX_LEVELS)] | None = None
    """For a score: a rubric, the lowest level first."""
    model: Name | None = None
    """A decision model, such as `decision/rule`. Unset: the configured one."""

    @model_validator(mode="after")
    def _one_head(self) -> Self:
        if self.options and self.levels:
            raise ValueError("give `options` or `levels`, not both")
        return self


class Decision(Result):
    """A decision model's answer, with the probability of each option."""

    choice: str
    probabilities: dict[str, float]
    confidence: float
    """The backend's own figure, or else the choice's lead over the runner-up."""
    noul: float | None
    """The probability that the statement holds."""
    score: float | None
    """The expected level, counted from 0."""
    calibrated: bool
    """Whether the probabilities are the model's own."""
    model: str
    usage: Usage


class RailCheck(OfIdentity):
    """What to show the gate or the guard, to learn the verdict that it would give."""

    rail: Literal["gate", "guard"]
    state: State
    model: Name | None = None
    """A decision model, such as `decision/rule`. Unset: the configured one."""
