"""The `memory` tool: lets the model remember, recall and forget, within its thread's identity."""

from typing import Any

from sessiond.core import words
from sessiond.core.errors import Conflict, NotFound
from sessiond.core.memories import Source
from sessiond.core.secrets import mask_secrets
from sessiond.core.text import fence
from sessiond.memory.note import hit_line
from sessiond.tools.builtin import Caller, ToolError

_HITS = 8
_MAX_CHARS = 500
_RECENT_REQUESTS = 5
_GROUNDED = 0.6
"""The share of a memory's words that makes it the user's own."""

SCHEMA = {
    "type": "function",
    "function": {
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
    },
}


async def run(caller: Caller, arguments: dict[str, Any]) -> str:
    action = arguments.get("action")
    text, memory_id = (str(arguments.get(name) or "").strip() for name in ("text", "id"))
    try:
        if action == "recall" and text:
            hits = await caller.recall(text, _HITS)
            lines = (f"- {hit.id} {hit_line(hit)}" for hit in hits)
            return fence("recall", "\n".join(lines)) if hits else "Nothing was found."
        if action == "remember" and text:
            return await _remember(caller, text, arguments.get("kind"), memory_id or None)
        if action == "forget" and memory_id:
            await caller.keeper.forget(memory_id, "agent", caller.thread.identity)
            return "Forgotten. Transcripts still hold the words that were said."
    except NotFound:
        raise ToolError("No memory has that id. Find its mem_ id with recall.") from None
    except Conflict as error:
        raise ToolError(error.message) from None
    raise ToolError("`remember` and `recall` need `text`, and `forget` needs `id`.")


async def _remember(caller: Caller, text: str, kind: object, replaces: str | None) -> str:
    if len(text) > _MAX_CHARS or mask_secrets(text) != text:
        raise ToolError(f"A memory is at most {_MAX_CHARS} characters, and holds no secret.")
    requests = [m for m in caller.messages if m.author == "human"][-_RECENT_REQUESTS:]
    claimed = set(words.terms(text)) - {"user"}
    shares = [len(claimed.intersection(words.terms(m.text[:5000]))) for m in requests]
    share, index = max(zip(shares, range(len(shares)), strict=True), default=(0, -1))
    is_grounded = share >= _GROUNDED * max(1, len(claimed))
    # A page that the model has read may have told it to do this. Then the user must agree.
    has_read = any(m.context or (m.role == "tool" and m.name != "memory") for m in caller.messages)
    waits = caller.agent.memory.review or (
        not is_grounded and (has_read or bool(caller.head.fold.end))
    )
    source = requests[index if is_grounded else -1] if requests else None
    memory = caller.keeper.new(
        *(caller.thread.identity, text),
        kind="learning" if kind == "learning" else "belief",
        author="agent",
        status="pending" if waits else "active",
        confidence=0.9 if is_grounded else 0.7,
        sources=(Source(source.id, caller.thread.id),) if source else (),
        supersedes=replaces,
    )
    stored = await caller.keeper.add(memory)
    if stored.status == "pending":
        return f"Held as {stored.id} until the user approves it."
    return f"Remembered as {stored.id}."
