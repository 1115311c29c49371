"""Reads a turn as a task, and its events as the task's updates."""

from collections.abc import AsyncIterator, Collection, Iterator

from a2a.types import (
    Artifact,
    Message,
    Part,
    Role,
    Task,
    TaskArtifactUpdateEvent,
    TaskState,
    TaskStatus,
    TaskStatusUpdateEvent,
)

from sessiond.core.jsontext import Json
from sessiond.http.a2a import approvals, parts
from sessiond.http.a2a.contexts import Context, task_not_found
from sessiond.http.caller import Caller
from sessiond.store.queries import turns

Update = TaskStatusUpdateEvent | TaskArtifactUpdateEvent

_UNDER_WAY = {"queued": TaskState.TASK_STATE_SUBMITTED, "running": TaskState.TASK_STATE_WORKING}
_ENDED = {
    "completed": TaskState.TASK_STATE_COMPLETED,
    "cancelled": TaskState.TASK_STATE_CANCELED,
    "blocked": TaskState.TASK_STATE_REJECTED,
    "failed": TaskState.TASK_STATE_FAILED,
    "interrupted": TaskState.TASK_STATE_FAILED,
}
ENDED = frozenset(_ENDED.values())
ENDED_OR_ASKING = ENDED | {TaskState.TASK_STATE_INPUT_REQUIRED}

_CHANGES_STATE = ("turn.started", "turn.finished", "approval.", "thread.deleted")
_INTERRUPTED = {
    "kind": "interrupted",
    "message": "The daemon stopped before the task was done.",
    "hint": "Send a message with a new id in the same context.",
    "retryable": True,
}


class TaskReader:
    """Reads one task for one request, and keeps track of the text that its client has."""

    def __init__(self, call: Caller, context: Context, task_id: str) -> None:
        self._call = call
        self._context = context
        self._id = task_id
        self._ids: Json = {"task_id": task_id, "context_id": context.id}
        self._sent: list[str] = []
        """The text of the artifact, as the client has it."""
        self._next: tuple[str | None, int] | None = None
        """The message and the offset of the delta that would carry that text on."""

    async def read(self) -> Task:
        return (await self._read())[0]

    async def wait(self) -> Task:
        """Return the task once it has ended, or asks for input."""
        await self._call.subscribe(self._context.thread_id)
        while (task := await self.read()).status.state not in ENDED_OR_ASKING:
            while not _may_change_state(await self._call.next_events()):
                pass
        return task

    async def follow(self, until: Collection[TaskState]) -> AsyncIterator[Task | Update]:
        """Yield the task as it is, and then each change until it is in one of these states."""
        await self._call.subscribe(self._context.thread_id)
        task, streaming = await self._read()
        self._sent = [each.parts[0].text for each in task.artifacts]
        self._next = (streaming, len("".join(self._sent).encode()))
        yield task
        while task.status.state not in until:
            events = await self._call.next_events()
            for event in events:
                if event.get("turn_id") == self._id:
                    for update in self._streamed(event):
                        yield update
            if _may_change_state(events):
                before, task = task.status, await self.read()
                for update in self._changes(before, task):
                    yield update

    async def _read(self) -> tuple[Task, str | None]:
        """Return the task, and the id of the reply that is streaming, if one is."""
        thread = await self._call("thread/get", thread_id=self._context.thread_id)
        turn = (await self._call.host.database.read(turns.by_id, [self._id])).get(self._id)
        if turn is None:
            raise task_not_found(self._id)
        if turn.status in _ENDED:
            return await self._ended(turn.reply_id), None
        task = self._task(_UNDER_WAY[turn.status])
        if asked := approvals.of_turn(thread, self._id):
            task.status.state = TaskState.TASK_STATE_INPUT_REQUIRED
            self._explain(task, asked[0]["approval_id"], approvals.question(asked[0]))
        running = thread["running_turn"]
        if not (running and running["turn_id"] == self._id and running["text"]):
            return task, None
        task.artifacts.append(_answer([Part(text=running["text"])]))
        return task, running["message_id"]

    async def _ended(self, reply_id: str | None) -> Task:
        result = await self._call("turn/wait", turn_id=self._id)
        status, text, extras = result["status"], result["text"], []
        task = self._task(_ENDED[status])
        if status == "completed" and reply_id:
            reply = await self._call("message/get", message_id=reply_id)
            extras = list(parts.extras_of(reply, result["output"]))
        if text or extras:
            task.artifacts.append(_answer([Part(text=text), *extras]))
        if error := _INTERRUPTED if status == "interrupted" else result["error"]:
            self._explain(task, self._id, [Part(text=f"{error['message']} {error['hint']}")])
            task.metadata["error"] = {key: error[key] for key in ("kind", "retryable")}
        elif status == "blocked" and text:
            self._explain(task, self._id, [Part(text=text)])
        if result["warnings"]:
            task.metadata["warnings"] = result["warnings"]
        return task

    def _task(self, state: TaskState) -> Task:
        return Task(id=self._id, context_id=self._context.id, status=TaskStatus(state=state))

    def _explain(self, task: Task, message_id: str, said: list[Part]) -> None:
        message = Message(message_id=message_id, role=Role.ROLE_AGENT, parts=said, **self._ids)
        task.status.message.CopyFrom(message)

    def _streamed(self, event: Json) -> Iterator[Update]:
        """Add a delta to the artifact. A new reply, or one that is begun again, replaces it."""
        if event["type"] == "text.reset":
            self._next = None
        if event["type"] != "text.delta":
            return
        message_id, offset, text = event["message_id"], event["offset"], event["text"]
        appends = self._next == (message_id, offset) and bool(self._sent)
        is_known = self._next is not None and self._next[0] == message_id and bool(self._sent)
        if appends or (offset == 0 and not is_known):
            self._sent = self._sent if appends else []
            self._sent.append(text)
            self._next = (message_id, offset + len(text.encode()))
            artifact = _answer([Part(text=text)])
            yield TaskArtifactUpdateEvent(artifact=artifact, append=appends, **self._ids)

    def _changes(self, before: TaskStatus, task: Task) -> Iterator[Update]:
        if task.status.state in ENDED and (task.artifacts or self._sent):
            first, *extras = task.artifacts[0].parts if task.artifacts else [Part(text="")]
            sent = "".join(self._sent)
            appends = bool(self._sent) and first.text.startswith(sent)
            rest = Part(text=first.text[len(sent) :]) if appends else first
            yield TaskArtifactUpdateEvent(
                artifact=_answer([rest, *extras]), append=appends, last_chunk=True, **self._ids
            )
        if task.status != before:
            metadata = task.metadata if task.HasField("metadata") else None
            yield TaskStatusUpdateEvent(status=task.status, metadata=metadata, **self._ids)


def _may_change_state(events: list[Json]) -> bool:
    return any(event["type"].startswith(_CHANGES_STATE) for event in events)


def _answer(said: list[Part]) -> Artifact:
    return Artifact(artifact_id="answer", name="answer", parts=said)
