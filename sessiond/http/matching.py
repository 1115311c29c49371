"""Finds the exchange that a resent history goes on from.

1. The longest prefix of the history that is exactly an exchange's decides. The model then sees just
   what the client sent, so a wrong guess between two chats that are alike shows it nothing.
2. With a history that was cut short, the model sees more than was sent. So its last reply, with the
   message before it, must be in no other thread; all of it must be that thread's, as an unbroken
   end after its first messages or none; and it must say too much for that to be chance.
3. In doubt there is no match, and the history gets a new thread.

Replies that came in a history prove nothing: two chats may open with the same canned examples.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from sessiond.core.exchanges import DIGEST_CHARS, Exchange, Owner
from sessiond.http.history import History, text_of
from sessiond.store.database import Connection
from sessiond.store.queries import exchanges

_MOST_CANDIDATES = 32
_CHAINS_PER_QUERY = 500
_REPLIES_TRIED = 3
"""Of a history that was cut short. Its last reply may be one that the user stopped or changed."""
_TELLING_CHARS = 80
_CHARS_PER_MORE_MESSAGE = 30
"""What each message after two is worth, beside its text."""


class Match(NamedTuple):
    """An exchange, and the index of the history's first message that follows it."""

    parent: Exchange
    start: int


@dataclass(frozen=True)
class Matcher:
    """Matches one history among its owner's threads, or within the thread that it names."""

    connection: Connection
    owner: Owner
    history: History
    thread_id: str | None = None
    setup: str = ""
    busy: Collection[str] = ()
    """The threads that are answering other requests."""

    def find(self) -> Match | None:
        replies = self.history.replies
        for back, known in enumerate(self._known_chains(), 1):
            index = replies[-back]
            if known and (alike := self._alike(back)):
                chosen = self._one_of(alike)
                return Match(chosen, index + 1) if chosen else None
            if back <= _REPLIES_TRIED and (found := self._cut_from(index)):
                return Match(found, index + 1)
        return None

    def _known_chains(self) -> Iterator[bool]:
        """Say for each reply, the last first, whether an exchange may have the history up to it."""
        chains = self.history.chains[::-1]
        yield from [True] * len(chains[:1])
        for start in range(1, len(chains), _CHAINS_PER_QUERY):
            some = chains[start : start + _CHAINS_PER_QUERY]
            known = exchanges.known_chains(self.connection, self.owner, self.thread_id, some)
            yield from (chain in known for chain in some)

    def _alike(self, back: int) -> list[tuple[Exchange, bool]]:
        """List the exchanges that are a prefix of the history, and whether each was followed."""
        chain = self.history.chains[-back]
        found = exchanges.with_chain(
            self.connection, self.owner, self.thread_id, chain, _MOST_CANDIDATES
        )
        return [
            (exchange, is_followed)
            for exchange, is_followed in found
            if exchange.is_known or self.thread_id or self._wrote_next(exchange, back)
        ]

    def _wrote_next(self, exchange: Exchange, back: int) -> bool:
        """Whether the history's next reply was written after this exchange.

        An app may send its last message with more in it than it keeps, such as retrieved text.
        """
        if back == 1 or not self._is_telling([index := self.history.replies[1 - back]]):
            return False
        written = self._with_ending(self.history.digests[index])
        return any(each.attempt and each.parent_id == exchange.id for each in written)

    def _one_of(self, alike: list[tuple[Exchange, bool]]) -> Exchange | None:
        """Choose among equal histories. Each chat has its own, so take one that is not taken."""
        free = [e for e, is_followed in alike if not is_followed and e.thread_id not in self.busy]
        if free:
            return max(free, key=lambda e: bool(e.attempt and e.attempt["setup"] == self.setup))
        return alike[0][0] if len({each.thread_id for each, _ in alike}) == 1 else None

    def _with_ending(self, start: str) -> list[Exchange]:
        return exchanges.with_ending(
            self.connection, self.owner, self.thread_id, start, _MOST_CANDIDATES
        )

    def _cut_from(self, index: int) -> Exchange | None:
        """Find the exchange whose history, cut short, is this one up to a reply."""
        spoken = self.history.spoken(range(index + 1))
        digests = [self.history.digests[each] for each in spoken]
        with_both = self._with_ending("".join(digests[:-3:-1]))
        found = with_both or self._with_ending(digests[-1])
        if self.thread_id:  # No chat can be mistaken for it, so a summary may stand for the rest.
            is_sure = with_both or self._is_telling([index])
            if is_sure and (longer := [each for each in found if each.length > len(spoken)]):
                return longer[0]
        else:
            is_alone = len(found) < _MOST_CANDIDATES and len({e.thread_id for e in found}) == 1
            if not (is_alone and self._is_telling(spoken)):
                return None
        return next((e for e in found if e.is_known and self._is_cut_from(e, digests)), None)

    def _is_cut_from(self, exchange: Exchange, digests: list[str]) -> bool:
        if len(digests) > exchange.length:
            return False
        whole = exchanges.last_digests(self.connection, exchange, len(digests))
        joined = "".join(digests)
        return any(
            exchange.opening.startswith(joined[:kept]) and whole.endswith(joined[kept:])
            for kept in range(0, min(2, len(digests) - 1) * DIGEST_CHARS + 1, DIGEST_CHARS)
        )

    def _is_telling(self, indexes: list[int]) -> bool:
        """Whether these messages are unlikely to be in another chat. A call's id is random."""
        messages = [self.history.messages[index] for index in indexes[-8:]]
        worth = sum(len(text_of(each)) for each in messages)
        worth += _CHARS_PER_MORE_MESSAGE * max(0, len(messages) - 2)
        return worth >= _TELLING_CHARS or any(each.get("tool_calls") for each in messages)
