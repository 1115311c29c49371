"""A2A's operations, as the SDK's request handler. It keeps no state: the threads hold it all."""

from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import asynccontextmanager
from typing import Any, NoReturn

import anyio
from a2a import types
from a2a.server.context import ServerCallContext
from a2a.server.request_handlers.request_handler import RequestHandler
from a2a.utils import errors
from a2a.utils.proto_utils import validate_proto_required_fields
from a2a.utils.task import validate_history_length

from sessiond.core import jsontext, workers
from sessiond.core.errors import Busy, Conflict, sole
from sessiond.http.a2a import approvals, contexts, parts
from sessiond.http.a2a.contexts import Context, Visit
from sessiond.http.a2a.tasks import ENDED, ENDED_OR_ASKING, TaskReader, Update
from sessiond.http.errors import for_client

VISIT = "sessiond.visit"

_BY_KIND: dict[str, type[errors.A2AError]] = {
    "not_found": errors.TaskNotFoundError,
    "invalid_params": errors.InvalidParamsError,
    "limit_exceeded": errors.InvalidRequestError,
}


class Handler(RequestHandler):
    """Sends, streams, gets and cancels, and refuses the rest by name."""

    async def on_message_send(
        self, params: types.SendMessageRequest, context: ServerCallContext
    ) -> types.Task:
        async with _serving(params, context) as visit:
            reader = await _accept(visit, params)
            if params.configuration.return_immediately:
                return await reader.read()
            return await reader.wait()

    async def on_message_send_stream(
        self, params: types.SendMessageRequest, context: ServerCallContext
    ) -> AsyncGenerator[types.Task | Update]:
        async with _serving(params, context) as visit:
            async for update in (await _accept(visit, params)).follow(ENDED_OR_ASKING):
                yield update

    async def on_subscribe_to_task(
        self, params: types.SubscribeToTaskRequest, context: ServerCallContext
    ) -> AsyncGenerator[types.Task | Update]:
        async with _serving(params, context) as visit:
            async for update in (await _reader(visit, params.id)).follow(ENDED):
                if isinstance(update, types.Task) and update.status.state in ENDED:
                    raise errors.UnsupportedOperationError("That task has ended. Get it instead.")
                yield update

    async def on_get_task(
        self, params: types.GetTaskRequest, context: ServerCallContext
    ) -> types.Task:
        async with _serving(params, context) as visit:
            validate_history_length(params)
            return await (await _reader(visit, params.id)).read()

    async def on_cancel_task(
        self, params: types.CancelTaskRequest, context: ServerCallContext
    ) -> types.Task:
        async with _serving(params, context) as visit:
            reader = await _reader(visit, params.id)
            if (await visit.call("turn/cancel", turn_id=params.id))["status"] != "cancelled":
                raise errors.TaskNotCancelableError("That task has ended. Get it instead.")
            return await reader.read()

    async def on_list_tasks(self, params: Any, context: ServerCallContext) -> NoReturn:
        raise errors.UnsupportedOperationError(
            "sessiond does not support ListTasks. Keep each task's id, and get it by that."
        )

    async def on_get_extended_agent_card(self, params: Any, context: ServerCallContext) -> NoReturn:
        raise errors.UnsupportedOperationError(
            "sessiond does not support GetExtendedAgentCard. The ordinary card has it all."
        )

    async def _refuse_push(self, params: Any, context: ServerCallContext) -> NoReturn:
        raise _no_push()

    on_create_task_push_notification_config = _refuse_push
    on_get_task_push_notification_config = _refuse_push
    on_list_task_push_notification_configs = _refuse_push
    on_delete_task_push_notification_config = _refuse_push


@asynccontextmanager
async def _serving(params: Any, context: ServerCallContext) -> AsyncIterator[Visit]:
    """Check what all requests have in common, and give the block's errors A2A's shape."""
    await workers.run(validate_proto_required_fields, params)  # It visits every value.
    if context.tenant:
        raise errors.UnsupportedOperationError(
            "sessiond does not support `tenant`. The path names the agent, and the token the user."
        )
    try:
        yield context.state[VISIT]
    except Exception as raised:
        if isinstance(error := sole(raised), errors.A2AError):
            raise error from None
        if isinstance(error, Conflict):
            raise errors.InvalidParamsError(
                "That `messageId` was used for another message. Give each message its own."
            ) from None
        error = for_client(error, "an A2A request")
        data = {"kind": error.kind, "retryable": jsontext.dumps(error.retryable)}
        raise _BY_KIND.get(error.kind, errors.InternalError)(str(error), data) from None


async def _reader(visit: Visit, task_id: str) -> TaskReader:
    return TaskReader(visit.call, await contexts.of_task(visit, task_id), task_id)


async def _accept(visit: Visit, params: types.SendMessageRequest) -> TaskReader:
    """Start a task with a message, or answer the task that the message names."""
    message, configuration = params.message, params.configuration
    if message.role != types.Role.ROLE_USER:
        raise errors.InvalidParamsError("A message's `role` must be ROLE_USER.")
    if configuration.HasField("task_push_notification_config"):
        raise _no_push()
    validate_history_length(configuration)
    parts.check_output_modes(configuration.accepted_output_modes)
    with anyio.CancelScope(shield=True):  # A client that leaves now must not leave it half done.
        if task_id := message.task_id:
            context = await contexts.of_task(visit, task_id)
            if message.context_id not in ("", context.id):
                raise errors.InvalidParamsError("That task is in another context than `contextId`.")
            await approvals.answer(visit.call, context, message)
        else:
            context, task_id = await _start_task(visit, message)
    return TaskReader(visit.call, context, task_id)


async def _start_task(visit: Visit, message: types.Message) -> tuple[Context, str]:
    """Start a turn with a message. Return its context, and its id, which is the task's."""
    content = await workers.run(parts.content_of, message)
    for task_id in set(message.reference_task_ids):
        if (await contexts.of_task(visit, task_id)).id != message.context_id:
            raise errors.UnsupportedOperationError(
                "sessiond does not support `referenceTaskIds` from another context. Send that "
                "task's `contextId`, or quote its answer."
            )
    context = await contexts.of_message(visit, message)
    thread = await visit.call("thread/get", thread_id=context.thread_id)
    try:
        turn = await visit.call(
            "turn/start",
            thread_id=context.thread_id,
            content=content,
            idempotency_key="a2a " + jsontext.fingerprint(message.message_id),
            on_busy="reject" if thread["pending_approvals"] else "queue",
        )
    except Busy:
        if not thread["pending_approvals"]:
            raise
        raise errors.InvalidParamsError(
            f"Task {thread['running_turn']['turn_id']} in that context waits for an approval. "
            "Answer in a message with that `taskId`, or cancel the task."
        ) from None
    return context, turn["turn_id"]


def _no_push() -> errors.A2AError:
    return errors.PushNotificationNotSupportedError(
        "sessiond does not support push notifications. Subscribe to the task, or get it again."
    )
