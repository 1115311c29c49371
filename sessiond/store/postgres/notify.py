"""Lines of text between daemons, of any length, as NOTIFY payloads.

A payload holds under 8,000 bytes, and equal payloads of one transaction arrive as one. So each
piece begins with a number, then `+` if more follows or `.` if not. One statement sends them all,
which makes them arrive together and in order, or not at all.
"""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    import asyncpg

_PIECE_BYTES = 7900
_DIGITS = 8
_SEND = """
    SELECT ARRAY(SELECT id FROM daemons), count(pg_notify(channel, piece)) FROM (
        SELECT channel, piece
        FROM unnest($2::text[], $3::text[]) WITH ORDINALITY AS sent (addressee, piece, place)
        JOIN daemons ON id = addressee OR (addressee IS NULL AND id <> $1)
        WHERE EXISTS (SELECT FROM daemons WHERE id = $1)
        ORDER BY place
    ) AS ordered
"""


class Notice(NamedTuple):
    """One line of text to send to other daemons."""

    to: str | None
    """A daemon, or None for all the others."""
    line: bytes


def payloads(notices: Sequence[Notice]) -> Iterator[tuple[str | None, str]]:
    """Cut notices into numbered NOTIFY payloads, each with its addressee."""
    number = 0
    for to, run in groupby(notices, lambda notice: notice.to):
        data, start = b"\n".join(notice.line for notice in run), 0
        while start < len(data):
            stop = start + _PIECE_BYTES
            while stop < len(data) and data[stop] & 0xC0 == 0x80:  # Inside a character.
                stop -= 1
            mark = "+" if stop < len(data) else "."
            yield to, f"{number:0{_DIGITS}}{mark}{data[start:stop].decode()}"
            number, start = number + 1, stop


async def send(
    connection: "asyncpg.Connection", sender: str, notices: Sequence[Notice]
) -> set[str]:
    """Send notices, and return the addressees that have gone.

    A sender that has gone is heard by nobody.
    """
    present = await connection.fetchval(_SEND, sender, *zip(*payloads(notices), strict=True))
    return {notice.to for notice in notices if notice.to} - set(present)


class Assembler:
    """Joins NOTIFY payloads back into the lines that were sent."""

    def __init__(self) -> None:
        self._pieces: list[str] = []

    def feed(self, payload: str) -> list[str]:
        """Take one payload, and return the lines that are now whole."""
        self._pieces.append(payload[_DIGITS + 1 :])
        if payload[_DIGITS] == "+":
            return []
        text, self._pieces = "".join(self._pieces), []
        return text.split("\n")
