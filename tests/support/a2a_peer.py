"""Another agent: the official A2A client, with a token."""

from uuid import uuid4

import httpx
from a2a import types
from a2a.client import A2ACardResolver, ClientConfig, create_client
from a2a.server.tasks.task_manager import append_artifact_to_task

from tests.support.web import LISTEN

A2A = LISTEN | {"a2a": True}


def state(task):
    return types.TaskState.Name(task.status.state).removeprefix("TASK_STATE_").lower()


def answer(task):
    return "".join(part.text for artifact in task.artifacts for part in artifact.parts)


def status_text(task):
    return task.status.message.parts[0].text


def request(*parts, configuration=None, **fields):
    parts = [types.Part(text=part) if isinstance(part, str) else part for part in parts]
    fields = {"message_id": uuid4().hex, "role": types.Role.ROLE_USER} | fields
    message = types.Message(parts=parts, **fields)
    return types.SendMessageRequest(message=message, configuration=configuration)


def assembled(updates):
    """The task that a stream's updates add up to, by the SDK's own rules."""
    task = types.Task()
    task.CopyFrom(updates[0].task)
    for update in updates[1:]:
        if update.HasField("artifact_update"):
            append_artifact_to_task(task, update.artifact_update)
        else:
            task.status.CopyFrom(update.status_update.status)
    return task


class Peer:
    def __init__(self, rpc, app="planner", **more):
        self.token = rpc("token/create", app=app, **more)["token"]
        auth = {"authorization": f"Bearer {self.token}"}
        self.http = httpx.AsyncClient(headers=auth, timeout=60, trust_env=False, verify=False)

    async def follow(self, rpc, path="", version="1.0"):
        """Read an agent's card, and make clients from it."""
        self.rpc, self.url = rpc, rpc("daemon/status")["http_url"]
        self.card = await A2ACardResolver(self.http, self.url + path).get_agent_card()
        card = types.AgentCard()
        card.CopyFrom(self.card)
        for each in list(card.supported_interfaces):
            if each.protocol_version != version:
                card.supported_interfaces.remove(each)
        self.client, self.streaming = [
            await create_client(card, ClientConfig(streaming=streams, httpx_client=self.http))
            for streams in (False, True)
        ]
        return self

    async def send(self, *parts, **fields):
        (only,) = [each async for each in self.client.send_message(request(*parts, **fields))]
        return only.task

    async def start(self, *parts, **fields):
        return await self.send(*parts, configuration={"return_immediately": True}, **fields)

    def stream(self, *parts, **fields):
        return self.streaming.send_message(request(*parts, **fields))

    def subscribe(self, task):
        return self.streaming.subscribe(types.SubscribeToTaskRequest(id=task.id))

    async def get(self, task):
        return await self.client.get_task(types.GetTaskRequest(id=task.id))

    async def cancel(self, task):
        return await self.client.cancel_task(types.CancelTaskRequest(id=task.id))
