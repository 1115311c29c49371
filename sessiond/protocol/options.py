"""The options that control a model's answer, on an agent, a thread or a turn."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator

Chosen = Mapping[str, Any]
"""Options as they are stored: only those that were given, where None clears a farther one."""

Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]
TOOL_MODES = ("auto", "none", "required")

_Text = Annotated[str, Field(min_length=1, max_length=256)]


class Options(BaseModel):
    """How a model is to answer.

    The nearest of a turn's, its thread's and its agent's wins, key by key, and null undoes a
    farther one. One that the model refuses is left out, with a warning.
    """

    model_config = ConfigDict(strict=True, extra="forbid", frozen=True, defer_build=True)

    temperature: Annotated[float, Field(ge=0, le=2)] | None = None
    top_p: Annotated[float, Field(ge=0, le=1)] | None = None
    max_output_tokens: Annotated[int, Field(ge=1, lt=2**31)] | None = None
    """For each model call. Reasoning counts towards it."""
    stop: _Text | Annotated[list[_Text], Field(max_length=16)] | None = None
    """Text at which the reply ends."""
    seed: Annotated[int, Field(gt=-(2**63), lt=2**63)] | None = None
    reasoning_effort: Effort | None = None
    tool_choice: _Text | dict[str, Any] | None = None
    """`auto`, `none`, `required`, or a tool: its name, or OpenAI's object for it. The last two
    bind only a turn's first model call."""
    parallel_tool_calls: bool | None = None
    output_schema: dict[str, Any] | None = None
    """A JSON Schema that the answer must fit. The result then has it parsed, as `output`."""

    @field_validator("tool_choice")
    @classmethod
    def _names_a_tool(cls, given: str | dict[str, Any] | None) -> str | dict[str, Any] | None:
        if isinstance(given, dict):
            named = given.get("function", given)
            if not (isinstance(named, dict) and isinstance(named.get("name"), str)):
                raise ValueError('give {"type": "function", "function": {"name": …}}')
            return {"name": named["name"]}
        return given if given is None or given in TOOL_MODES else {"name": given}

    @field_validator("stop")
    @classmethod
    def _as_a_list(cls, given: str | list[str] | None) -> list[str] | None:
        return [given] if isinstance(given, str) else given or None

    def chosen(self) -> dict[str, Any]:
        return self.model_dump(exclude_unset=True)


def nearest(*layers: Chosen | None) -> dict[str, Any]:
    """Merge layers of options, the nearest last, and leave out those that end up cleared."""
    merged = {name: value for layer in layers for name, value in (layer or {}).items()}
    return {name: value for name, value in merged.items() if value is not None}


def is_forced(tool_choice: object) -> bool:
    """Whether a `tool_choice` makes the model call a tool."""
    return tool_choice not in (None, "auto", "none")
