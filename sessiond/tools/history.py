"""The `history` tool: lets the model search and read what compaction folded away."""

from collections.abc import Sequence
from typing import Any

from sessiond.core import search_query, workers
from sessiond.core.messages import Message
from sessiond.core.passages import best_passage
from sessiond.core.text import fence
from sessiond.protocol.paging import PageSize
from sessiond.store.queries import messages
from sessiond.store.search import history, phrases, unindexed
from sessiond.tools.builtin import Caller, ToolError

_SEARCHED_BYTES = 64 * 2**20
_HITS = 8
_PASSAGE_CHARS = 300
_READ_CHARS = 8000

FUNCTION = {
    "name": "history",
    "description": "Search this conversation's folded earlier messages, or read one by id.",
    "parameters": {
        "type": "object",
        "properties": {
            "query": {"type": "string", "description": "Words to search for"},
            "id": {"type": "string"},
            "offset": {"type": "integer", "description": "Character to read from"},
            "length": {"type": "integer"},
        },
    },
}


async def run(caller: Caller, arguments: dict[str, Any]) -> str:
    query, message_id = arguments.get("query"), arguments.get("id")
    offset, length = arguments.get("offset") or 0, arguments.get("length") or _READ_CHARS
    if message_id and isinstance(message_id, str):
        if not all(isinstance(number, int) and number >= 0 for number in (offset, length)):
            raise ToolError("`offset` and `length` must be whole numbers, 0 or more.")
        return await _read(caller, message_id, offset, min(length, _READ_CHARS))
    if query and isinstance(query, str):
        return await _search(caller, query)
    raise ToolError('Give {"query": "words"} to search, or {"id": "msg_..."} to read.')


async def _search(caller: Caller, query: str) -> str:
    thread, head = caller.thread, caller.head
    if not (end := max([head.fold.end, *(stub.depth + 1 for stub in head.fold.stubs[-1:])])):
        return "Nothing has been folded: you can see the whole conversation."
    await caller.flush_index()
    wanted = await workers.run(search_query.parse, query)
    within = history.Within(thread.id, head.branch, range(end))
    size = PageSize(_HITS * 2, _SEARCHED_BYTES)
    found: Sequence[history.Found]
    if thread.ephemeral:
        found = await unindexed.search(caller.database, wanted, within, size)
    else:
        found, _ = await phrases.search(caller.database, thread.viewer, wanted, within, 0, size)
    hits = head.readable(hit.message for hit in found if not head.withholds(hit.message))[:_HITS]

    def quote(message: Message) -> str:
        offset, passage = best_passage(message.whole_text, wanted.terms, _PASSAGE_CHARS)
        return _fenced(caller, message, passage, offset)

    quoted = await workers.run(lambda: "\n".join(map(quote, hits)))
    return quoted or "No folded message has those words. Try others."


async def _read(caller: Caller, message_id: str, offset: int, length: int) -> str:
    message = await caller.database.read(messages.on_branch, caller.head.branch, message_id)
    if not message or not (seen := caller.head.readable([message])):
        raise ToolError("This conversation has no message with that id. Search for it first.")
    text, end = await workers.run(lambda: seen[0].whole_text), offset + length
    more = f"\n{len(text) - end} characters remain; read on from offset {end}."
    return _fenced(caller, message, text[offset:end], offset) + (more if end < len(text) else "")


def _fenced(caller: Caller, message: Message, text: str, offset: int) -> str:
    date = message.date(caller.utc_offset)
    place = {"offset": str(offset)} if offset else {}
    return fence("message", text, id=message.id, author=message.author, date=date, **place)
