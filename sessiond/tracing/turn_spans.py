"""Records a turn as an `invoke_agent` span, and each of its tool calls as an `execute_tool` span.

A call's span goes from the commit that stores the call to the one that finishes it, so it is the
same whether the app, an MCP server or the daemon runs the tool.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import fields

from sessiond.config.models import Model
from sessiond.core.generations import Generation
from sessiond.core.messages import Message, ToolCall
from sessiond.core.threads import Thread
from sessiond.core.turns import Turn, call_id_of
from sessiond.core.usage import Usage
from sessiond.protocol.events import ApprovalRequested, ApprovalResolved, Event, ToolFinished
from sessiond.tracing import spans
from sessiond.tracing.model_calls import of_model

_RUNNING: dict[tuple[str, str | None], "TurnSpan"] = {}
"""The turns that are being traced, by their thread's id and their own."""


class TurnSpan:
    """One turn's span, and those of its open calls."""

    def __init__(self, thread: Thread, turn: Turn) -> None:
        """A sub-agent's turn is made by a tool call, and so finds that call's span current."""
        self._parent = spans.current() if thread.assignment else None
        self._key, self._agent = (thread.id, turn.id), thread.agent
        self._about = {
            spans.OPERATION: "invoke_agent",
            spans.CONVERSATION: thread.id,
            "gen_ai.agent.name": thread.agent,
            "sessiond.turn.id": turn.id,
            "sessiond.app": thread.app or None,
            "sessiond.parent_thread.id": thread.parent_id,
        }
        self._span = spans.Span()
        self._calls: dict[str, spans.Span] = {}

    @contextmanager
    def running(self, record: Callable[[], Turn]) -> Iterator[None]:
        """Record the block as the turn. `record` gives its state, which is read at the end."""
        if not spans.is_on():
            yield
            return
        name = f"invoke_agent {self._agent}"
        with spans.under(self._parent), spans.span(name, self._about) as self._span:
            _RUNNING[self._key] = self
            try:
                yield
            finally:
                _RUNNING.pop(self._key, None)
                self._end(record())

    def use(self, model: Model) -> None:
        """Name the model that the turn is on."""
        if self._span.is_open:
            self._span.set(of_model(model))

    def begin_calls(self, head: Generation, calls: Iterable[ToolCall]) -> None:
        tools = head.prefix.tools
        for call in calls if self._span.is_open else ():
            name = call.name if call.name in tools else "unknown"  # The model's own text, if not.
            source = next((mark for mark in ("builtin", "mcp") if tools.mark(name, mark)), None)
            about = {
                spans.OPERATION: "execute_tool",
                "gen_ai.tool.name": name,
                "gen_ai.tool.call.id": call.id,
                "gen_ai.tool.type": "extension" if source else "function",
                "sessiond.tool.source": source or "app",
            }
            self._calls[call.id] = spans.start(f"execute_tool {name}", about, self._span)

    def under_call(self, call_id: str) -> AbstractContextManager[None]:
        """Put what starts in the block under a call's span."""
        return spans.under(self._calls.get(call_id, self._span))

    def see(self, head: Generation, event: Event | Message) -> None:
        match event:
            case Message():
                self.begin_calls(head, event.calls)
            case ApprovalRequested() if span := self._calls.get(event.call_id):
                span.event(event.type, {})
            case ApprovalResolved() if span := self._calls.get(call_id_of(event.approval_id)):
                span.event(event.type, {"sessiond.approval.outcome": event.outcome})
            case ToolFinished() if span := self._calls.pop(event.call_id, None):
                if event.is_error:
                    span.fail("tool_error")
                span.end()

    def _end(self, turn: Turn) -> None:
        for call in self._calls.values():  # The host is stopping, and they go on at its next start.
            call.set({"sessiond.cancelled": True})
            call.end()
        usage = Usage(**{each.name: (turn.usage or {}).get(each.name) for each in fields(Usage)})
        recall = (turn.recall or {}).get("outcome")
        self._span.set({"sessiond.turn.status": turn.status, "sessiond.recall.outcome": recall})
        self._span.set(spans.of_usage(usage))
        if turn.error:
            self._span.fail(turn.error["kind"])


def follow(thread: Thread, head: Generation, events: Iterable[Event | Message]) -> None:
    """Start and end the spans of tool calls, by the events of one commit."""
    for event in events:
        if turn := _RUNNING.get((thread.id, event.turn_id)):
            turn.see(head, event)
