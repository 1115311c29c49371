"""Checks a value against a JSON Schema, in words that a model can act on."""

import logging
from collections.abc import Iterable
from datetime import datetime
from functools import cache
from typing import Any

from sessiond.core import user_patterns
from sessiond.core.text import shorten

log = logging.getLogger(__name__)


def problems(value: Any, schema: dict[str, Any], is_strict: bool = False) -> str | None:
    """Say how a value fails a schema, or return None if it fits.

    With `is_strict`, formats count, and so does a failure of the check itself. Otherwise a schema
    that is broken, or too slow to check, accepts anything. Call it in a worker thread.
    """
    from sessiond.core.schema_validator import first_errors

    try:
        found = first_errors(value, schema, _formats() if is_strict else None, is_strict)
    except TimeoutError:
        log.warning("[schema] a check was given up, since it took too long")
        return "it took too long to check." if is_strict else None
    except Exception:
        return "it could not be checked." if is_strict else None
    said = (
        f"{error.json_path[1:].lstrip('.') or '(top level)'}: {_clipped(error.message)}."
        for error in found
    )
    return " ".join(said) or None


def flaw(schema: dict[str, Any]) -> str | None:
    """Say what is wrong with the schema itself, if anything. Call it in a worker thread."""
    import jsonschema

    from sessiond.core.schema_validator import first_errors

    formats = jsonschema.FormatChecker(())
    formats.checks("regex", ValueError)(
        lambda value: not isinstance(value, str) or bool(user_patterns.compiled(value))
    )
    try:
        found = first_errors(schema, jsonschema.Draft202012Validator.META_SCHEMA, formats, True)
    except (TimeoutError, RecursionError):
        return "it is too large or too deep to check"
    if not found:
        return None
    return _clipped(found[0].message + (f": {found[0].cause}" if found[0].cause else ""))


def unresolved(references: Iterable[str], schema: dict[str, Any]) -> str | None:
    """Find a `$ref` that leads to no place in the schema itself."""
    from referencing import Registry
    from referencing.exceptions import Unresolvable
    from referencing.jsonschema import DRAFT202012

    root, resolver = DRAFT202012.create_resource(schema), None
    for reference in references:
        try:
            # Crawled once, or the lookup of each anchor would go through the whole schema.
            base = root.id() or ""
            resolver = resolver or Registry().with_resource(base, root).crawl().resolver(base)
            resolver.lookup(reference)
        except (Unresolvable, ValueError, TypeError):
            return reference
    return None


@cache
def _formats() -> Any:
    """Make a checker of the formats that need no further package, so that all installs agree."""
    import jsonschema

    checker = jsonschema.FormatChecker(("date", "email", "ipv4", "ipv6", "uuid"))
    checker.checks("date-time", ValueError)(
        lambda value: not isinstance(value, str) or bool(datetime.fromisoformat(value))
    )
    return checker


def _clipped(message: str) -> str:
    """Cut the middle out of a long error message.

    It begins with the value, which may be long, and ends with what was expected.
    """
    return message if len(message) <= 400 else shorten(message, 100) + message[-300:]
