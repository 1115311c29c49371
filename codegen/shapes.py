"""What both generators read from a schema."""

from typing import NamedTuple

from sessiond.protocol.json_schema import Schema


class Field(NamedTuple):
    name: str
    schema: Schema
    required: bool
    description: str


def fields_of(schema: Schema) -> list[Field]:
    return [
        Field(name, field, name in schema.get("required", ()), field.get("description", ""))
        for name, field in schema["properties"].items()
    ]


def parameters_of(method: Schema) -> list[Field]:
    return [
        Field(each["name"], each["schema"], each["required"], each.get("description", ""))
        for each in method["params"]
    ]


def members_of(schema: Schema) -> list[Schema]:
    """A union's members, with a list of values as one member each. Any other type is alone."""
    if "enum" in schema:
        return [{"const": value} for value in schema["enum"]]
    options = schema.get("anyOf") or schema.get("oneOf")
    return [member for option in options for member in members_of(option)] if options else [schema]
