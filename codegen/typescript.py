"""The OpenRPC document as TypeScript types."""

import json
import re
from collections.abc import Iterable

from codegen.shapes import Field, fields_of, members_of, parameters_of
from sessiond.protocol.json_schema import Schema, name_in

_HEADING = "// Generated from `sessiond schema` by `make generate`. Do not edit."
_PLAIN = {"string": "string", "integer": "number", "number": "number", "boolean": "boolean"}
_ONCE_RECORDS = ("AgentSettings",)
"""Released as `Record<string, unknown>`, to which an alias can be assigned and an interface not."""


def module(protocol: Schema) -> str:
    methods, parts = protocol["methods"], [_HEADING]
    for name, schema in protocol["components"]["schemas"].items():
        is_open = schema.get("additionalProperties") is True
        parts.append(_interface(name, schema.get("description", ""), fields_of(schema), is_open))
    parts += [_interface(_params_name(m), "", parameters_of(m), False) for m in methods]
    table = [
        f'{_comment(method["summary"], "  ")}  "{method["name"]}": '
        f"{{ params: {_params_name(method)}; result: {_type(method['result']['schema'])} }};\n"
        for method in methods
    ]
    keyed = [m for m in methods if any(p["name"] == "idempotency_key" for p in m["params"])]
    parts += [
        f"export interface Methods {{\n{''.join(table)}}}",
        _union("Event", (name_in(event["schema"]) for event in protocol["x-events"])),
        _union("ErrorKind", map(json.dumps, protocol["components"]["errors"])),
        _names(
            "REPEATABLE", "Safe to resend as they are.", (m for m in methods if m["x-repeatable"])
        ),
        _names("KEYED", "Safe to resend under an idempotency key.", keyed),
        _comment("The release that this client belongs to.", "")
        + f"export const VERSION: string = {json.dumps(protocol['info']['version'])};",
    ]
    return "\n\n".join(parts) + "\n"


def _params_name(method: Schema) -> str:
    return "".join(map(str.capitalize, re.split("[/_]", method["name"]))) + "Params"


def _interface(name: str, about: str, fields: list[Field], is_open: bool) -> str:
    if not fields:
        return f"export type {name} = Record<string, never>;"
    lines = [
        f"{_comment(_about(field), '  ')}  {field.name}{'' if field.required else '?'}: "
        f"{_type(field.schema)};\n"
        for field in fields
    ]
    if is_open:
        lines.append("  [more: string]: unknown;\n")
    body = f"{{\n{''.join(lines)}}}"
    declared = f"type {name} = {body};" if name in _ONCE_RECORDS else f"interface {name} {body}"
    return f"{_comment(about, '')}export {declared}"


def _about(field: Field) -> str:
    default = field.schema.get("default")
    if default is None:
        return field.description
    return f"{field.description} @default {json.dumps(default)}".strip()


def _type(schema: Schema) -> str:
    return " | ".join(dict.fromkeys(map(_member, members_of(schema))))


def _member(schema: Schema) -> str:
    match schema:
        case {"$ref": _}:
            return name_in(schema)
        case {"const": value}:
            return json.dumps(value)
        case {"type": "array", "items": items}:
            inner = _type(items)
            return f"({inner})[]" if " | " in inner else f"{inner}[]"
        case {"type": "object", "additionalProperties": dict(values)}:
            return f"Record<string, {_type(values)}>"
        case {"type": "object"}:
            return "Record<string, unknown>"
        case {"type": kind}:
            return "null" if kind == "null" else _PLAIN[kind]
    return "unknown"


def _union(name: str, members: Iterable[str]) -> str:
    return f"export type {name} =" + "".join(f"\n  | {member}" for member in members) + ";"


def _names(name: str, about: str, methods: Iterable[Schema]) -> str:
    listed = "".join(f'  "{method["name"]}",\n' for method in methods)
    return f"{_comment(about, '')}export const {name}: ReadonlySet<string> = new Set([\n{listed}]);"


def _comment(text: str, indent: str) -> str:
    safe = " ".join(text.split()).replace("*/", "*\\/")
    return f"{indent}/** {safe} */\n" if safe else ""
