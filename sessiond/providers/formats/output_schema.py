"""Rewrites an answer's JSON Schema into the subset that providers enforce. No I/O.

The answer is validated against the schema as it was given, so nothing is lost by loosening it here.
"""

from collections.abc import Callable, Iterator
from typing import Any

from sessiond.core import jsontext

Schema = dict[str, Any]

_TABLES = ("properties", "$defs", "definitions")
_NESTED = ("items", "prefixItems", "anyOf", "oneOf", "allOf")
_BOUNDS = (
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
    *("minLength", "maxLength", "minItems", "maxItems", "uniqueItems"),
)


def for_openai(schema: Schema) -> Schema:
    """Return the `name`, `schema` and `strict` of OpenAI's two formats.

    Strict mode takes only closed objects with no optional property. Any other goes as a hint.
    """
    closed = _rewritten(schema, _close)
    is_strict = all(map(_is_strict, _walk(closed)))
    return {"name": "output", "schema": closed if is_strict else schema, "strict": is_strict}


def for_anthropic(schema: Schema) -> Schema:
    """Close each object, and move the bounds that Anthropic refuses into descriptions."""
    return _rewritten(schema, _close, _describe_bounds)


def _rewritten(schema: Schema, *edits: Callable[[Schema], None]) -> Schema:
    copy: Schema = jsontext.loads(jsontext.dumps(schema))
    for each in _walk(copy):
        for edit in edits:
            edit(each)
    return copy


def _walk(schema: object) -> Iterator[Schema]:
    if isinstance(schema, list):
        for each in schema:
            yield from _walk(each)
    elif isinstance(schema, dict):
        yield schema
        yield from _walk([list(schema[key].values()) for key in _TABLES if key in schema])
        yield from _walk([schema.get(key) for key in _NESTED])


def _close(schema: Schema) -> None:
    if "properties" in schema:
        schema.setdefault("additionalProperties", False)


def _is_strict(schema: Schema) -> bool:
    if "properties" not in schema and schema.get("type") != "object":
        return "oneOf" not in schema and "allOf" not in schema
    is_closed = schema.get("additionalProperties") is False
    return is_closed and set(schema.get("required", ())) == set(schema.get("properties", ()))


def _describe_bounds(schema: Schema) -> None:
    if bounds := {key: schema.pop(key) for key in _BOUNDS if key in schema}:
        schema["description"] = f"{schema.get('description', '')} {jsontext.dumps(bounds)}".strip()
