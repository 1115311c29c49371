"""What each tool does. None takes an identity, and stored text goes out fenced, as data."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import aclosing, suppress
from dataclasses import dataclass, field

import anyio

from sessiond.bridges.binding import Binding
from sessiond.bridges.media import images_of, sources_of
from sessiond.bridges.progress import failure, remark
from sessiond.client import browsing
from sessiond.client.thread import AsyncThread
from sessiond.core import jsontext
from sessiond.core.errors import InvalidParams, NotFound, SessiondError, thread_not_found
from sessiond.core.secrets import mask_secrets
from sessiond.core.text import fence, one_line, shorten, title_of
from sessiond.protocol import events, results

APP = "mcp"

_WITHHELD = "(This result is withheld.)"
_HITS = 8
_HIT_CHARS = 600
_READ_CHARS = 12_000
_MEMORY_CHARS = 500
_CONFIDENCE = 0.7
_CLEAN_UP_S = 2.0


@dataclass(frozen=True)
class Tools:
    """Implements the MCP tools for the bound identity, with one method for each tool."""

    bound: Binding
    review: bool
    report: Callable[[str], Awaitable[None]]
    images: list[tuple[str, str]] = field(default_factory=list)
    """The media type and the base64 of each image that is to follow the call's text."""

    async def search_history(
        self, query: str, thread_id: str | None = None, limit: int = _HITS
    ) -> str:
        if thread_id:
            await self.bound.own_thread(thread_id, for_a_model=True)
        hits = await self.bound.host.search_history(
            query, identity=self.bound.identity, thread_id=thread_id, limit=limit
        )
        quoted = (
            fence(
                "message",
                _WITHHELD if hit.withheld else hit.text,
                id=hit.id,
                thread_id=hit.thread_id,
                role=hit.role,
                date=str(hit.created_at.date()),
            )
            for hit in hits
        )
        return "\n".join(quoted) or "No message has those words. Try others."

    async def list_threads(self, title: str | None = None, limit: int = 20) -> str:
        threads = await self.bound.host.list_threads(
            identity=self.bound.identity,
            archived=False,
            subagents=False,
            scoped=False,
            title_contains=title,
            limit=limit,
        )
        lines = (
            f"{each.thread_id} {each.updated_at.date()} ({each.message_count} messages) "
            + shorten(one_line(each.title or ""), 100)
            for each in threads
        )
        return fence("context", "\n".join(lines)) if threads else "There are none."

    async def read_thread(
        self, thread_id: str, message_id: str | None = None, offset: int = 0
    ) -> str:
        await self.bound.own_thread(thread_id, for_a_model=True)
        pieces: list[str] = []
        room = _READ_CHARS
        async for message in self._messages(thread_id):
            if not pieces and message_id not in (None, message.id):
                continue
            text = _readable(message)[offset:]
            if pieces and len(text) > room:
                return "\n".join([*pieces, f"Read on with message_id={message.id}."])
            date = str(message.created_at.date())
            pieces.append(
                fence("message", text[:room], id=message.id, role=message.role, date=date)
            )
            if len(text) > room:
                return f"{pieces[0]}\nRead on with message_id={message.id} offset={offset + room}."
            room, offset = room - len(pieces[-1]), 0
        if message_id and not pieces:
            raise NotFound(
                f"The thread's current branch has no message {message_id[:80]!r}.",
                "Leave out message_id to read from the start.",
            )
        return "\n".join(pieces) or "The thread is empty."

    async def recall(self, query: str, limit: int = _HITS) -> str:
        bound = self.bound
        wanted = {"query": query, "identity": bound.identity, "agent": bound.agent, "limit": limit}
        found = results.Recalled.model_validate(await bound.host.call("memory/recall", **wanted))
        lines = (
            " ".join(filter(None, ("-", hit.id, hit.thread_id, hit.date, hit.speaker)))
            + f": {shorten(one_line(hit.text), _HIT_CHARS)}"
            for hit in found.hits
        )
        return fence("recall", "\n".join(lines)) if found.hits else "Nothing was found."

    async def remember(self, text: str) -> str:
        if len(text) > _MEMORY_CHARS or mask_secrets(text) != text:
            raise InvalidParams(
                f"A memory is at most {_MEMORY_CHARS} characters, and holds no secret.",
                "Store one short fact.",
            )
        # `memory/add` would record it as a person's word, and bring back what one had forgotten.
        status = "pending" if self.review else "active"
        record = {"text": text, "author": "agent", "status": status, "confidence": _CONFIDENCE}
        stored = await self.bound.host.import_memories([record], identity=self.bound.identity)
        if not stored.added:
            return "Not stored: it is known already, or the user had it forgotten."
        return "Held until the user approves it." if self.review else "Remembered."

    async def ask(self, text: str, agent: str | None = None, thread_id: str | None = None) -> str:
        """Run a turn and return its answer. The turn is cancelled if this call is."""
        thread = await self._thread_for(text, agent, thread_id)
        after = (await thread.get()).seq
        with anyio.CancelScope(shield=True):  # Only a turn whose id is known can be cancelled.
            turn_id = (await thread.start(text)).turn_id
        try:
            event, replies = await self._wait_for_end(thread, turn_id, after)
        except anyio.get_cancelled_exc_class():
            with anyio.move_on_after(_CLEAN_UP_S, shield=True), suppress(SessiondError):
                await self.bound.host.cancel_turn(turn_id)
            raise
        if event.status != "completed":
            raise SessiondError(failure(event), f"(thread_id={thread.id})")
        warnings = (f"Warning: {warning}" for warning in event.warnings)
        self.images.extend(image for reply in replies for image in images_of(reply))
        sources = {url: title for reply in replies for url, title in sources_of(reply).items()}
        cited = (one_line(f"Source: {url} {title or ''}") for url, title in sources.items())
        answer = fence("message", "\n".join([event.text, *cited]), thread_id=thread.id)
        return "\n".join([answer, *warnings])

    async def decide(self, state: str, question: str, options: dict[str, str] | None = None) -> str:
        decision = await self.bound.host.decide(
            state, question, options=options, identity=self.bound.identity
        )
        wanted = {"choice", "probabilities", "confidence", "calibrated"}
        return jsontext.dumps(decision.model_dump(include=wanted))

    async def _wait_for_end(
        self, thread: AsyncThread, turn_id: str, after: int
    ) -> tuple[events.TurnFinished, list[results.Message]]:
        """Wait for a turn's end and its replies, and report its progress meanwhile."""
        said, replies = None, list[results.Message]()
        async with aclosing(thread.watch(after=after)) as stream:
            async for event in stream:
                if event.turn_id in (turn_id, None):
                    if isinstance(event, events.TurnFinished):
                        return event, replies
                    if isinstance(event, events.MessageAdded) and event.message.author == "model":
                        replies.append(event.message)
                    if (step := _step(event)) and step != said:
                        await self.report(said := step)
        raise thread_not_found(thread.id)

    async def _messages(self, thread_id: str) -> AsyncIterator[results.Message]:
        """Yield a thread's messages a page at a time, so that reading its start costs little."""
        cursor = None
        while True:
            answer = await self.bound.host.call(
                "thread/read", thread_id=thread_id, cursor=cursor, attachments="reference"
            )
            page = results.Messages.model_validate(answer)
            for message in page.messages:
                yield message
            if not (cursor := page.next_cursor):
                return

    async def _thread_for(self, text: str, agent: str | None, thread_id: str | None) -> AsyncThread:
        bound = self.bound
        if thread_id is None:
            if agent == browsing.AGENT != bound.agent:
                await self._require_defined(agent)
            return await bound.host.create_thread(
                agent=agent or bound.agent,
                identity=bound.identity,
                model=bound.model,
                app=APP,
                title=title_of(text),
            )
        found = await bound.own_thread(thread_id, for_a_model=True)
        if found.app != APP or found.parent_id or agent not in (None, found.agent):
            raise InvalidParams(
                f"Thread {thread_id} was not started by `ask`, or is with another agent.",
                "Leave out thread_id to start a new one.",
            )
        return bound.host.thread(thread_id)

    async def _require_defined(self, agent: str) -> None:
        """Refuse a built-in agent that the user has not chosen to give the host."""
        if all(each.name != agent for each in await self.bound.host.list_agents(app=APP)):
            raise InvalidParams(
                f"The agent {agent!r} is not open to this host.",
                f"The user can define it in the config file, or add `--agent {agent}` to the "
                "server's command.",
            )


def _readable(message: results.Message) -> str:
    if message.withheld:
        return _WITHHELD
    calls = (f"(calls {call.name} {call.arguments})" for call in message.tool_calls)
    files = (
        f"(attached: {one_line(each.name or each.media_type)})" for each in message.attachments
    )
    return "\n".join(filter(None, (message.text, *files, *calls)))


def _step(event: events.Event) -> str | None:
    """Describe an event as a progress message.

    Only a person answers an approval, so the host is told how, and is never asked.
    """
    match event:
        case events.ApprovalRequested():
            return f"{event.name} waits for `sessiond approval allow {event.approval_id}`"
        case events.MessageAdded(message=message) if message.tool_calls:
            return f"using {', '.join(call.name for call in message.tool_calls)}"
        case events.ToolProgress(text=str(text)):
            return f"{event.name}: {one_line(text)}"
    return remark(event)
