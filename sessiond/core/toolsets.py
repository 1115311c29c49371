"""A list of tool schemas as a value, and the names that providers will accept for them."""

import hashlib
import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from sessiond.core import jsontext

_MAX_NAME = 64
_FORBIDDEN = re.compile(r"[^A-Za-z0-9_-]")


def _allowed(name: str) -> str:
    return _FORBIDDEN.sub("_", name)[:_MAX_NAME] or "tool"


@dataclass(frozen=True)
class Toolset:
    text: str = "[]"
    """The schemas, in chat-completions form, as JSON."""

    @classmethod
    def of(cls, schemas: Iterable[dict[str, Any]]) -> "Toolset":
        return cls(jsontext.dumps(list(schemas)))

    @cached_property
    def schemas(self) -> list[dict[str, Any]]:
        return list(json.loads(self.text))

    @cached_property
    def wire_names(self) -> dict[str, str]:
        """Each tool's name as sent. Only a name that providers refuse is changed."""
        names = [schema["function"]["name"] for schema in self.schemas]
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
        return name in self.wire_names

    def to_wire(self, name: str) -> str:
        return self.wire_names.get(name) or _allowed(name)

    def from_wire(self, name: str) -> str:
        return self._own_names.get(name, name)
