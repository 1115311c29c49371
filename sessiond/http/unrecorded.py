"""Finds what a request had stored when a crash kept its exchange from being recorded."""

from collections.abc import Sequence
from itertools import takewhile

from sessiond.core.exchanges import Exchange, Owner
from sessiond.core.jsontext import Json
from sessiond.http.caller import Caller
from sessiond.http.history import Message, digest
from sessiond.store.queries import exchanges, turns
from sessiond.store.queries.threads import Stored

_MOST_MESSAGES = 200


async def resume_id(
    call: Caller, owner: Owner, stored: Stored, parent: Exchange | None, new: Sequence[Message]
) -> str | None:
    """Return the message to go on from, if the thread has all of `new` and no exchange says so."""
    thread, read = stored.thread, call.host.database.read
    after_id = parent.message_id if parent else None
    if thread.tip_id in (None, after_id) or any(each["role"] == "assistant" for each in new):
        return None
    last = await read(lambda connection: exchanges.newest(connection, owner, thread_id=thread.id))
    if last and last.message_id == thread.tip_id:
        return None
    page = await call("thread/read", thread_id=thread.id, order="newest", limit=_MOST_MESSAGES)
    tail = list(takewhile(lambda each: each["id"] != after_id, page["messages"]))[::-1]
    if not tail or tail[0]["parent_id"] != after_id or not _holds(tail, new):
        return None
    if last and any(each["id"] == last.message_id for each in tail):
        return None
    its_turns = await read(turns.by_id, list({each["turn_id"] for each in tail} - {None}))
    if not all(each.app_driven for each in its_turns.values()):
        return None
    replies = [index for index, each in enumerate(tail) if each["role"] == "assistant"]
    if replies and thread.turn_id:  # Its calls are open, and the client never saw them.
        tail = tail[: replies[-1]]
    inputs = (each["id"] for each in reversed(tail) if each["author"] in ("human", "tool"))
    return next(inputs, None)


def _holds(tail: Sequence[Json], new: Sequence[Message]) -> bool:
    """Whether the stored messages have these results, and no words of the user's but these."""
    said = [_digest(each) for each in tail if each["author"] == "human"]
    results = {_digest(each) for each in tail if each["role"] == "tool"}
    wanted = {role: [digest(m) for m in new if m["role"] == role] for role in ("user", "tool")}
    return any(wanted.values()) and said == wanted["user"] and results.issuperset(wanted["tool"])


def _digest(stored: Json) -> str:
    content = stored["content"] or stored["text"]
    return digest(
        {"role": stored["role"], "content": content, "tool_call_id": stored["call_id"] or ""}
    )
