"""Ends a reply that has begun to repeat itself, as small models do in long lists."""

import re
from bisect import bisect_left, insort
from collections.abc import Sequence

from sessiond.core.errors import ProviderError
from sessiond.providers.types import Forwarder, Listener

_SHORTEST_CYCLE, _SHORTEST_JUMBLE = 8, 30
"""Repeated items in a row that make a loop: if they go round in order, and if they do not."""
_ROUNDS = 3
_LONGEST_ITEM = 500
_MOST_ITEMS = 50_000
"""That are remembered, so that adding one stays cheap."""
_ITEM_END = re.compile(r"(?<=\n)|(?<=[,;] )|(?<=\w - )|(?<=[^\W\d][.!?] )")
_NUMBERING = re.compile(r"\A\W*(?:\d+(?:[.)]\W*|\Z))?")
_WORD = re.compile(r"[^\W\d_]{2}")


class RepeatingReply(Exception):
    """The reply has begun to loop. It is raised out of the stream, which closes it."""


class LoopGuard(Forwarder):
    """A listener that raises `RepeatingReply` once a reply loops.

    It holds back what may be a repeat. If something new follows, all of it is passed on.
    """

    def __init__(self, inner: Listener) -> None:
        super().__init__(inner)
        self._start_over()

    def _start_over(self) -> None:
        self._seen: list[str] = []
        """Sorted, so that those which begin alike stand together."""
        self._shown: list[str] = []
        self._item = ""
        self._held: list[str] = []
        self._repeats: list[str] = []
        self._distinct: set[str] = set()
        self._in_code = False

    @property
    def shown(self) -> str:
        return "".join(self._shown)

    def text(self, piece: str) -> None:
        done = len(self._item)
        *whole, self._item = _ITEM_END.split(self._item + piece)
        for item in whole:
            self._held.append(item[done:])
            done = 0
            self._take(item)
        self._held.append(self._item[done:])
        if len(self._item) > _LONGEST_ITEM:
            self._item, self._repeats, self._distinct = "", [], set()
            self.release()
        begun = _key(self._item)
        if self._in_code or self._first_from(begun) is None:
            self.release()

    def release(self) -> None:
        held, self._held = "".join(self._held), []
        if held:
            self._shown.append(held)
            self._inner.text(held)

    def retrying(self, attempt: int, wait_s: float, error: ProviderError) -> None:
        self._start_over()
        super().retrying(attempt, wait_s, error)

    def _first_from(self, start: str) -> str | None:
        """Find the first of the items seen that begins with `start`."""
        at = bisect_left(self._seen, start)
        return next((key for key in self._seen[at : at + 1] if key.startswith(start)), None)

    def _take(self, item: str) -> None:
        self._in_code ^= "```" in item
        key = _key(item)
        is_seen = self._first_from(key) == key
        if is_seen and not self._in_code:
            self._repeats.append(key)
            self._distinct.add(key)
            if _is_a_loop(self._repeats, len(self._distinct)):
                raise RepeatingReply
        elif _WORD.search(key):
            if not is_seen:
                insort(self._seen, key)
                del self._seen[_MOST_ITEMS:]
            self._repeats, self._distinct = [], set()
            self.release()
        elif not self._repeats:
            self.release()


def _is_a_loop(repeats: Sequence[str], distinct: int) -> bool:
    """Whether a run of repeated items is a loop.

    A list that is given again in another order is not, and nor is a short key of answers.
    """
    if len(repeats) < max(_SHORTEST_CYCLE, _ROUNDS * distinct):
        return False
    return repeats[distinct:] == repeats[:-distinct] or len(repeats) >= _SHORTEST_JUMBLE


def _key(item: str) -> str:
    return _NUMBERING.sub("", item, count=1).rstrip(" \n,;.!?-").casefold()
