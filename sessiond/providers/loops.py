"""Ends a reply that has begun to repeat itself, as small models do in long lists."""

import re

from sessiond.core.errors import ProviderError
from sessiond.providers.exchange import Forwarder, Listener

_REPEATS = 5
"""So many items in a row, each of which has been said before, make a loop."""
_ITEM_END = re.compile(r"(?<=\n)|(?<=[,;] )|(?<=\w - )|(?<=[^\W\d][.!?] )")
_NUMBERING = re.compile(r"[\W\d_]*")
_WORD = re.compile(r"[^\W\d_]{2}")


class Looping(Exception):
    """Raised out of the stream, which closes it."""


class LoopGuard(Forwarder):
    """Holds back what may be a repeat. If something new follows, all of it is passed on."""

    def __init__(self, inner: Listener) -> None:
        super().__init__(inner)
        self._start_over()

    def _start_over(self) -> None:
        self._seen: set[str] = set()
        self._shown: list[str] = []
        self._item = self._held = ""
        self._repeats = 0
        self._in_code = False

    @property
    def shown(self) -> str:
        return "".join(self._shown)

    def text(self, piece: str) -> None:
        done = len(self._item)
        *whole, self._item = _ITEM_END.split(self._item + piece)
        for item in whole:
            self._held += item[done:]
            done = 0
            self._take(item)
        self._held += self._item[done:]
        begun = _key(self._item)
        if self._in_code or not any(key.startswith(begun) for key in self._seen):
            self.release()

    def release(self) -> None:
        if self._held:
            self._shown.append(self._held)
            self._inner.text(self._held)
            self._held = ""

    def retrying(self, attempt: int, wait_s: float, error: ProviderError) -> None:
        self._start_over()
        super().retrying(attempt, wait_s, error)

    def _take(self, item: str) -> None:
        self._in_code ^= "```" in item
        key = _key(item)
        if key in self._seen and not self._in_code:
            self._repeats += 1
            if self._repeats >= _REPEATS:
                raise Looping
        elif _WORD.search(key):
            self._seen.add(key)
            self._repeats = 0
            self.release()
        elif not self._repeats:
            self.release()


def _key(item: str) -> str:
    return _NUMBERING.sub("", item, count=1).rstrip(" \n,;.!?-").casefold()
