"""Cuts conversations and records into requests that are small enough not to hold up a turn."""

from collections.abc import Iterable, Iterator
from typing import Any

from pydantic import TypeAdapter

from sessiond.core.errors import InvalidParams
from sessiond.core.jsontext import Json
from sessiond.protocol import framing
from sessiond.protocol.transfer import MAX_BATCH, Record
from sessiond.transfer import chat
from sessiond.transfer.sources import Skipped
from sessiond.transfer.tree import Tree, text_of

_BATCH_BYTES = 2**19
_MAX_MESSAGE_BYTES = 24 * 2**20
_KEPT_CHARS = 2**20
_RECORD_TYPES = ("memory", "thread", "generation", "message", "end")


def of_trees(trees: Iterable[Tree], skipped: Skipped) -> Iterator[list[Json]]:
    """Cut conversations into batches. A long conversation is spread over several."""
    batch: list[Json] = []
    size = count = 0
    broken: list[InvalidParams] = []
    for tree in _until_broken(trees, broken):
        if tree.is_empty:
            skipped["conversation with no text"] += 1
            continue
        piece: Json | None = None
        for message in tree.messages():
            if (weight := len(framing.encode(message))) > _MAX_MESSAGE_BYTES:
                skipped["end of a message over 24 MiB"] += 1
                message, weight = _clipped(message), _KEPT_CHARS
            if batch and (size + weight > _BATCH_BYTES or count == MAX_BATCH):
                if piece:
                    piece["current"] = tree.current_key
                yield batch
                batch, piece, size, count = [], None, 0, 0
            if piece is None:
                batch.append(piece := tree.describe() | {"messages": []})
            piece["messages"].append(message)
            size, count = size + weight, count + 1
        if piece:
            piece["current"] = tree.current_key
    if batch:
        yield batch
    if broken:
        raise broken[0]


def _until_broken(trees: Iterable[Tree], broken: list[InvalidParams]) -> Iterator[Tree]:
    """Yield trees up to any damage in the file, so that they are still sent.

    The error is added to `broken`.
    """
    try:
        yield from trees
    except InvalidParams as error:
        broken.append(error)


def of_records(values: Iterable[Any], skipped: Skipped) -> Iterator[list[Json]]:
    """Check sessiond's own records and cut them into batches, counting those that are skipped."""
    adapter: TypeAdapter[Any] = TypeAdapter(Record)
    batch: list[Json] = []
    size = 0
    for value in values:
        weight = 0
        with chat.tolerant(skipped):
            if value["type"] in _RECORD_TYPES:
                adapter.validate_python(value)
                weight = len(framing.encode(value))
            else:
                chat.count_unknown(skipped, value["type"])
        if batch and (size + weight > _BATCH_BYTES or len(batch) == MAX_BATCH):
            yield batch
            batch, size = [], 0
        if weight:
            batch.append(value)
            size += weight
    if batch:
        yield batch


def _clipped(message: Json) -> Json:
    calls = [
        chat.call(call.get("id"), call["function"]["name"], None)
        for call in message.get("tool_calls") or ()
    ]
    text = f"{text_of(message)[:_KEPT_CHARS]}\n[the rest was too large to import]"
    return message | {"content": text, "tool_calls": calls, "reasoning": None}
