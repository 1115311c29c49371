"""Offers the tools that a client of /v1/responses runs as functions, which any model can call.

A custom tool takes its text as one argument, a namespace goes before its tools' names, and what a
client's tool search finds is offered from then on. No I/O.
"""

from collections.abc import Collection
from typing import NamedTuple

from sessiond.core import jsontext
from sessiond.core.jsontext import Json
from sessiond.core.messages import ToolCall
from sessiond.http import errors
from sessiond.http.request import Fields, function_tool

_SEARCH = "tool_search"
_DEFAULT_NAMESPACE = "functions"


class _Tool(NamedTuple):
    """A tool as its client knows it, and as the model does."""

    kind: str
    namespace: str | None
    name: str
    function: Json


class ClientTools:
    """The tools of one request. It translates their calls both ways."""

    def __init__(self, may_leave_out: Collection[str] = ()) -> None:
        self.warnings: list[str] = []
        self._may_leave_out = may_leave_out
        self._tools: dict[str, _Tool] = {}

    @property
    def functions(self) -> list[Json]:
        return [tool.function for tool in self._tools.values()]

    def add(
        self, given: list[object], where: str, namespace: str | None = None, about: str = ""
    ) -> list[str]:
        """Take tools, and return the names by which the model calls them."""
        names: list[str] = []
        for index, each in enumerate(given):
            tool = Fields(each, at := f"{where}[{index}]")
            kind = tool.take("type", str) or "function"
            if kind == "namespace" and namespace is None:
                name, described = tool.need("name", str), tool.take("description", str) or ""
                names += self.add(tool.need("tools", list), f"{at}.tools", name, described)
            elif kind in ("function", "custom", _SEARCH):
                names.append(self._add(kind, tool, at, namespace, "" if names else about))
            elif kind in self._may_leave_out:
                self.warnings.append(f"The tool `{kind}` was left out: only OpenAI can run it.")
            else:
                hint = "Leave it out. sessiond takes only the tools that a client runs itself."
                raise errors.unsupported(f"{at}.type", jsontext.dumps(kind), hint)
        return names

    def _add(self, kind: str, tool: Fields, at: str, namespace: str | None, about: str) -> str:
        if kind == _SEARCH and tool.take("execution", str) != "client":
            raise errors.unsupported(f"{at}.execution", "a search by the server", 'Send "client".')
        name = _SEARCH if kind == _SEARCH else tool.need("name", str)
        flat, described = _flat(namespace, name), tool.take("description", str)
        if flat in self._tools and self._tools[flat][:3] != (kind, namespace, name):
            raise errors.invalid(at, f"is a second tool named {flat[:80]!r}", "Rename one.")
        function = {
            "name": flat,
            "description": "\n\n".join(filter(None, (about, described))) or None,
            "parameters": _text_input(tool, at)
            if kind == "custom"
            else tool.take("parameters", dict),
            "strict": tool.take("strict", bool),
        }
        self._tools[flat] = _Tool(kind, namespace, name, function_tool(Fields(function)))
        return flat

    def choice(self, given: object) -> object:
        """Read a `tool_choice` that names a tool as one that names its function."""
        if not (isinstance(given, dict) and given.get("type") in ("function", "custom")):
            return given
        if "name" not in given:
            return given
        return {"type": "function", "name": _named(Fields(given, "tool_choice"))}

    def read_call(self, kind: str, item: Fields) -> Json:
        if kind == "tool_search_call":
            name, arguments = _SEARCH, jsontext.dumps(item.need("arguments", object))
        elif kind == "custom_tool_call":
            name, arguments = _named(item), jsontext.dumps({"input": item.need("input", str)})
        else:
            name, arguments = _named(item), item.need("arguments", str)
        return {"id": item.need("call_id", str), "function": {"name": name, "arguments": arguments}}

    def write_call(self, call: Json) -> Json:
        """Write a call as the item that its tool's client expects."""
        flat, arguments = call["function"]["name"], call["function"]["arguments"]
        kind, namespace, name, _ = self._tools.get(flat) or ("function", None, flat, None)
        item = {"call_id": call["id"]}
        parsed = ToolCall(call["id"], flat, arguments).parsed_arguments() or {}
        if kind == _SEARCH:
            searching = {"type": "tool_search_call", "execution": "client"}
            return item | searching | {"arguments": parsed}
        item |= {"name": name} | ({"namespace": namespace} if namespace else {})
        if kind == "function":
            return item | {"type": "function_call", "arguments": arguments}
        text = parsed.get("input")
        return item | {
            "type": "custom_tool_call",
            "input": text if isinstance(text, str) else arguments,
        }


def _flat(namespace: str | None, name: str) -> str:
    if not namespace or namespace == _DEFAULT_NAMESPACE:
        return name
    return f"{namespace.removesuffix('__')}__{name}"


def _named(item: Fields) -> str:
    return _flat(item.take("namespace", str), item.need("name", str))


def _text_input(tool: Fields, at: str) -> Json:
    """Describe a custom tool's one argument. The model is shown its grammar, and not held to it."""
    shape = Fields(tool.take("format", dict) or {}, f"{at}.format")
    described = "The tool's whole input, as plain text."
    if grammar := shape.take("definition", str):
        described += f" It must fit this {shape.need('syntax', str)} grammar:\n{grammar}"
    text = {"type": "string", "description": described}
    # Any other argument could not reach the client, whose history would then not be the thread's.
    only_input = {"required": ["input"], "additionalProperties": False}
    return {"type": "object", "properties": {"input": text}, **only_input}
