"""Sends an import's batches, in smaller requests if the daemon's limits refuse one."""

import secrets
from collections.abc import Callable, Iterator
from typing import Any

from sessiond.core.errors import LimitExceeded
from sessiond.core.jsontext import Json
from sessiond.protocol import framing
from sessiond.protocol.transfer import Outcome, Transferred

Call = Callable[..., Any]
"""Calls the daemon's method with these parameters, and those that all of a file's requests have."""

_PIECE_CHARS = 2**18


def send_conversations(call: Call, batch: list[Json]) -> Iterator[Transferred]:
    """Import a batch. A message that no request can hold fails only its own conversation."""
    try:
        yield Transferred.model_validate(call(conversations=batch))
    except LimitExceeded as error:
        first = batch[0]
        if len(batch) > 1:
            parts = _halves(batch)
        elif len(first["messages"]) > 1:
            parts = [[first | {"messages": half}] for half in _halves(first["messages"])]
        else:
            parts = []
            yield Transferred(threads=[Outcome(source_id=first["external_id"], error=str(error))])
        for part in parts:
            yield from send_conversations(call, part)


def send_records(call: Call, batch: list[Json]) -> Iterator[Transferred]:
    """Restore a batch. A record that no request can hold goes in pieces."""
    try:
        yield Transferred.model_validate(call(records=batch))
    except LimitExceeded:
        if not batch:
            raise
        if len(batch) == 1:
            yield Transferred.model_validate(_send_in_pieces(call, batch[0]))
        else:
            for half in _halves(batch):
                yield from send_records(call, half)


def _send_in_pieces(call: Call, record: Json) -> Any:
    text, record_id = framing.encode(record).decode(), secrets.token_hex(8)
    index, start, size = 0, 0, _PIECE_CHARS
    while True:
        is_last = start + size >= len(text)
        piece = {"id": record_id, "index": index, "text": text[start : start + size]}
        try:
            answer = call(records=[], piece=piece | {"is_last": is_last})
        except LimitExceeded:
            if not (size := size // 2):
                raise
        else:
            if is_last:
                return answer
            index, start = index + 1, start + size


def _halves(items: list[Json]) -> list[list[Json]]:
    return [items[: len(items) // 2], items[len(items) // 2 :]]
