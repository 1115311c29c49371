"""The wire models as JSON Schema, with their docstrings as descriptions.

Pydantic can read the docstring under a field by itself, but does so as each class is defined, which
every start of every command would pay for.
"""

import ast
import inspect
import sys
from collections.abc import Iterable
from functools import cache
from itertools import pairwise
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaMode, models_json_schema
from pydantic_core import core_schema

Schema = dict[str, Any]
Model = type[BaseModel]

REFERENCE = "#/components/schemas/"


def schemas_of(
    inputs: Iterable[Model], outputs: Iterable[Model]
) -> tuple[dict[Model, str], dict[str, Schema]]:
    """Each model's name, and by name the schemas of those models and of all that they hold."""
    wanted: list[tuple[Model, JsonSchemaMode]] = [(model, "validation") for model in inputs]
    wanted += [(model, "serialization") for model in outputs]
    references, whole = models_json_schema(
        wanted, ref_template=REFERENCE + "{model}", schema_generator=_Generator
    )
    return {model: name_in(references[model, mode]) for model, mode in wanted}, whole["$defs"]


def name_in(reference: Schema) -> str:
    return str(reference["$ref"]).removeprefix(REFERENCE)


def unwrapped(docstring: str) -> str:
    """One line for each paragraph."""
    return "\n\n".join(" ".join(part.split()) for part in inspect.cleandoc(docstring).split("\n\n"))


class _Generator(GenerateJsonSchema):
    """Pydantic's schema generator, changed to describe fields and to leave out titles."""

    def model_schema(self, schema: core_schema.ModelSchema) -> Schema:
        found = super().model_schema(schema)
        del found["title"]
        if "description" in found:
            found["description"] = unwrapped(found["description"])
        described = _field_docstrings(schema["cls"])
        for name, field in found["properties"].items():
            if name in described:
                field["description"] = described[name]
            if self.mode == "serialization":
                field.pop("default", None)
        if self.mode == "serialization":  # An answer has each of its fields, default or not.
            found["required"] = list(found["properties"])
        return found

    def tagged_union_schema(self, schema: core_schema.TaggedUnionSchema) -> Schema:
        """Without `discriminator`, which is OpenAPI's word."""
        return {"oneOf": super().tagged_union_schema(schema)["oneOf"]}

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def _field_docstrings(model: Model) -> dict[str, str]:
    found: dict[str, str] = {}
    for base in reversed(model.__mro__):
        if base.__module__.startswith("sessiond."):
            found |= _docstrings_in(base.__module__).get(base.__name__, {})
    return found


@cache
def _docstrings_in(module: str) -> dict[str, dict[str, str]]:
    """By class, then by field."""
    found: dict[str, dict[str, str]] = {}
    for node in ast.parse(inspect.getsource(sys.modules[module])).body:
        if isinstance(node, ast.ClassDef):
            for pair in pairwise(node.body):
                match pair:
                    case ast.AnnAssign(ast.Name(field)), ast.Expr(ast.Constant(str(text))):
                        found.setdefault(node.name, {})[field] = unwrapped(text)
    return found
