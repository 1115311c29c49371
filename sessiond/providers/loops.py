"""Ends a reply that has begun to repeat itself, as small models do in long lists."""

import re
from collections.abc import Sequence

from sessiond.core.errors import ProviderError
from sessiond.providers.types import Forwarder, Listener

_SHORTEST_CYCLE, _SHORTEST_JUMBLE = 8, 30
"""Repeated items in a row that make a loop: if they go round in order, and if they do not."""
_ROUNDS = 3
_LONGEST_ITEM = 500
_ITEM_END = re.compile(r"(?<=\n)|(?<=[,;] )|(?<=\w - )|(?<=[^\W\d][.!?] )")
_NUMBERING = re.compile(r"\W*(?:\d+(?:[.)]\W*|\Z))?")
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
        self._seen: set[str] = set()
        self._shown: list[str] = []
        self._item = self._held = ""
        self._repeats: list[str] = []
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
        if len(self._item) > _LONGEST_ITEM:
            self._item, self._repeats = "", []
            self.release()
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
            self._repeats.append(key)
            if _is_a_loop(self._repeats):
                raise RepeatingReply
        elif _WORD.search(key):
            self._seen.add(key)
            self._repeats = []
            self.release()
        elif not self._repeats:
            self.release()


def _is_a_loop(repeats: Sequence[str]) -> bool:
    """Whether a run of repeated items is a loop.

    A list that is given again in another order is not, and nor is a short key of answers.
    """
    distinct = len(set(repeats))
    if len(repeats) < max(_SHORTEST_CYCLE, _ROUNDS * distinct):
        return False
    return repeats[distinct:] == repeats[:-distinct] or len(repeats) >= _SHORTEST_JUMBLE


def _key(item: str) -> str:
    return _NUMBERING.sub("", item, count=1).rstrip(" \n,;.!?-").casefold()
