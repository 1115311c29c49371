"""The async client. Each method is one RPC method; lists are fetched page by page."""

import base64
import os
from collections.abc import AsyncGenerator, Sequence
from dataclasses import asdict, dataclass
from datetime import datetime
from typing import Any, Literal, Self

from sessiond.client.admin_calls import AdminCalls
from sessiond.client.attachments import Attachment
from sessiond.client.decision_calls import DecisionCalls
from sessiond.client.functions import Tools
from sessiond.client.memory_calls import MemoryCalls, scope_params
from sessiond.client.model_calls import ModelCalls
from sessiond.client.options import Options, sendable
from sessiond.client.session import Session
from sessiond.client.thread import AsyncThread
from sessiond.core.jsontext import Json
from sessiond.protocol import events, results

RECONNECT_S = 30.0
Attachments = Literal["inline", "reference"]

_OUTCOMES: dict[str, type[results.Compacted | results.Skipped | results.Empty]] = {
    "compacted": results.Compacted,
    "empty": results.Empty,
}


@dataclass(frozen=True, kw_only=True)
class CompactOptions:
    """The options of a compaction that an app asks for."""

    min_tokens: int = 0
    keep_recent_tokens: int | None = None
    """Unset: the daemon's setting."""
    instructions: str | None = None
    dry_run: bool = False


class AsyncClient(ModelCalls, DecisionCalls, MemoryCalls, AdminCalls):
    """The asyncio client of a daemon. It connects on first use, and reconnects by itself."""

    def __init__(
        self,
        socket: str | os.PathLike[str] | None = None,
        *,
        start: bool = False,
        reconnect_s: float = RECONNECT_S,
        attachments: Attachments = "inline",
    ) -> None:
        """Make a client. With `start`, a daemon is started in the background if none answers.

        A daemon that goes away is waited for, `reconnect_s` at the most. With `attachments` as
        "reference", messages come without their data, which `read_attachment` fetches.
        """
        self._session = Session(socket, start, reconnect_s, attachments)

    async def __aenter__(self) -> Self:
        await self._session.connect()
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self._session.close()

    async def call(self, method: str, /, **params: Any) -> Json:
        """Call any RPC method, with its parameters exactly as given."""
        return await self._session.call(method, params)

    async def status(self) -> results.Status:
        return await self._session.get(results.Status, "daemon/status")

    def thread(self, thread_id: str) -> AsyncThread:
        return AsyncThread(self._session, thread_id)

    async def create_thread(
        self,
        *,
        agent: str = "default",
        identity: str = "default",
        title: str | None = None,
        tools: Tools | None = None,
        model: str | None = None,
        app: str | None = None,
        metadata: Json | None = None,
        external_id: str | None = None,
        memory: bool = True,
        learn: bool = True,
        options: Options | None = None,
        instructions: str | None = None,
        scope: str | None = None,
        isolated: bool = False,
        auto_title: bool = False,
        ephemeral: bool = False,
        capture: bool = False,
    ) -> AsyncThread:
        """Create a thread. This client runs the plain functions among `tools`.

        A thread that is found by its `external_id` is unchanged, unless it is given functions: then
        `tools` replace its own, since the code may have changed.
        """
        schemas, functions = self._session.toolbox.describe(tools)
        given, output_type = sendable(options)
        created = await self._session.get(
            results.ThreadInfo,
            "thread/create",
            agent=agent,
            identity=identity,
            title=title,
            tools=schemas,
            model=model,
            app=app,
            metadata=metadata,
            external_id=external_id,
            memory=memory,
            learn=None if learn else False,
            options=given,
            instructions=instructions,
            scope=scope,
            isolated=isolated or None,
            auto_title=auto_title or None,
            ephemeral=ephemeral or None,
            capture=capture or None,
        )
        thread = AsyncThread(self._session, created.thread_id, output_type)
        if functions and external_id:
            await thread.update(tools=tools)
        elif functions:
            self._session.toolbox.give(thread.id, functions)
        return thread

    async def list_threads(
        self,
        *,
        identity: str = "default",
        all_identities: bool = False,
        app: str | None = None,
        archived: bool | None = None,
        id_prefix: str | None = None,
        parent_id: str | None = None,
        subagents: bool = True,
        agent: str | None = None,
        forked_from: str | None = None,
        title_contains: str | None = None,
        scope: str | None = None,
        scoped: bool | None = None,
        metadata: Json | None = None,
        since: datetime | None = None,
        sort: Literal["updated", "created", "tokens", "messages"] = "updated",
        limit: int | None = None,
    ) -> list[results.ThreadInfo]:
        return await self._session.all(
            results.Threads,
            lambda page: page.threads,
            "thread/list",
            limit,
            identity=identity,
            all_identities=all_identities,
            app=app,
            archived=archived,
            id_prefix=id_prefix,
            parent_id=parent_id,
            subagents=subagents,
            agent=agent,
            forked_from=forked_from,
            title_contains=title_contains,
            scope=scope,
            scoped=scoped,
            metadata=metadata,
            since=since and since.isoformat(),
            sort=sort,
        )

    def watch_threads(
        self, *, identity: str = "default", prime: bool = False
    ) -> AsyncGenerator[events.Event, None]:
        """Yield events as threads are created, updated and deleted, and as memories change.

        After `subscription.lagged`, list again. With `prime` that is the first event, so a first
        list that is made then misses nothing.
        """
        return self._session.identity_events(identity, prime)

    async def compact_thread(
        self, thread_id: str, options: CompactOptions | None = None
    ) -> results.Compacted | results.Skipped | results.Empty:
        wanted = asdict(options or CompactOptions())
        result = await self.call("thread/compact", thread_id=thread_id, **wanted)
        return _OUTCOMES.get(result["outcome"], results.Skipped).model_validate(result)

    async def wait_turn(self, turn_id: str) -> results.TurnResult:
        return await self._session.get(results.TurnResult, "turn/wait", turn_id=turn_id)

    async def cancel_turn(self, turn_id: str) -> str:
        """Cancel a turn, and return the status that it ended with."""
        return (await self._session.get(results.TurnStatus, "turn/cancel", turn_id=turn_id)).status

    async def claim_tool(self, call_id: str) -> bool:
        """Claim a requested tool call. Run the tool only if this returns True."""
        return (await self._session.get(results.Claim, "tool/claim", call_id=call_id)).claimed

    async def respond_tool(
        self,
        call_id: str,
        output: Any = None,
        *,
        content: Sequence[Json] | None = None,
        is_error: bool = False,
    ) -> None:
        """Give a call its result: text or JSON as `output`, or parts as `content`."""
        more = {} if content is None else {"content": content}
        await self.call("tool/respond", call_id=call_id, output=output, is_error=is_error, **more)

    async def report_progress(
        self,
        call_id: str,
        text: str | None = None,
        *,
        progress: float | None = None,
        total: float | None = None,
    ) -> None:
        """Say that a call is still running, which starts its timeout again."""
        await self.call("tool/progress", call_id=call_id, text=text, progress=progress, total=total)

    async def read_attachment(
        self, attachment_id: str, *, identity: str | None = None
    ) -> Attachment:
        """Fetch an attachment whole. With an `identity`, any other's is not found."""
        pieces: list[bytes] = []
        wanted: Json = {"attachment_id": attachment_id, "identity": identity}
        while True:
            found = await self._session.get(results.AttachmentData, "attachment/read", **wanted)
            pieces.append(base64.b64decode(found.data))
            if found.next_offset is None:
                return Attachment(b"".join(pieces), found.name, found.media_type)
            wanted["offset"] = found.next_offset

    async def respond_approval(
        self, approval_id: str, *, allow: bool, reason: str | None = None, always: bool = False
    ) -> None:
        """Allow or deny a pending approval. The model is told the `reason` for a denial.

        With `always`, the tool no longer asks in that thread.
        """
        answer = {"allow": allow, "reason": reason} | ({"always": True} if always else {})
        await self.call("approval/respond", approval_id=approval_id, **answer)

    async def list_approvals(
        self, *, identity: str = "default", all_identities: bool = False
    ) -> list[results.PendingApproval]:
        wanted = {"identity": identity, "all_identities": all_identities}
        return (await self._session.get(results.Approvals, "approval/list", **wanted)).approvals

    async def search_history(
        self,
        query: str,
        *,
        identity: str | None = None,
        thread_id: str | None = None,
        limit: int = 10,
        scope: str | None = None,
        isolated: bool = False,
        all_scopes: bool = False,
    ) -> list[results.HistoryHit]:
        return await self._session.all(
            results.HistoryHits,
            lambda page: page.hits,
            "history/search",
            limit,
            query=query,
            identity=identity,
            thread_id=thread_id,
            **scope_params(scope, isolated, all_scopes),
        )
