"""The size of a page, and cursors: opaque to a client, and inside a few whole numbers."""

import re
from collections.abc import Iterable
from itertools import islice
from typing import NamedTuple

from sessiond.core.errors import InvalidParams


class PageSize(NamedTuple):
    """The most that a page may hold. Its first item is there however large it is."""

    items: int
    bytes: int

    def fitting(self, sizes: Iterable[int]) -> int:
        """Count how many items of these sizes fit. No more than one further size is taken."""
        count = total = 0
        for size in islice(sizes, self.items):
            total += size
            if count and total > self.bytes:
                break
            count += 1
        return count


def make_cursor(*numbers: int) -> str:
    return ":".join(map(str, numbers))


def read_cursor(cursor: str | None, size: int) -> tuple[int, ...] | None:
    if cursor is None:
        return None
    if not re.fullmatch(":".join([r"-?[0-9]{1,18}"] * size), cursor):
        raise InvalidParams("That is not a cursor of this list.", "Pass `next_cursor` unchanged.")
    return tuple(map(int, cursor.split(":")))
