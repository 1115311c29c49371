"""Checks a value against a JSON Schema, in words that a model can act on."""

from itertools import islice
from typing import Any

from sessiond.core.text import shorten

_MAX_PROBLEMS = 5


def problems(value: Any, schema: dict[str, Any]) -> str | None:
    """None if it fits, or if the schema is broken. Slow at first, so call it in a worker thread."""
    import jsonschema
    import referencing

    try:
        kind = jsonschema.validators.validator_for(schema, jsonschema.Draft202012Validator)
        # An empty registry, or a `$ref` to an address would be fetched.
        errors = kind(schema, registry=referencing.Registry()).iter_errors(value)
        found = [jsonschema.exceptions.best_match([e]) for e in islice(errors, _MAX_PROBLEMS)]
    except Exception:
        return None
    said = (
        f"{error.json_path[1:].lstrip('.') or '(top level)'}: {_clipped(error.message)}."
        for error in found
        if error
    )
    return " ".join(said) or None


def flaw(schema: dict[str, Any]) -> str | None:
    """What is wrong with the schema itself."""
    import jsonschema

    try:
        jsonschema.Draft202012Validator.check_schema(schema)
    except jsonschema.SchemaError as error:
        return _clipped(error.message)
    return None


def _clipped(message: str) -> str:
    """It begins with the value, which may be long, and ends with what was expected."""
    return message if len(message) <= 400 else shorten(message, 100) + message[-300:]
