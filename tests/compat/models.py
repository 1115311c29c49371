"""The facts of a pydantic model, or any type that pydantic knows, by way of its JSON Schema."""

from pydantic import TypeAdapter

from tests.compat.facts import FORMS, LOWER_BOUNDS, UPPER_BOUNDS


def of_type(path, kind, *, is_input):
    schema = TypeAdapter(kind).json_schema(mode="validation" if is_input else "serialization")
    return dict(_Walk(schema.get("$defs", {}), is_input).facts(path, [schema], False, ()))


class _Walk:
    """Names of models are left out, so renaming one is no change. A union's members are merged."""

    def __init__(self, definitions, is_input):
        self._definitions, self._is_input = definitions, is_input

    def facts(self, path, schemas, required, within):
        members = [member for schema in schemas for member in self._members(schema)]
        yield path, self._fact(members, required)
        members = [member for member in members if member not in within]  # A recursive type.
        inner = (*within, *members)
        objects = [member for member in members if member.get("type") == "object"]
        for name in sorted({name for each in objects for name in each.get("properties", ())}):
            holders = [each for each in objects if name in each.get("properties", ())]
            # An answer has each of its fields, default or not.
            needed = not self._is_input or any(name in each.get("required", ()) for each in holders)
            options = [each["properties"][name] for each in holders]
            yield from self.facts(f"{path} {name}", options, needed, inner)
        values = [value for each in objects for value in _value_schemas(each)]
        items = [member["items"] for member in members if member.get("items")]
        for step, options in (("*", values), ("[]", items)):
            if options:
                yield from self.facts(f"{path} {step}", options, False, inner)

    def _members(self, schema):
        if "$ref" in schema:
            return self._members(self._definitions[schema["$ref"].rpartition("/")[2]])
        options = schema.get("anyOf") or schema.get("oneOf")
        return (
            [each for option in options for each in self._members(option)] if options else [schema]
        )

    def _fact(self, members, required):
        fact = {"types": sorted({member.get("type", "any") for member in members})}
        fact |= {
            name: True for name, on in (("input", self._is_input), ("required", required)) if on
        }
        solid = [member for member in members if member.get("type") != "null"]
        if solid and all("enum" in member or "const" in member for member in solid):
            listed = {value for each in solid for value in each.get("enum", [each.get("const")])}
            fact["values"] = sorted(listed, key=str)
        for names, loosest in ((UPPER_BOUNDS, max), (LOWER_BOUNDS, min), (FORMS, min)):
            for name in names if self._is_input else ():
                if given := [member[name] for member in solid if name in member]:
                    fact[name] = loosest(given)
        return fact


def _value_schemas(schema):
    given = [schema.get("additionalProperties"), *schema.get("patternProperties", {}).values()]
    return [each for each in given if each and isinstance(each, dict)]
