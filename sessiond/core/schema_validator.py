"""A jsonschema validator that always ends soon, whatever the schema and the value.

The library's own can take time that is exponential in a value's depth, or quadratic in its length.
Here the common cases are made linear, and a budget of CPU time stops the rest.
"""

import time
from collections.abc import Hashable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cache
from itertools import islice
from typing import Any

import attrs
import jsonschema
import referencing
from jsonschema import ValidationError
from jsonschema.exceptions import best_match

from sessiond.core import user_patterns, workers

BUDGET_S = 3.0
MAX_ERRORS = 5
_MOST_UNEVALUATED_ITEMS = 2000
"""The library looks each one up in a list, where no budget could stop it."""

Errors = Iterator[ValidationError]


@dataclass
class _Check:
    """The state of one validation."""

    deadline: float
    is_strict: bool
    outcomes: dict[tuple[int, int], list[ValidationError]] = field(default_factory=dict)
    """By the identities of a schema that has a `$ref`, and of a part of the value."""

    def go_on(self) -> None:
        workers.end_if_abandoned()
        if time.thread_time() > self.deadline:
            raise TimeoutError


_check: ContextVar[_Check] = ContextVar("check")


def first_errors(value: Any, schema: Any, formats: Any, is_strict: bool) -> list[ValidationError]:
    """Validate a value. Raises TimeoutError if the budget is spent before any error is found.

    A pattern that cannot be matched raises with `is_strict`, and is otherwise passed over.
    """
    kind = _bounded(jsonschema.validators.validator_for(schema, jsonschema.Draft202012Validator))
    # An empty registry, or a `$ref` to an address would be fetched.
    validator = kind(schema, registry=referencing.Registry(), format_checker=formats)
    found: list[ValidationError] = []
    token = _check.set(_Check(time.thread_time() + BUDGET_S, is_strict))
    try:
        found.extend(_clearest(validator.iter_errors(value)))
    except TimeoutError:
        if not found:
            raise
    finally:
        _check.reset(token)
    return found


def _clearest(errors: Errors) -> Errors:
    """Put in each error's place the clearest of its causes, with the whole path to that."""
    for error in islice(errors, MAX_ERRORS):
        yield _detached(best_match([error]) or error)


def _detached(error: Any) -> ValidationError:
    """Copy an error without its parent and causes. The library changes those that it is given."""
    kept = ("validator", "validator_value", "instance", "schema", "cause")
    given = {name: getattr(error, name) for name in kept}
    return ValidationError(error.message, path=error.absolute_path, **given)


@cache
def _bounded(kind: Any) -> Any:
    """Extend a validator class of the library's."""
    theirs = kind.VALIDATORS

    def reference(validator: Any, wanted: str, value: Any, schema: Any) -> Errors:
        # Each branch of a recursive `anyOf` would otherwise go through the same children again.
        outcomes, key = _check.get().outcomes, (id(schema), id(value))
        if key not in outcomes:
            outcomes[key] = list(_clearest(theirs["$ref"](validator, wanted, value, schema)))
        yield from map(_detached, outcomes[key])

    def others(validator: Any, wanted: Any, value: Any, schema: Any) -> Errors:
        if "patternProperties" not in schema:
            yield from theirs["additionalProperties"](validator, wanted, value, schema)

    def other_items(validator: Any, wanted: Any, value: Any, schema: Any) -> Errors:
        if "unevaluatedItems" in theirs and isinstance(value, list):
            if len(value) > _MOST_UNEVALUATED_ITEMS:
                raise TimeoutError
            yield from theirs["unevaluatedItems"](validator, wanted, value, schema)

    own = {
        "$ref": reference,
        "additionalProperties": others,
        "unevaluatedItems": other_items,
        "pattern": _pattern,
        "multipleOf": _multiple,
        "uniqueItems": _unique,
    }
    unchecked = dict.fromkeys(("patternProperties", "unevaluatedProperties"), lambda *_: None)
    extend: Any = jsonschema.validators.extend
    bounded = extend(kind, own | unchecked)

    def evolve(validator: Any, **changes: Any) -> Any:
        # Each step into a subschema comes here. The library's would go back to a class of its own
        # wherever one names its `$schema`.
        _check.get().go_on()
        return attrs.evolve(validator, **changes)

    bounded.evolve = evolve
    return bounded


def _pattern(validator: Any, wanted: str, value: Any, schema: Any) -> Errors:
    try:
        if isinstance(value, str) and not user_patterns.is_found(wanted, value):
            yield ValidationError(f"{value!r} does not match {wanted!r}")
    except (ValueError, TimeoutError):
        if _check.get().is_strict:
            raise


def _multiple(validator: Any, wanted: float, value: Any, schema: Any) -> Errors:
    # In binary floating point, 19.99 is no multiple of 0.01.
    if validator.is_type(value, "number") and Fraction(str(value)) % Fraction(str(wanted)):
        yield ValidationError(f"{value!r} is not a multiple of {wanted}")


def _unique(validator: Any, wanted: bool, value: Any, schema: Any) -> Errors:
    if wanted and isinstance(value, list) and len({_key(item) for item in value}) < len(value):
        yield ValidationError(f"{value!r} has non-unique elements")


def _key(value: Any) -> Hashable:
    """Make a key that is equal for equal JSON values: 1 is 1.0, but is not true."""
    if isinstance(value, dict):
        return frozenset((name, _key(child)) for name, child in value.items())
    if isinstance(value, list):
        return tuple(_key(child) for child in value)
    return type(value) is bool, value
