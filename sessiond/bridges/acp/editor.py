"""The editor, as one session speaks to it."""

from contextlib import suppress
from typing import Any, Literal

import acp
from acp import RequestError, schema

Answer = Literal["once", "always", "deny", "cancelled"]


class Editor:
    """Sends one session's updates and permission requests to the editor."""

    def __init__(self, connection: acp.Client, session_id: str) -> None:
        self.connection = connection
        self.session_id = session_id

    async def show(self, update: Any) -> None:
        with suppress(ConnectionError):  # It has left, and the bridge is about to.
            await self.connection.session_update(self.session_id, update)

    async def say(self, text: str, message_id: str | None = None) -> None:
        await self.show(schema.AgentMessageChunk(content=text_block(text), message_id=message_id))

    async def think(self, text: str) -> None:
        await self.show(schema.AgentThoughtChunk(content=text_block(text)))

    async def ask(self, call: schema.ToolCallUpdate, always: str | None = None) -> Answer:
        """Ask the user whether a call may run.

        `always` names a standing permission to offer. Only a yes that was offered allows.
        """
        option = schema.PermissionOption
        options = [
            option(option_id="once", name="Allow", kind="allow_once"),
            *([option(option_id="always", name=always, kind="allow_always")] if always else []),
            option(option_id="deny", name="Deny", kind="reject_once"),
        ]
        try:
            answer = await self.connection.request_permission(self.session_id, call, options)
        except (RequestError, ValueError):
            return "deny"
        if not isinstance(answer.outcome, schema.AllowedOutcome):
            return "cancelled"
        if always and answer.outcome.option_id == "always":
            return "always"
        return "once" if answer.outcome.option_id == "once" else "deny"


def text_block(text: str) -> schema.TextContentBlock:
    return schema.TextContentBlock(type="text", text=text)


def text_content(text: str) -> schema.ContentToolCallContent:
    return schema.ContentToolCallContent(content=text_block(text))
