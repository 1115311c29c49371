"""A plain function as an app tool: its schema, and one call of it."""

import inspect
import typing
from collections.abc import Callable, Sequence
from functools import partial
from typing import Annotated, Any

import anyio
from pydantic import BaseModel, ConfigDict, Field, PydanticUserError, ValidationError, create_model
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import to_jsonable_python

from sessiond.client.attachments import Attachment
from sessiond.core import jsontext
from sessiond.core.errors import InvalidParams

Function = Callable[..., Any]
Tools = Sequence[dict[str, Any]] | Sequence[dict[str, Any] | Function]
"""Function schemas, which the app answers itself, and functions, which the client runs."""

_BY_NAME = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)


class BadArguments(Exception):
    """The model's arguments do not fit the function's hints."""


class BadResult(Exception):
    """The function ran, but what it returned is not data."""


def _as_answer(result: Any) -> dict[str, Any]:
    """Return a tool's result as `tool/respond` takes it: as `content` if it has an attachment."""

    def part(item: Any) -> dict[str, Any]:
        if isinstance(item, Attachment):
            return item.part
        text = item if isinstance(item, str) else jsontext.dumps(to_jsonable_python(item))
        return {"type": "text", "text": text}

    items = result if isinstance(result, list | tuple) else [result]
    if any(isinstance(item, Attachment) for item in items):
        return {"content": list(map(part, items))}
    return {"output": to_jsonable_python(result)}


class _WithoutTitles(GenerateJsonSchema):
    """Generates schemas with no titles, which repeat the name and are paid for on every call."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


class FunctionTool:
    """A Python function as a tool: its schema, and a way to run it on a model's arguments."""

    def __init__(self, function: Function) -> None:
        self.name: str = getattr(function, "__name__", "")
        if not (inspect.isroutine(function) and self.name.isidentifier()):
            raise InvalidParams(
                f"A tool must be a function schema or a named function, not {function!r:.80}.",
                "Write it with `def`: the model calls it by that name.",
            )
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise InvalidParams(f"Tool `{self.name}` is a generator.", "Return its whole result.")
        self._function = function
        try:
            self._arguments = self._arguments_model()
            parameters = self._arguments.model_json_schema(schema_generator=_WithoutTitles)
        except (NameError, PydanticUserError, ValueError) as error:
            said = str(error).splitlines()[0].split(". ")[0].rstrip(".")
            raise InvalidParams(
                f"The type hints of tool `{self.name}` give no JSON Schema: {said}.",
                "Use plain types, dataclasses or pydantic models, defined at the module's top.",
            ) from None
        del parameters["title"]
        described = {"description": text} if (text := inspect.getdoc(function)) else {}
        self.schema = {
            "type": "function",
            "function": {"name": self.name, **described, "parameters": parameters},
        }

    async def run(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """Check the arguments, call the function, and return its `output` or its `content`.

        A blocking function runs in a worker thread, and outlives a cancel.
        """
        try:
            checked = self._arguments.model_validate(arguments)
        except ValidationError as error:
            problems = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}." for e in error.errors())
            raise BadArguments(" ".join(problems)) from None
        fields = self._arguments.model_fields
        call = partial(self._function, **{str(fields[key].alias): value for key, value in checked})
        if inspect.iscoroutinefunction(self._function):
            result = call()
        else:
            result = await anyio.to_thread.run_sync(call, abandon_on_cancel=True)
        result = await result if inspect.isawaitable(result) else result
        try:
            return _as_answer(result)
        except ValueError:
            raise BadResult(f"Its {type(result).__name__} cannot be written as JSON.") from None

    def _arguments_model(self) -> type[BaseModel]:
        hints = typing.get_type_hints(self._function, include_extras=True)
        fields: dict[str, Any] = {}
        for name, parameter in inspect.signature(self._function).parameters.items():
            if parameter.kind not in _BY_NAME or name not in hints:
                raise InvalidParams(
                    f"Parameter `{name}` of tool `{self.name}` cannot be described to a model.",
                    "Give each parameter a type hint, and use no *args, **kwargs or `/`.",
                )
            default = ... if parameter.default is parameter.empty else parameter.default
            # Under an alias, since a model cannot have fields such as `_x` or `model_config`.
            fields[f"field_{name}"] = (Annotated[hints[name], Field(alias=name)], default)
        return create_model(self.name, __config__=ConfigDict(extra="forbid"), **fields)
