"""The kinds of case, one to a line of JSON."""

import json
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from sessiond.core.errors import InvalidParams
from sessiond.core.sites import site_of
from sessiond.protocol.chat_format import Tools


class _Case(BaseModel):
    """The base of every kind of case: it has a name, and unknown keys are refused."""

    model_config = ConfigDict(extra="forbid", strict=True)

    name: str = ""


class PromptCase(_Case):
    """A prompt, with the tools that the model must or must not call, and what it must say."""

    prompt: str
    tools: Tools = []
    results: dict[str, Any] = {}
    """What each tool answers."""
    must_call: list[str] = []
    must_not_call: list[str] = []
    must_say: list[str] = []

    @model_validator(mode="after")
    def _checks_something(self) -> Self:
        if not (self.must_call or self.must_not_call or self.must_say):
            raise ValueError("give `must_call`, `must_not_call` or `must_say`")
        return self


class RailCase(_Case):
    """A state for a rail to judge, and whether it should be flagged."""

    rail: Literal["gate", "guard"]
    state: str | dict[str, Any]
    flag: bool


class GameCase(_Case):
    """One episode of an environment that the model plays, chosen by its seed."""

    seed: int


class BrowseCase(_Case):
    """A goal for the browser agent, with where it must end and what it must say."""

    goal: str
    url: str
    must_reach: list[str] = []
    """Parts of the address where it ends."""
    must_not_visit: list[str] = []
    must_say: list[str] = []

    @model_validator(mode="after")
    def _checks_something(self) -> Self:
        if not site_of(self.url):
            raise ValueError("`url` must begin with http:// or https://")
        if not (self.must_reach or self.must_say):
            raise ValueError("give `must_reach` or `must_say`")
        return self


Case = PromptCase | RailCase | GameCase | BrowseCase
_BY_KEY: dict[str, type[Case]] = {
    "prompt": PromptCase,
    "rail": RailCase,
    "seed": GameCase,
    "goal": BrowseCase,
}


def read_cases(text: str, source: str) -> list[Case]:
    """Parse every case or raise, so that nothing is paid for before a mistake is found."""
    cases = [
        _read(line, f"line {number}", source)
        for number, line in enumerate(text.split("\n"), 1)
        if line.strip()
    ]
    if not cases:
        raise InvalidParams(f"{source} holds no case.", "Write one JSON object on each line.")
    return cases


def _read(line: str, place: str, source: str) -> Case:
    try:
        given = json.loads(line)
        kind = next(kind for key, kind in _BY_KEY.items() if key in given)
        return kind.model_validate({"name": place} | given)
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        problem = f"{'.'.join(map(str, first['loc'][:1])) or 'the case'}: {first['msg']}"
    except (ValueError, RecursionError):
        problem = "it is not JSON"
    except (StopIteration, TypeError):
        problem = "it is not an object with a `prompt`, a `rail`, a `seed` or a `goal`"
    raise InvalidParams(f"{source}, {place}: {problem}.", "Mend it; no case was run.")
