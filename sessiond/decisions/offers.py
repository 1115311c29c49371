"""Reads a state and its options from a message, for an agent on a decision model. No I/O."""

from dataclasses import dataclass
from typing import Any

from sessiond.core import jsontext
from sessiond.core.decisions import MAX_OPTIONS
from sessiond.core.errors import InvalidParams
from sessiond.core.toolsets import Toolset

SHAPE = 'Send JSON such as {"state": "…", "options": {"left": "Go left", "right": "Go right"}}.'


@dataclass(frozen=True)
class Offer:
    """A state and the options to choose from, as a message gave them to a decision model."""

    state: Any
    question: str | None
    options: dict[str, str | None]
    tool: str | None
    """Whose one argument the choice is. With none, the choice is the turn's answer."""
    argument: str


def read_offer(text: str, tools: Toolset, in_use: str | None) -> Offer | None:
    """Parse a message as an offer, or return None if it offers no options.

    A result cannot turn the choice to another tool.
    """
    try:
        given = jsontext.loads(text)
    except ValueError:
        return None
    if not isinstance(given, dict) or not (options := given.get("options")):
        return None
    if isinstance(options, list) and all(isinstance(key, str) for key in options):
        options = dict.fromkeys(options)
    if not isinstance(options, dict) or not all(
        isinstance(d, str | None) for d in options.values()
    ):
        raise InvalidParams("`options` is neither a list of keys nor a table of texts.", SHAPE)
    if "state" not in given or len(options) > MAX_OPTIONS:
        raise InvalidParams(f"An offer needs a `state`, and at most {MAX_OPTIONS} options.", SHAPE)
    tool = in_use or _tool(given.get("tool"), tools)
    question = given.get("question") and str(given["question"])
    return Offer(given["state"], question, options, tool, _argument(tool, tools) if tool else "")


def _tool(named: object, tools: Toolset) -> str | None:
    own = [name for name in tools.by_name if not tools.mark(name, "builtin")]
    if named in own or (named is None and len(own) <= 1):
        return str(named) if named else next(iter(own), None)
    raise InvalidParams("It is not clear which tool takes the choice.", "Name it in `tool`.")


def _argument(tool: str, tools: Toolset) -> str:
    schema = tools.parameters(tool)
    for names in (schema.get("required"), schema.get("properties")):
        if isinstance(names, list | dict) and names:
            return str(next(iter(names)))
    return "choice"
