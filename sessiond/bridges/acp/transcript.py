"""Shows a thread's messages and events in the editor, live or replayed, each piece once."""

from dataclasses import dataclass
from typing import Any

from acp import schema

from sessiond.bridges.acp.content import blocks_of, extras_of, quoted
from sessiond.bridges.acp.editor import Editor, text_content
from sessiond.bridges.acp.workspace import Workspace
from sessiond.bridges.progress import remark
from sessiond.core.jsontext import Json
from sessiond.core.messages import ToolCall
from sessiond.protocol import events, results


@dataclass
class _Reply:
    """The reply that is streaming, and how much of it the editor has shown.

    ACP cannot take text back, so after a retry the reply may lag behind what was shown.
    """

    id: str = ""
    text: str = ""
    shown: str = ""
    has_thought: bool = False


class Transcript:
    """Turns a thread's events and messages into editor updates, and shows each piece once."""

    def __init__(self, editor: Editor, workspace: Workspace) -> None:
        self._editor = editor
        self._workspace = workspace
        self._reply = _Reply()
        self._remark: str | None = None
        self._queued: set[str | None] = set()
        self._open: set[str] = set()
        """The calls that are shown, and have not ended."""
        self._illustrated: set[str] = set()
        """Those that show a diff or a terminal, which says more than their result."""

    async def show_event(self, event: events.Event) -> None:
        match event:
            case events.TextDelta():
                await self._write(
                    event.message_id, self._reply_with(event.message_id).text + event.text
                )
            case events.TextReset():
                self._reply_with(event.message_id).text = ""
            case events.ReasoningDelta():
                self._reply_with(event.message_id).has_thought = True
                await self._editor.think(event.text)
            case events.MessageAdded():
                await self.show_message(event.message)
            case events.ToolProgress(text=str(text)) if event.call_id in self._open:
                is_plain = event.call_id not in self._illustrated
                shown: list[Any] | None = [text_content(quoted(text))] if is_plain else None
                await self._editor.show(
                    schema.ToolCallProgress(
                        tool_call_id=event.call_id, status="in_progress", content=shown
                    )
                )
            case events.ToolFinished() if event.call_id in self._open:
                # Results come together after the last call, which can wait to end with its own.
                if event.subagent_id or len(self._open) > 1:
                    await self._end(event.call_id, event.is_error)
            case events.TurnQueued():
                self._queued.add(event.turn_id)
            case events.TurnStarted():
                self._queued.discard(event.turn_id)
            case events.TurnFinished() if event.turn_id not in self._queued:
                for call_id in sorted(self._open):  # Not all of a sub-agent's results are relayed.
                    await self._end(call_id, event.status != "completed")
                for warning in event.warnings:
                    await self.warn(warning)
        if (said := remark(event)) and said != self._remark:
            await self._editor.think(f"({said})\n\n")
        self._remark = said

    async def show_message(self, message: results.Message) -> None:
        if message.role == "assistant":
            if message.reasoning and not self._reply_with(message.id).has_thought:
                await self._editor.think(message.reasoning)
            await self._write(message.id, message.text)
            for block in extras_of(message):
                await self._editor.show(
                    schema.AgentMessageChunk(content=block, message_id=message.id)
                )
            for call in message.tool_calls:
                arguments = ToolCall(call.call_id, call.name, call.arguments).parsed_arguments()
                await self.show_call(call.call_id, call.name, arguments or {})
        elif message.role == "tool" and message.call_id:
            plain = message.is_error or message.call_id not in self._illustrated
            self._illustrated.discard(message.call_id)
            more = [schema.ContentToolCallContent(content=block) for block in extras_of(message)]
            said = [text_content(quoted(message.text))] if message.text or not more else []
            content = [*said, *more] if plain else None
            if content or message.call_id in self._open:
                await self._end(message.call_id, message.is_error, content)
        elif message.author == "human":
            for block in blocks_of(message):
                chunk = schema.UserMessageChunk(content=block, message_id=message.id)
                await self._editor.show(chunk)

    async def show_call(self, call_id: str, name: str, arguments: Json) -> None:
        if call_id not in self._open:
            self._open.add(call_id)
            face = vars(self._workspace.face(name, arguments))
            await self._editor.show(
                schema.ToolCallStart(
                    tool_call_id=call_id, status="pending", raw_input=arguments, **face
                )
            )

    async def begin(self, call_id: str) -> None:
        await self._editor.show(schema.ToolCallProgress(tool_call_id=call_id, status="in_progress"))

    async def illustrate(self, call_id: str, content: Any) -> None:
        """Show a diff or a terminal as a call's content, in place of its result."""
        self._illustrated.add(call_id)
        await self._editor.show(schema.ToolCallProgress(tool_call_id=call_id, content=[content]))

    async def warn(self, warning: str) -> None:
        await self._editor.say(f"\n\n> Warning: {warning}\n\n")

    async def _end(self, call_id: str, failed: bool, content: list[Any] | None = None) -> None:
        self._open.discard(call_id)
        await self._editor.show(
            schema.ToolCallProgress(
                tool_call_id=call_id, status="failed" if failed else "completed", content=content
            )
        )

    def _reply_with(self, message_id: str) -> _Reply:
        if self._reply.id != message_id:
            self._reply = _Reply(message_id)
        return self._reply

    async def _write(self, message_id: str, text: str) -> None:
        """Show what is new in a reply, or all of it again if a retry has changed its start."""
        reply = self._reply_with(message_id)
        reply.text = text
        if reply.shown.startswith(text):
            return
        if not text.startswith(reply.shown):
            reply.shown = ""
            await self._editor.say("\n\n> That reply broke off. Here it is anew.\n\n", message_id)
        new, reply.shown = text[len(reply.shown) :], text
        await self._editor.say(new, message_id)
