"""What a built-in tool is given, and how it fails."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from sessiond.config.resolve import Agent
from sessiond.core.generations import Generation
from sessiond.core.memories import Hit
from sessiond.core.messages import Message
from sessiond.core.threads import Thread
from sessiond.memory.keeper import Keeper
from sessiond.store.database import Database


class ToolError(Exception):
    """Becomes the call's result, so it is worded for the model."""


@dataclass(frozen=True)
class Caller:
    """The thread that called. A tool reaches nothing beyond its identity."""

    thread: Thread
    agent: Agent
    head: Generation
    messages: Sequence[Message]
    """Those that the model sees."""
    database: Database
    keeper: Keeper
    flush_index: Callable[[], Awaitable[None]]
    recall: Callable[[str, int], Awaitable[Sequence[Hit]]]


class Builtin(NamedTuple):
    schema: dict[str, Any]
    run: Callable[[Caller, dict[str, Any]], Awaitable[str]]
