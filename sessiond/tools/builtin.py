"""What a built-in tool is given, and how it fails."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from sessiond.core.generations import Generation
from sessiond.core.threads import Thread
from sessiond.store.database import Database


class ToolError(Exception):
    """Becomes the call's result, so it is worded for the model."""


@dataclass(frozen=True)
class Caller:
    """The thread that called. A tool reaches nothing beyond its identity."""

    thread: Thread
    head: Generation
    database: Database
    flush_index: Callable[[], Awaitable[None]]


class Builtin(NamedTuple):
    schema: dict[str, Any]
    run: Callable[[Caller, dict[str, Any]], Awaitable[str]]
