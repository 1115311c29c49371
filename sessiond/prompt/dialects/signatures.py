"""Writes a function's JSON Schema as a signature. Every description and constraint is kept."""

from dataclasses import dataclass
from typing import Any

from sessiond.core import jsontext
from sessiond.core.attachments import at
from sessiond.core.text import one_line
from sessiond.prompt.dialects.literals import identifier

_CONSTRAINTS = (
    *("format", "pattern", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"),
    *("minLength", "maxLength", "minItems", "maxItems", "default"),
)
_MAX_DEPTH = 8
_MAX_EXPANSIONS = 200
"""Of references, which could otherwise multiply without end."""


@dataclass(frozen=True)
class _Syntax:
    """How one language writes types and comments."""

    types: dict[str, str]
    array: str
    mapping: str
    comment: str


_PYTHON = _Syntax(
    {"string": "str", "integer": "int", "number": "float", "boolean": "bool", "null": "None"}
    | {"object": "dict"},
    "list[{}]",
    "dict[str, {}]",
    "#",
)
_SCRIPT = _Syntax({"integer": "int"}, "Array<{}>", "Record<string, {}>", "//")


def python(function: dict[str, Any]) -> str:
    writer = _Writer(_PYTHON, function)
    return f"{writer.heading}def {function['name']}({writer.fields(writer.root, 0)})"


def typescript(function: dict[str, Any]) -> str:
    writer = _Writer(_SCRIPT, function)
    fields = writer.fields(writer.root, 0)
    return f"{writer.heading}{function['name']}({fields and f'{{{fields}}}'})"


class _Writer:
    """Writes the parameters of one function's JSON Schema in a given syntax."""

    def __init__(self, syntax: _Syntax, function: dict[str, Any]) -> None:
        self._syntax = syntax
        self._document = function.get("parameters") or {}
        self._expansions = 0
        self.root = self._resolved(self._document)
        said = one_line(function.get("description") or "")
        self.heading = said and f"{syntax.comment} {said}\n"

    def fields(self, schema: dict[str, Any], depth: int) -> str:
        """Write an object's properties. Each ends its line with its comment, if it has one."""
        properties, required = schema.get("properties"), schema.get("required")
        written = ""
        for name, given in properties.items() if isinstance(properties, dict) else ():
            field = self._resolved(given)
            optional = not isinstance(required, list) or name not in required
            kind = self._type(field, depth + 1)
            if self._syntax is _PYTHON and not depth:
                written += f"{identifier(name)}: {kind}{' = ...' if optional else ''}"
            else:
                key = name if name.isidentifier() else jsontext.dumps(name)
                written += f"{key}{'?' if optional else ''}: {kind}"
            remark = self._remark(field)
            written += f" {self._syntax.comment} {remark}\n" if remark else ", "
        return written.removesuffix(", ")

    def _type(self, schema: dict[str, Any], depth: int) -> str:
        options = schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf")
        kind = schema.get("type", "object" if "properties" in schema else "any")
        if "const" in schema or isinstance(schema.get("enum"), list):
            return "|".join(map(jsontext.dumps, schema.get("enum") or [schema.get("const")]))
        if depth > _MAX_DEPTH:
            return "any"
        if isinstance(options, list) and "properties" not in schema:
            kinds = dict.fromkeys(self._type(self._resolved(each), depth + 1) for each in options)
            return ("&" if "allOf" in schema else "|").join(kinds)
        if isinstance(kind, list):
            kinds = dict.fromkeys(map(str, kind))  # Repeats would multiply at each level.
            return "|".join(self._type(schema | {"type": each}, depth + 1) for each in kinds)
        if kind == "array":
            item = self._resolved(schema.get("items"))
            return self._syntax.array.format(self._type(item, depth + 1))
        if kind == "object" and (fields := self.fields(schema, depth)):
            return f"{{{fields}}}"
        if kind == "object" and (values := self._resolved(schema.get("additionalProperties"))):
            return self._syntax.mapping.format(self._type(values, depth + 1))
        return self._syntax.types.get(str(kind), str(kind))

    def _remark(self, schema: dict[str, Any]) -> str:
        options = schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf")
        parts = [schema, *map(self._resolved, options if isinstance(options, list) else ())]
        parts += [self._resolved(part.get("items")) for part in parts]
        said = dict.fromkeys(str(part["description"]) for part in parts if part.get("description"))
        limits = [
            f"{k} {jsontext.dumps(part[k])}" for part in parts for k in _CONSTRAINTS if k in part
        ]
        bracketed = [f"({', '.join(limits)})"] if limits else []
        return one_line(" ".join([*said, *bracketed]))

    def _resolved(self, schema: object) -> dict[str, Any]:
        if not isinstance(schema, dict):
            return {}
        reference = schema.get("$ref")
        if not isinstance(reference, str) or self._expansions >= _MAX_EXPANSIONS:
            return schema
        self._expansions += 1
        target = at(self._document, tuple(reference.split("/")[1:]))
        return (target if isinstance(target, dict) else {}) | schema
