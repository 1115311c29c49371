"""Rewrites a tool's JSON Schema into a shape that every provider takes.

Calls are still checked against the schema as it was given.
"""

from typing import Any

_UNIONS = ("oneOf", "anyOf", "allOf")
_NOT_AT_THE_TOP = (*_UNIONS, "enum", "not")
_TABLES = ("properties", "$defs", "definitions")


def portable(schema: dict[str, Any]) -> dict[str, Any]:
    """Rewrite a schema as an object with `properties`, those of a union's branches included.

    Each array is given `items`.
    """
    branches = [each for key in _UNIONS for each in _schemas(schema.get(key))]
    properties: dict[str, Any] = {}
    for holder in (schema, *branches):
        if isinstance(given := holder.get("properties"), dict):
            for name, field in given.items():
                known = properties.setdefault(name, field)
                if holder is not schema and known != field:
                    properties[name] = {"anyOf": [known, field]}
    kept = {key: value for key, value in schema.items() if key not in _NOT_AT_THE_TOP}
    return dict(_with_items(kept | {"type": "object", "properties": properties}))


def _schemas(value: object) -> list[dict[str, Any]]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def _with_items(schema: Any) -> Any:
    if not isinstance(schema, dict):
        return schema
    mended = dict(schema)
    for key, value in schema.items():
        if key in _TABLES and isinstance(value, dict):
            mended[key] = {name: _with_items(field) for name, field in value.items()}
        elif key in _UNIONS and isinstance(value, list):
            mended[key] = list(map(_with_items, value))
        elif key in ("items", "additionalProperties"):
            mended[key] = _with_items(value)
    kind = schema.get("type")
    is_array = kind == "array" or (isinstance(kind, list) and "array" in kind)
    return {**mended, "items": mended.get("items", {})} if is_array else mended
