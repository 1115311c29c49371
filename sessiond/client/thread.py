"""The async handle on one thread."""

from collections.abc import AsyncGenerator, Sequence
from typing import Any, Literal, TypeVar

from sessiond.client.options import Options, OutputType, sendable, typed
from sessiond.client.repeating import with_idempotency_key
from sessiond.client.session import Session
from sessiond.core.errors import thread_not_found
from sessiond.core.jsontext import Json
from sessiond.protocol import events, results
from sessiond.protocol.purge import Purged

_R = TypeVar("_R", bound=results.Result)


class AsyncThread:
    """A handle on a thread. It holds the id, and any class that it was given for the output."""

    def __init__(self, session: Session, thread_id: str, output_type: OutputType = None) -> None:
        self.id = thread_id
        self._session = session
        self._output_type = output_type

    def send(
        self,
        text: str | Sequence[Json],
        *,
        context: str | Json | None = None,
        idempotency_key: str | None = None,
        on_busy: Literal["queue", "steer", "reject"] = "queue",
        options: Options | None = None,
        model: str | None = None,
    ) -> AsyncGenerator[events.Event, None]:
        """Start a turn and yield its events, through `turn.finished`."""
        request = _request(text, context, idempotency_key, on_busy)
        return self._turn("turn/start", request, options, model)

    async def start(
        self,
        text: str | Sequence[Json],
        *,
        context: str | Json | None = None,
        idempotency_key: str | None = None,
        on_busy: Literal["queue", "steer", "reject"] = "queue",
        options: Options | None = None,
        model: str | None = None,
    ) -> results.TurnAccepted:
        """Start a turn, and return as soon as the message is durable."""
        request = _request(text, context, idempotency_key, on_busy)
        return await self._begin("turn/start", request, options, model)

    async def ask(
        self,
        text: str | Sequence[Json],
        *,
        context: str | Json | None = None,
        idempotency_key: str | None = None,
        on_busy: Literal["queue", "steer", "reject"] = "queue",
        options: Options | None = None,
        model: str | None = None,
    ) -> results.TurnResult:
        """Start a turn and wait for its end."""
        request = _request(text, context, idempotency_key, on_busy)
        accepted = await self._begin("turn/start", request, options, model)
        return typed(await self._wait(accepted.turn_id), self._output_type_with(options))

    def edit(
        self,
        text: str | Sequence[Json],
        *,
        message_id: str | None = None,
        options: Options | None = None,
        model: str | None = None,
    ) -> AsyncGenerator[events.Event, None]:
        """Like `send`, in place of the last request or the one named."""
        return self._turn("turn/edit", _request(text) | {"message_id": message_id}, options, model)

    def regenerate(
        self,
        *,
        message_id: str | None = None,
        options: Options | None = None,
        model: str | None = None,
    ) -> AsyncGenerator[events.Event, None]:
        """Answer the last request again, or the one that `message_id` is or answers."""
        return self._turn("turn/regenerate", {"message_id": message_id}, options, model)

    async def watch(self, *, after: int | None = None) -> AsyncGenerator[events.Event, None]:
        """Yield every event after the `seq` given, or from now, until the thread is deleted."""
        async with self._session.thread_events(self.id, after) as stream:
            self._session.toolbox.wake(self.id)
            while not isinstance(event := await stream.next(), events.ThreadDeleted):
                if isinstance(event, events.ToolRequested):
                    self._session.toolbox.wake(self.id)
                yield event
            yield event

    async def get(self) -> results.ThreadDetail:
        return await self._get(results.ThreadDetail, "thread/get")

    async def update(self, /, **changes: Any) -> results.ThreadDetail:
        """Change any field of `thread/update`, such as `title` or `scope`. None clears one."""
        toolbox, functions = self._session.toolbox, None
        if "tools" in changes:
            changes["tools"], functions = toolbox.describe(changes["tools"])
        output_type = self._output_type
        if "options" in changes:
            changes["options"], output_type = sendable(changes["options"])
        updated = await self._session.call("thread/update", {"thread_id": self.id, **changes})
        self._output_type = output_type
        if functions is not None:
            toolbox.give(self.id, functions)
            toolbox.wake(self.id)
        return results.ThreadDetail.model_validate(updated)

    async def delete(self) -> None:
        await self._get(results.Result, "thread/delete")
        self._session.toolbox.give(self.id, {})

    async def append(
        self, messages: Sequence[Json], *, idempotency_key: str | None = None
    ) -> list[str]:
        wanted = with_idempotency_key({"messages": messages, "idempotency_key": idempotency_key})
        return (await self._get(results.Appended, "thread/append", **wanted)).message_ids

    async def read(
        self,
        *,
        generation: int | None = None,
        order: Literal["oldest", "newest"] = "oldest",
        limit: int | None = None,
    ) -> list[results.Message]:
        return await self._session.all(
            results.Messages,
            lambda page: page.messages,
            "thread/read",
            limit,
            thread_id=self.id,
            generation=generation,
            order=order,
            **self._session.attachment_params,
        )

    async def message(self, message_id: str) -> results.Message:
        """Read one message of any of its branches."""
        wanted = {"message_id": message_id, **self._session.attachment_params}
        return await self._get(results.Message, "message/get", **wanted)

    async def switch(self, message_id: str) -> int:
        """Go to the branch through a message, such as one of `sibling_ids`."""
        return (await self._get(results.Opened, "thread/switch", message_id=message_id)).generation

    async def generations(self) -> list[results.Generation]:
        return await self._session.all(
            results.Generations,
            lambda page: page.generations,
            "thread/generations",
            None,
            thread_id=self.id,
        )

    async def turns(self) -> list[results.TurnResult]:
        return await self._session.all(
            results.Turns, lambda page: page.turns, "thread/turns", None, thread_id=self.id
        )

    async def extract_memories(self, *, again: bool = False) -> list[str]:
        """Learn from its new messages now or, with `again`, from all of them.

        Returns the memories that were added or changed.
        """
        done = await self._get(results.Extracted, "memory/extract", again=again or None)
        return done.memory_ids

    async def context(self) -> results.Context:
        return await self._get(results.Context, "thread/context")

    async def captures(self) -> list[results.Capture]:
        """List its last requests and raw replies, if it has `capture` on."""
        return (await self._get(results.Captures, "thread/captures")).captures

    async def search_tools(self, query: str, *, limit: int = 5) -> list[results.FoundTool]:
        return (await self._get(results.FoundTools, "tool/search", query=query, limit=limit)).tools

    async def revoke_approval(self, name: str | None = None) -> list[str]:
        """Have a tool that was allowed `always` ask again, or all of them. Returns the others."""
        return (await self._get(results.AllowedTools, "approval/revoke", name=name)).allowed_tools

    async def uncompact(self) -> int:
        return (await self._get(results.Opened, "thread/uncompact")).generation

    async def rewind(self, message_id: str) -> int:
        return (await self._get(results.Opened, "thread/rewind", message_id=message_id)).generation

    async def repair(self, message_id: str | None = None) -> results.Repaired:
        """Set a message aside. With none given, ask the provider which ones it refuses."""
        return await self._get(results.Repaired, "thread/repair", message_id=message_id)

    async def release(self, message_id: str) -> int:
        """Let the model see a result that the guard withheld."""
        return (await self._get(results.Opened, "thread/release", message_id=message_id)).generation

    async def pin(self, message_id: str, *, pinned: bool = True) -> None:
        await self._get(results.Result, "thread/pin", message_id=message_id, pinned=pinned)

    async def fork(
        self, message_id: str | None = None, *, title: str | None = None
    ) -> "AsyncThread":
        made = await self._get(
            results.ThreadInfo, "thread/fork", message_id=message_id, title=title
        )
        self._session.toolbox.give(made.thread_id, self._session.toolbox.of(self.id))
        return AsyncThread(self._session, made.thread_id, self._output_type)

    async def redact(
        self, *, secret: str | None = None, message_id: str | None = None, dry_run: bool = False
    ) -> Purged:
        """Remove a secret or a message for good, from all this identity's threads and memories."""
        wanted = {"secret": secret, "message_id": message_id, "dry_run": dry_run}
        return await self._get(Purged, "thread/redact", **wanted)

    async def _get(self, model: type[_R], method: str, /, **params: Any) -> _R:
        return await self._session.get(model, method, thread_id=self.id, **params)

    async def _wait(self, turn_id: str) -> results.TurnResult:
        answer = await self._session.call("turn/wait", {"turn_id": turn_id}, is_new=False)
        return results.TurnResult.model_validate(answer)

    def _output_type_with(self, options: Options | None) -> OutputType:
        return sendable(options, self._output_type).output_type

    async def _begin(
        self, method: str, request: Json, options: Options | None, model: str | None
    ) -> results.TurnAccepted:
        request = request | {"options": sendable(options).options, "model": model}
        accepted = await self._get(results.TurnAccepted, method, **with_idempotency_key(request))
        self._session.toolbox.wake(self.id)
        return accepted

    async def _turn(
        self, method: str, request: Json, options: Options | None, model: str | None
    ) -> AsyncGenerator[events.Event, None]:
        """Subscribe, start a turn, and yield its events through `turn.finished`."""
        output_type = self._output_type_with(options)
        async with self._session.thread_events(self.id, None) as stream:
            turn_id = (await self._begin(method, request, options, model)).turn_id
            ended_by = await self._seq_if_ended(turn_id) if request.get("idempotency_key") else None
            while ended_by is None or stream.feed.is_behind(ended_by):
                event = await stream.next()
                if isinstance(event, events.ThreadDeleted):
                    raise thread_not_found(self.id)
                if event.turn_id in (turn_id, None):
                    if isinstance(event, events.TurnFinished):
                        yield typed(event, output_type)
                        return
                    yield event
            ended = typed(await self._wait(turn_id), output_type)
            yield events.TurnFinished(thread_id=self.id, **dict(ended))

    async def _seq_if_ended(self, turn_id: str) -> int | None:
        """Return a `seq` by which the turn had ended, or None if it has not.

        An app's key may name a turn that ended long ago.
        """
        answer = await self._session.call("thread/get", {"thread_id": self.id}, is_new=False)
        thread = results.ThreadDetail.model_validate(answer)
        running = thread.running_turn and thread.running_turn.turn_id
        queued = [turn.turn_id for turn in thread.queue]
        return None if turn_id in (running, *queued) else thread.seq


def _request(
    text: str | Sequence[Json],
    context: str | Json | None = None,
    idempotency_key: str | None = None,
    on_busy: str | None = None,
) -> Json:
    body = "text" if isinstance(text, str) else "content"
    return {body: text, "context": context, "idempotency_key": idempotency_key, "on_busy": on_busy}
