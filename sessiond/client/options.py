"""Lets a pydantic class stand for an output schema, and gives its instance back."""

from collections.abc import Mapping
from typing import Any, NamedTuple, TypeVar

from pydantic import BaseModel, ValidationError

from sessiond.core import jsontext
from sessiond.core.errors import InvalidAnswer

_R = TypeVar("_R", bound=BaseModel)

Options = Mapping[str, Any]
OutputType = type[BaseModel] | None


class Sendable(NamedTuple):
    """Options as the daemon takes them, and the class that their schema was made from."""

    options: dict[str, Any] | None
    output_type: OutputType


def sendable(options: Options | None, inherited: OutputType = None) -> Sendable:
    """Replace a class by its JSON Schema. `inherited` applies unless the options name a schema."""
    if options is None or "output_schema" not in options:
        return Sendable(None if options is None else dict(options), inherited)
    schema = options["output_schema"]
    if isinstance(schema, type) and issubclass(schema, BaseModel):
        return Sendable({**options, "output_schema": schema.model_json_schema()}, schema)
    return Sendable(dict(options), None)


def typed(result: _R, output_type: OutputType) -> _R:
    """Return a result whose `output` is an instance of the class, if there is one."""
    if output_type is None or (output := vars(result).get("output")) is None:
        return result
    try:
        instance = output_type.model_validate_json(jsontext.dumps(output))
    except ValidationError as error:
        raise InvalidAnswer(
            f"The answer fits the JSON Schema of {output_type.__name__}, but not its validators.",
            "Say in the fields' descriptions what they require, since the model sees only those.",
            output=output,
        ) from error
    return result.model_copy(update={"output": instance})
