"""How a thread refers to its messages without copying any.

Messages are written in *strands*: unbroken runs, each begun when a thread is created, forked or
rewound. A branch lists the strands that it passes through. Each lasts until the next begins, and
new messages join the last:

    depth          0  1  2  3  4  5
    strand (7, 0)  a  b  c  d          thread 7, as first written
    strand (7, 3)        e  f          generation 3 rewound it to b
    strand (9, 0)           g  h  i    thread 9 forked it at e

    thread 9's branch: (7, 0) from 0, (7, 3) from 2, (9, 0) from 3  =  a b e g h i

Each regenerated reply adds a strand, so nothing that a turn does may walk them all.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

Place = tuple[int, int, int]
"""A message's thread, strand and depth."""


class Strand(NamedTuple):
    """An unbroken run of one thread's messages, which begins at depth `start`."""

    thread_pk: int
    number: int
    """The generation that began it."""
    start: int


@dataclass(frozen=True, slots=True)
class Branch:
    """A path through the message tree, as the strands that it passes through."""

    strands: tuple[Strand, ...]

    @property
    def open_strand(self) -> Strand:
        return self.strands[-1]

    def diverge(self, strand: Strand) -> "Branch":
        """The branch that shares everything before `strand`, then follows it."""
        return Branch((*self.strands[: self._index_at(strand.start - 1) + 1], strand))

    def locate(self, depths: range, newest_first: bool = False) -> Iterator[tuple[Strand, range]]:
        """Yield the strands that hold `depths`, each with its share of them."""
        last = self._index_at(depths.stop - 1) if depths else -1
        indexes = range(max(self._index_at(depths.start), 0), last + 1)
        for index in reversed(indexes) if newest_first else indexes:
            strand = self.strands[index]
            stop = depths.stop if index == last else self.strands[index + 1].start
            yield strand, range(max(strand.start, depths.start), stop)

    def holds(self, thread_pk: int, strand: int, depth: int) -> bool:
        """Whether the branch passes through the message at this thread, strand and depth."""
        found = self.strands[self._index_at(depth)]
        return (found.thread_pk, found.number) == (thread_pk, strand)

    def shared_length(self, other: "Branch", length: int) -> int:
        """How many of the first `length` messages the two branches have in common."""
        mine, theirs = self.strands, other.strands
        # Branches that have parted never meet again.
        both = range(min(len(mine), len(theirs)))
        parted = bisect_left(both, True, key=lambda index: mine[index] != theirs[index])
        return min([length, *(each[parted].start for each in (mine, theirs) if parted < len(each))])

    def _index_at(self, depth: int) -> int:
        return bisect_right(self.strands, depth, key=lambda strand: strand.start) - 1
