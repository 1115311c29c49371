"""Cursors. To a client they are opaque; inside they are a few whole numbers."""

import re

from sessiond.core.errors import InvalidParams


def make_cursor(*numbers: int) -> str:
    return ":".join(map(str, numbers))


def read_cursor(cursor: str | None, size: int) -> tuple[int, ...] | None:
    if cursor is None:
        return None
    if not re.fullmatch(":".join([r"-?[0-9]{1,18}"] * size), cursor):
        raise InvalidParams("That is not a cursor of this list.", "Pass `next_cursor` unchanged.")
    return tuple(map(int, cursor.split(":")))
