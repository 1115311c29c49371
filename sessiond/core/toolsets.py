"""A list of tool schemas as a value, and the names that providers will accept for them.

Beside its `function`, a schema may say who runs it (`builtin`, or `mcp` with the server and the
tool's name there; otherwise the app does) and why it is `hidden` ("deferred" or "denied"). An MCP
server's first tool carries that server's `instructions`, so they are frozen and inherited with it.
"""

import hashlib
import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any
from weakref import WeakValueDictionary

from sessiond.core import jsontext
from sessiond.core.messages import ToolCall
from sessiond.core.parameters import portable

SEARCH, CALL = "tool_search", "call_tool"
"""The built-in tools that stand in for deferred ones."""

_MAX_NAME = 64
_FORBIDDEN = re.compile(r"[^A-Za-z0-9_-]")
_IN_USE: "WeakValueDictionary[str, Toolset]" = WeakValueDictionary()


def _allowed(name: str) -> str:
    return _FORBIDDEN.sub("_", name)[:_MAX_NAME] or "tool"


def named_call(given: dict[str, Any]) -> tuple[str, Any] | None:
    """Read {"name", "arguments"} as a call.

    Any other key may be a misplaced argument, so it gives None.
    """
    rest = given.keys() - {"name"}
    if not isinstance(given.get("name"), str) or rest not in (set(), {"arguments"}, {"parameters"}):
        return None
    return given["name"], (given[rest.pop()] if rest else None) or {}


@dataclass(frozen=True)
class Toolset:
    """An immutable list of tool schemas, which maps their names to and from the wire."""

    text: str = "[]"
    """The schemas, in chat-completions form, as JSON."""

    @classmethod
    def of(cls, schemas: Iterable[dict[str, Any]]) -> "Toolset":
        return cls.shared(jsontext.dumps(list(schemas)))

    @classmethod
    def shared(cls, text: str) -> "Toolset":
        """Return the toolset with this text, reusing one that is in use.

        Once parsed, a list takes many times the memory of its text.
        """
        return _IN_USE.setdefault(text, cls(text))

    @cached_property
    def schemas(self) -> list[dict[str, Any]]:
        return list(json.loads(self.text))

    @cached_property
    def by_name(self) -> dict[str, dict[str, Any]]:
        return {schema["function"]["name"]: schema for schema in self.schemas}

    @cached_property
    def by_server(self) -> dict[str, list[dict[str, Any]]]:
        found: dict[str, list[dict[str, Any]]] = {}
        for schema in self.schemas:
            if "mcp" in schema:
                found.setdefault(schema["mcp"][0], []).append(schema)
        return found

    @cached_property
    def server_instructions(self) -> dict[str, str]:
        """What each MCP server says of its tools, unless all of them are denied."""
        return {
            server: tools[0]["instructions"]
            for server, tools in self.by_server.items()
            if "instructions" in tools[0] and any(t.get("hidden") != "denied" for t in tools)
        }

    @cached_property
    def advertised(self) -> list[dict[str, Any]]:
        """The functions that the model is shown."""
        return [self.as_sent(name) for name, tool in self.by_name.items() if "hidden" not in tool]

    @cached_property
    def advertised_text(self) -> str:
        return jsontext.dumps([{"type": "function", "function": f} for f in self.advertised])

    @cached_property
    def wire_names(self) -> dict[str, str]:
        """Each tool's name as sent. Only a name that providers refuse is changed."""
        names = list(self.by_name)
        wire = {name: name for name in names if name == _allowed(name)}
        taken = set(wire)
        for name in names:
            if name not in wire:
                candidate = _allowed(name)
                if candidate in taken:
                    suffix = hashlib.sha256(name.encode()).hexdigest()[:8]
                    candidate = f"{candidate[: _MAX_NAME - 9]}_{suffix}"
                wire[name] = candidate
                taken.add(candidate)
        return wire

    @cached_property
    def _own_names(self) -> dict[str, str]:
        return {wire: name for name, wire in self.wire_names.items()}

    def __contains__(self, name: str) -> bool:
        return name in self.by_name

    def mark(self, name: str, key: str) -> Any:
        """Return one key of a tool's schema, such as "builtin", "mcp" or "hidden", or None."""
        return self.by_name.get(name, {}).get(key)

    def parameters(self, name: str) -> dict[str, Any]:
        return dict((self.mark(name, "function") or {}).get("parameters") or {})

    def as_sent(self, name: str) -> dict[str, Any]:
        mended = {"name": self.to_wire(name), "parameters": portable(self.parameters(name))}
        return {**self.by_name[name]["function"], **mended}

    def to_wire(self, name: str) -> str:
        return self.wire_names.get(name) or _allowed(name)

    def from_wire(self, name: str) -> str:
        return self._own_names.get(name, name)

    def wrapped(self, name: str, arguments: str) -> tuple[str, str]:
        """Return a call's name and arguments as sent, inside `call_tool` if the tool is hidden.

        Strict providers know only the advertised tools.
        """
        if self.mark(name, "hidden") and self.mark(CALL, "builtin"):
            return CALL, f'{{"name":{jsontext.dumps(self.to_wire(name))},"arguments":{arguments}}}'
        return self.to_wire(name), arguments

    def unwrapped(self, call: ToolCall) -> ToolCall:
        """The call that the model means, under the tool's own name."""
        is_wrapped = call.name == CALL and self.mark(CALL, "builtin")
        if is_wrapped and (named := named_call(call.parsed_arguments() or {})):
            name, inner = named
            text = inner if isinstance(inner, str) else jsontext.dumps(inner)
            call = replace(call, name=name, arguments=text)
        return replace(call, name=self.from_wire(call.name))
