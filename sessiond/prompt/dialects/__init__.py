"""Tools as text, for models with no native tools, or to save tokens."""

from collections.abc import Callable
from typing import Any, NamedTuple

from sessiond.prompt.dialects import literals, signatures


class TextDialect(NamedTuple):
    """A syntax in which tools are described, and calls are written and read, as plain text."""

    example: str
    signature: Callable[[dict[str, Any]], str]
    write_arguments: Callable[[dict[str, Any]], str]
    read_arguments: Callable[[str, list[str]], dict[str, Any]]
    """Is given the text between the brackets, and the names of the tool's parameters."""


DIALECTS = {
    "python": TextDialect(
        'name(key="value")', signatures.python, literals.write_python, literals.read_python
    ),
    "typescript": TextDialect(
        'name({key: "value"})', signatures.typescript, literals.write_script, literals.read_script
    ),
}
