"""Checks a value against a JSON Schema, in words that a model can act on."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from fractions import Fraction
from functools import cache
from itertools import islice
from typing import Any

from sessiond.core.text import shorten

_MAX_PROBLEMS = 5
_PATTERN_S = 0.05


def problems(value: Any, schema: dict[str, Any], is_strict: bool = False) -> str | None:
    """Say how a value fails a schema, or return None if it fits.

    With `is_strict`, formats count, and so does a failure of the check itself. Otherwise a broken
    schema accepts anything. It is slow at first, so call it in a worker thread.
    """
    import jsonschema
    import referencing

    try:
        kind = _bounded(
            jsonschema.validators.validator_for(schema, jsonschema.Draft202012Validator)
        )
        schema = {key: value for key, value in schema.items() if key != "$schema"}
        formats = _formats() if is_strict else None
        # An empty registry, or a `$ref` to an address would be fetched.
        validator = kind(schema, registry=referencing.Registry(), format_checker=formats)
        errors = validator.iter_errors(value)
        found = [jsonschema.exceptions.best_match([e]) for e in islice(errors, _MAX_PROBLEMS)]
    except Exception:
        return "it could not be checked." if is_strict else None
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


def resolves(reference: str, schema: dict[str, Any]) -> bool:
    """Whether a `$ref` leads to a place in the schema itself."""
    from referencing import Registry
    from referencing.exceptions import Unresolvable
    from referencing.jsonschema import DRAFT202012

    try:
        Registry().resolver_with_root(DRAFT202012.create_resource(schema)).lookup(reference)
    except (Unresolvable, ValueError, TypeError):
        return False
    return True


@cache
def _formats() -> Any:
    """Make a checker of the formats that need no further package, so that all installs agree."""
    import jsonschema

    checker = jsonschema.FormatChecker(("date", "email", "ipv4", "ipv6", "uuid"))
    checker.checks("date-time", ValueError)(
        lambda value: not isinstance(value, str) or bool(datetime.fromisoformat(value))
    )
    return checker


@cache
def _bounded(kind: Any) -> Any:
    """Extend a validator class so that no pattern is matched without a timeout.

    The standard library's `re` can run for hours, and holds up every thread while it does.
    """
    import jsonschema
    import regex

    def pattern(validator: Any, wanted: str, value: Any, schema: Any) -> Iterator[Exception]:
        with suppress(regex.error, TimeoutError):
            if isinstance(value, str) and not regex.search(wanted, value, timeout=_PATTERN_S):
                yield jsonschema.ValidationError(f"{value!r} does not match {wanted!r}")

    def others(validator: Any, wanted: Any, value: Any, schema: Any) -> Iterator[Exception]:
        if "patternProperties" not in schema:
            yield from kind.VALIDATORS["additionalProperties"](validator, wanted, value, schema)

    def multiple(validator: Any, wanted: float, value: Any, schema: Any) -> Iterator[Exception]:
        # In binary floating point, 19.99 is no multiple of 0.01.
        if validator.is_type(value, "number") and Fraction(str(value)) % Fraction(str(wanted)):
            yield jsonschema.ValidationError(f"{value!r} is not a multiple of {wanted}")

    own = {"pattern": pattern, "additionalProperties": others, "multipleOf": multiple}
    unchecked = dict.fromkeys(("patternProperties", "unevaluatedProperties"), lambda *_: None)
    extend: Any = jsonschema.validators.extend
    return extend(kind, own | unchecked)


def _clipped(message: str) -> str:
    """Cut the middle out of a long error message.

    It begins with the value, which may be long, and ends with what was expected.
    """
    return message if len(message) <= 400 else shorten(message, 100) + message[-300:]
