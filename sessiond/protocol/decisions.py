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
    state: State
    question: Text
    options: (
        Annotated[dict[Name, str | None], Field(min_length=2, max_length=MAX_OPTIONS)] | None
    ) = None
    levels: Annotated[Items[Text], Field(min_length=2, max_length=MAX_LEVELS)] | None = None
    model: Name | None = None

    @model_validator(mode="after")
    def _one_head(self) -> Self:
        if self.options and self.levels:
            raise ValueError("give `options` or `levels`, not both")
        return self


class Decision(Result):
    choice: str
    probabilities: dict[str, float]
    confidence: float
    noul: float | None
    score: float | None
    calibrated: bool
    model: str
    usage: Usage


class RailCheck(OfIdentity):
    rail: Literal["gate", "guard"]
    state: State
    model: Name | None = None
