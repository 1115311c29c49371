"""What a built-in tool is given, and how it fails."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from sessiond.config.resolve import Agent
from sessiond.core import attachments
from sessiond.core.generations import Generation
from sessiond.core.memories import Hit
from sessiond.core.messages import Message
from sessiond.core.threads import Thread
from sessiond.memory.service import MemoryService
from sessiond.store.database import Database


class ToolError(Exception):
    """A tool call failed. The message becomes the call's result, so it is worded for the model."""


class Output(NamedTuple):
    """The result of a tool."""

    text: str
    is_error: bool = False
    reported: Sequence[str] = ()
    """The sub-agents' turns whose reports it holds."""
    parts: tuple[dict[str, Any], ...] = ()
    """All of it in chat-completions form, when it holds more than text."""

    @classmethod
    def of(cls, parts: Sequence[dict[str, Any]], is_error: bool = False) -> "Output":
        has_more = any(part["type"] != "text" for part in parts)
        return cls(attachments.text_of(parts), is_error, parts=tuple(parts) if has_more else ())


class Progress(NamedTuple):
    """What a running tool says of how far it has got."""

    text: str | None = None
    progress: float | None = None
    total: float | None = None


OnProgress = Callable[[Progress], Awaitable[None]]


@dataclass(frozen=True)
class Caller:
    """The thread that called a built-in tool, and the services that the tool may use.

    A tool reaches nothing beyond that thread's identity.
    """

    thread: Thread
    agent: Agent
    head: Generation
    messages: Sequence[Message]
    """Those that the model sees."""
    utc_offset: int
    database: Database
    memory_service: MemoryService
    flush_index: Callable[[], Awaitable[None]]
    recall: Callable[[str, int], Awaitable[Sequence[Hit]]]
    find_tools: Callable[[str, int], Awaitable[list[str]]]
    delegate: Callable[[str, dict[str, Any]], Awaitable[Output]]
    browse: Callable[[str, dict[str, Any]], Awaitable[Output]] | None = None
    """Runs a call in the turn's browser, if its agent has one."""
    call_id: str = ""


Run = Callable[[Caller, dict[str, Any]], Awaitable[str | Output]]
