"""Reads a model's answer as JSON, and checks it against an output schema. No I/O."""

import re
from collections.abc import Iterator
from typing import Any

from sessiond.core import jsontext, schemas
from sessiond.core.errors import InvalidAnswer, InvalidParams

_FENCE = "```"
_START = re.compile(r"(?:^|\n\n)(?=[{[]|```)")
_UNCHECKED = ("patternProperties", "unevaluatedProperties")
_NOT_SCHEMAS = ("const", "default", "enum", "examples")
_BY_NAME = ("properties", "$defs", "definitions", "dependentSchemas")


def parsed(answer: str) -> Any:
    """Parse an answer, which may stand in a code fence. Raises ValueError.

    Paragraphs of prose before an object or a list are skipped: some models comment, then answer.
    """
    text = answer.strip()
    if start := _START.search(text):
        text = text[start.end() :]
    if text.startswith(_FENCE) and text.endswith(_FENCE):
        text = text.partition("\n")[2].removesuffix(_FENCE).strip()
    return jsontext.loads(text)


def misfit(answer: str, schema: dict[str, Any]) -> str | None:
    """Say why an answer does not fit its schema, if it does not. Call it in a worker thread."""
    if jsontext.is_crowded(answer):
        return f"it holds over {jsontext.MOST_VALUES:,} values."
    try:
        return schemas.problems(parsed(answer), schema, is_strict=True)
    except ValueError:
        return "it is not JSON."


def invalid(problem: str) -> InvalidAnswer:
    """Make the error for an answer that still does not fit, after its one correction."""
    return InvalidAnswer(
        f"The answer does not fit output_schema, even after a correction: {problem}",
        "Simplify the schema, allow more output tokens, or use another model.",
    )


def refused() -> InvalidAnswer:
    return InvalidAnswer(
        "The model, or the provider's filter, refused to answer, so there is no output.",
        "Ask in another way, or use another model.",
    )


def check_schema(schema: dict[str, Any] | None) -> None:
    """Refuse an output schema that no answer could be checked by. Call it in a worker thread."""
    if schema is None:
        return
    if flaw := schemas.flaw(schema):
        raise InvalidParams(f"output_schema is not a JSON Schema: {flaw}.", "Mend it.")
    keywords = list(_keywords(schema))
    for keyword, _ in keywords:
        if keyword in _UNCHECKED:
            raise InvalidParams(
                f"output_schema uses `{keyword}`, which sessiond does not check.",
                "Use `additionalProperties` or `propertyNames` in its place.",
            )
    references = (value for key, value in keywords if key == "$ref" and isinstance(value, str))
    if (missing := schemas.unresolved(references, schema)) is not None:
        raise InvalidParams(
            f"output_schema refers to {missing[:100]!r}, which is not in it.",
            "Put that schema under `$defs`: nothing is fetched.",
        )


def _keywords(schema: object) -> Iterator[tuple[str, Any]]:
    if isinstance(schema, list):
        for each in schema:
            yield from _keywords(each)
    elif isinstance(schema, dict):
        for keyword, value in schema.items():
            yield keyword, value
            if keyword in _BY_NAME and isinstance(value, dict):
                yield from _keywords(list(value.values()))
            elif keyword not in _NOT_SCHEMAS:
                yield from _keywords(value)
