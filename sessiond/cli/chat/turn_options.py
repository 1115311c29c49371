"""Reads the options of a turn from `--option` and `--schema`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click
from pydantic import ValidationError

from sessiond.cli.options import read_text
from sessiond.core import jsontext, outputs
from sessiond.core.errors import InvalidParams
from sessiond.protocol.options import Options


def parse_options(_: click.Context, __: click.Parameter, given: Sequence[str]) -> dict[str, Any]:
    """Check each NAME=VALUE now, so that a mistake leaves no empty thread behind."""
    options = {}
    for each in given:
        name, equals, text = (part.strip(" ") for part in each.partition("="))
        if not equals or (name := name.replace("-", "_")) not in Options.model_fields:
            names = ", ".join(Options.model_fields)
            raise click.BadParameter(f"Write NAME=VALUE, not {each!r}. The names are {names}.")
        options[name] = _value(name, text)
    return options


def read_schema(path: Path) -> dict[str, Any]:
    advice = 'Give a JSON Schema, such as {"type": "object", "required": ["city"]}.'
    try:
        schema = jsontext.loads(read_text(path))
    except ValueError as error:
        raise InvalidParams(f"{path} is not JSON: {error}.", advice) from None
    if not isinstance(schema, dict):
        raise InvalidParams(f"{path} does not hold a JSON object.", advice)
    outputs.check_schema(schema)
    return schema


def _value(name: str, text: str) -> Any:
    """Read a value as JSON if the option takes that, and otherwise as the text it is."""
    try:
        readings = [jsontext.loads(text), text]
    except ValueError:
        readings = [text]
    problems = []
    for value in readings:
        try:
            Options.model_validate({name: value})
        except ValidationError as error:
            problems.append(error.errors()[0]["msg"])
        else:
            return value
    raise click.BadParameter(f"{name}={text}: {problems[0]}.")
