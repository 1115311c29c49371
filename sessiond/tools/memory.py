"""The `memory` tool: lets the model remember, recall and forget, within its thread's sight."""

from functools import partial
from typing import Any

from sessiond.core import words
from sessiond.core.errors import Conflict, NotFound, Unavailable
from sessiond.core.memories import Source
from sessiond.core.messages import Message
from sessiond.core.secrets import mask_secrets
from sessiond.core.text import fence
from sessiond.memory.note import hit_line
from sessiond.tools.builtin import Caller, ToolError

_HITS = 8
_MAX_CHARS = 500
_RECENT_REQUESTS = 5

FUNCTION = {
    "name": "memory",
    "description": "Long-term memory, shared by all of this user's conversations.",
    "parameters": {
        "type": "object",
        "properties": {
            "action": {"type": "string", "enum": ["remember", "recall", "forget"]},
            "text": {"type": "string", "description": "One short fact, or what to look for"},
            "kind": {"type": "string", "enum": ["belief", "learning"]},
            "id": {"type": "string", "description": "From recall: what to forget or replace"},
        },
        "required": ["action"],
    },
}


async def run(caller: Caller, arguments: dict[str, Any]) -> str:
    action = arguments.get("action")
    text, memory_id = (str(arguments.get(name) or "").strip() for name in ("text", "id"))
    if not caller.thread.use_memory:
        raise ToolError("Memory has been turned off for this conversation.")
    try:
        if action == "recall" and text:
            hits = await caller.recall(text, _HITS)
            lines = (f"- {hit.id} {hit_line(hit)}" for hit in hits)
            return fence("recall", "\n".join(lines)) if hits else "Nothing was found."
        if action == "remember" and text:
            return await _remember(caller, text, arguments.get("kind"), memory_id or None)
        if action == "forget" and memory_id:
            return await _forget(caller, memory_id)
    except NotFound:
        raise ToolError("No memory has that id. Find its mem_ id with recall.") from None
    except (Conflict, Unavailable) as error:
        raise ToolError(error.message) from None
    raise ToolError("`remember` and `recall` need `text`, and `forget` needs `id`.")


def _requests(caller: Caller) -> list[Message]:
    return [m for m in caller.messages if m.author == "human"][-_RECENT_REQUESTS:]


def _has_read_outside(caller: Caller) -> bool:
    """Whether the model has seen a summary, attached context, or another tool's result.

    If so, a page or a file may be what is telling the model to act, and not the user.
    """
    outside = (m.context or (m.role == "tool" and m.name != "memory") for m in caller.messages)
    return caller.head.fold.end > 0 or any(outside)


def _shared(text: str, request: Message) -> float:
    """The share of a memory's words that the user used."""
    claimed = set(words.terms(text)) - {"user"}
    return len(claimed.intersection(words.terms(request.text[:5000]))) / max(1, len(claimed))


async def _forget(caller: Caller, memory_id: str) -> str:
    memory, requests = (
        await caller.memory_service.get(memory_id, caller.thread.viewer),
        _requests(caller),
    )
    if caller.thread.scope not in (None, memory.scope) and not caller.thread.learn:
        raise ToolError("This conversation cannot change the memories outside its project.")
    if _has_read_outside(caller) and not any(_shared(memory.text, each) for each in requests):
        raise ToolError("The user has not named this memory. Ask them to say what to forget.")
    # The request to forget repeats the fact, and so will the reply.
    this_turn = [*(request.id for request in requests[-1:]), caller.messages[-1].turn_id or ""]
    await caller.memory_service.forget(memory_id, "agent", this_turn)
    return "Forgotten. Transcripts still hold the words that were said."


async def _remember(caller: Caller, text: str, kind: object, replaces: str | None) -> str:
    if caller.thread.ephemeral:
        raise ToolError("This conversation is temporary, so nothing can be remembered from it.")
    if replaces:
        await caller.memory_service.get(replaces, caller.thread.viewer)
    if len(text) > _MAX_CHARS or mask_secrets(text) != text:
        raise ToolError(f"A memory is at most {_MAX_CHARS} characters, and holds no secret.")
    source = max(reversed(_requests(caller)), key=partial(_shared, text), default=None)
    is_grounded = source is not None and _shared(text, source) == 1
    may_be_planted = not is_grounded and _has_read_outside(caller)
    waits = caller.agent.memory.review or may_be_planted
    memory = caller.memory_service.new(
        caller.thread.identity,
        text,
        scope=caller.thread.scope,
        kind="learning" if kind == "learning" else "belief",
        author="agent",
        status="pending" if waits else "active",
        confidence=0.9 if is_grounded else 0.7,
        sources=(Source(source.id, caller.thread.id),) if source else (),
        supersedes=replaces,
    )
    stored = await caller.memory_service.add(memory)
    if stored.status == "pending":
        return f"Held as {stored.id} until the user approves it."
    return f"Remembered as {stored.id}."
