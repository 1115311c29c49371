"""The OpenRPC document as a page of the manual."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from codegen.shapes import Field, fields_of, members_of, parameters_of
from sessiond.protocol.json_schema import Schema, name_in

_OPENING = """\
# RPC reference

<!-- Generated from `sessiond schema` by `make generate`. Do not edit. -->

Every [method](#methods), [event](#events), [error](#errors) and [type](#types). For framing,
ordering, resending and limits, see the [protocol](protocol.md). A name that ends in `?` may be left
out. A `time` is an RFC 3339 string."""
_FORMATS = {"date-time": "time", "date": "date"}
_ENVELOPE = ("type", "thread_id", "seq", "turn_id")
_BOUNDS = {
    "minimum": "at least {:,}",
    "maximum": "at most {:,}",
    "maxLength": "at most {:,} characters",
    "maxItems": "at most {:,} items",
    "maxProperties": "at most {:,} keys",
    "pattern": "matches `{}`",
}
_TRAITS = {
    "x-repeatable": "Safe to resend.",
    "x-refuses-repeat": "A second request is refused, and changes nothing.",
    "x-long-wait": "It may wait for a turn to end.",
}


def page(protocol: Schema) -> str:
    types = dict(protocol["components"]["schemas"])
    events = [(event, types.pop(name_in(event["schema"]))) for event in protocol["x-events"]]
    parts = [_OPENING, *_methods(protocol["methods"]), *_events(events), *_errors(protocol)]
    parts.append("## Types")
    for name, schema in types.items():
        parts += [f"### {name}", schema.get("description", ""), _fields("Field", fields_of(schema))]
    return "\n\n".join(filter(None, parts)) + "\n"


def _methods(methods: list[Schema]) -> Iterator[str]:
    by_noun = defaultdict(list)
    for method in methods:
        by_noun[method["name"].partition("/")[0]].append(method)
    yield "## Methods"
    yield "\n".join(
        "- " + ", ".join(_link(method["name"]) for method in group) for group in by_noun.values()
    )
    for method in (method for group in by_noun.values() for method in group):
        result = method["result"]["schema"]
        facts = [f"Result: {_type(result) if '$ref' in result else 'an empty object'}."]
        if method["errors"]:
            facts.append(f"Errors: {', '.join(f'`{_kind(each)}`' for each in method['errors'])}.")
        facts += [fact for mark, fact in _TRAITS.items() if method[mark]]
        yield f"### {method['name']}"
        yield f"{method['summary']} {method.get('description', '')}".strip()
        yield _fields("Parameter", parameters_of(method))
        yield " ".join(facts)


def _events(events: list[tuple[Schema, Schema]]) -> Iterator[str]:
    yield "## Events"
    yield "Each event has these fields as well as its own."
    shared = [field for field in fields_of(events[0][1]) if field.name in _ENVELOPE]
    yield _fields(
        "Field", [f._replace(schema={"type": "string"}) if f.name == "type" else f for f in shared]
    )
    for event, schema in events:
        yield f"### {event['name']}"
        yield f"{schema.get('description', '')} {'Durable' if event['durable'] else 'Live only'}."
        yield _fields("Field", [f for f in fields_of(schema) if f.name not in _ENVELOPE])


def _errors(protocol: Schema) -> Iterator[str]:
    common = ", ".join(f"`{_kind(each)}`" for each in protocol["x-common-errors"])
    yield "## Errors"
    yield f"Besides its own, any request can fail with {common}."
    yield _table(
        ("`kind`", "Code", "`retryable`", "Meaning"),
        (
            (f"`{kind}`", str(each["code"]), json.dumps(each["data"]["retryable"]), each["message"])
            for kind, each in protocol["components"]["errors"].items()
        ),
    )


def _kind(reference: Schema) -> str:
    return str(reference["$ref"]).rpartition("/")[2]


def _fields(heading: str, fields: list[Field]) -> str:
    rows = [
        (f"`{field.name}{'' if field.required else '?'}`", _type(field.schema), _notes(field))
        for field in fields
    ]
    return _table((heading, "Type", "Notes"), rows) if rows else ""


def _notes(field: Field) -> str:
    facts = [
        wording.format(member[bound])
        for member in members_of(field.schema)
        for bound, wording in _BOUNDS.items()
        if bound in member
    ]
    if (default := field.schema.get("default")) is not None:
        facts.insert(0, f"default `{json.dumps(default)}`")
    said = ", ".join(facts)
    if said:
        said = f"{said[0].upper()}{said[1:]}."
    return f"{field.description} {said}".strip()


def _type(schema: Schema) -> str:
    return " or ".join(dict.fromkeys(map(_member, members_of(schema))))


def _member(schema: Schema) -> str:
    match schema:
        case {"$ref": _}:
            return _link(name_in(schema))
        case {"const": value}:
            return f"`{json.dumps(value)}`"
        case {"type": "array", "items": items}:
            inner = _type(items)
            return f"list of ({inner})" if " or " in inner else f"list of {inner}"
        case {"type": "object", "additionalProperties": dict(values)}:
            return f"object of ({_type(values)})"
        case {"format": form}:
            return _FORMATS[form]
    return str(schema.get("type", "any"))


def _link(heading: str) -> str:
    return f"[{heading}](#{heading.lower().replace('/', '')})"


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [headings, ["---"] * len(headings), *rows]
    return "\n".join("| " + " | ".join(c.replace("|", "\\|") for c in row) + " |" for row in lines)
