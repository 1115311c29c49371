"""Joins the pieces of an export's record that is too large for one request.

A record can be larger than any request that made it: a thread's metadata, tools and options may
each have filled one.
"""

from dataclasses import dataclass, field
from functools import partial

from sessiond.core import workers
from sessiond.core.errors import InvalidParams
from sessiond.protocol import transfer as wire
from sessiond.runtime.config import Config
from sessiond.runtime.tasks import Tasks
from sessiond.transfer import fields

_MIN_ROOM_BYTES = 128 * 2**20
_MAX_WAITING = 16
_KEPT_S = 300


@dataclass
class _Partial:
    """The pieces of one record that have come so far."""

    data: bytearray = field(default_factory=bytearray)
    pieces: int = 0


class PieceJoiner:
    """Holds pieces in memory until a record's last one comes, for a limited time."""

    def __init__(self, config: Config, tasks: Tasks) -> None:
        self._config = config
        self._tasks = tasks
        self._waiting: dict[str, _Partial] = {}

    async def add(self, piece: wire.Piece) -> wire.Record | None:
        """Take a piece, and return its record if it was the last. A repeated one is passed over."""
        if piece.index == 0 and piece.id not in self._waiting:
            if len(self._waiting) == _MAX_WAITING:
                del self._waiting[next(iter(self._waiting))]
            self._waiting[piece.id] = _Partial()
            self._tasks.spawn_later("restore", _KEPT_S, partial(self._expire, piece.id))
        record = self._waiting.get(piece.id)
        if record is None or piece.index > record.pieces:
            raise InvalidParams(
                "The earlier pieces of a large record are not here.", "Import the file again."
            )
        if piece.index < record.pieces:
            return None
        record.data += piece.text.encode()
        record.pieces += 1
        room = max(_MIN_ROOM_BYTES, 4 * self._config.settings.limits.max_frame_bytes)
        if sum(len(each.data) for each in self._waiting.values()) > room:
            del self._waiting[piece.id]
            raise InvalidParams(
                f"The records that are arriving in pieces take over {room:,} bytes.",
                "Import one file at a time, or raise `max_frame_bytes` under [limits].",
            )
        if not piece.is_last:
            return None
        del self._waiting[piece.id]
        most_values = 4 * self._config.settings.limits.max_json_values
        return await workers.run(fields.record, bytes(record.data), most_values)

    async def _expire(self, record_id: str) -> None:
        self._waiting.pop(record_id, None)
