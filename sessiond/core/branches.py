"""How a thread refers to its messages without copying any.

Messages are written in *strands*: unbroken runs, each begun when a thread is created, forked or
rewound. A branch lists the strands that it passes through. Each lasts until the next begins, and
new messages join the last:

    depth          0  1  2  3  4  5
    strand (7, 0)  a  b  c  d          thread 7, as first written
    strand (7, 3)        e  f          generation 3 rewound it to b
    strand (9, 0)           g  h  i    thread 9 forked it at e

    thread 9's branch: (7, 0) from 0, (7, 3) from 2, (9, 0) from 3  =  a b e g h i
"""

from dataclasses import dataclass
from typing import NamedTuple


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
        return Branch((*(s for s in self.strands if s.start < strand.start), strand))

    def locate(self, depths: range) -> list[tuple[Strand, range]]:
        """The strands that hold `depths`, each with its share of them."""
        ends = [strand.start for strand in self.strands[1:]] + [depths.stop]
        shares = (
            (strand, range(max(strand.start, depths.start), min(end, depths.stop)))
            for strand, end in zip(self.strands, ends, strict=True)
        )
        return [(strand, share) for strand, share in shares if share]

    def holds(self, thread_pk: int, strand: int, depth: int) -> bool:
        """Whether the branch passes through the message at this thread, strand and depth."""
        ((found, _),) = self.locate(range(depth, depth + 1))
        return (found.thread_pk, found.number) == (thread_pk, strand)

    def shared_length(self, other: "Branch", length: int) -> int:
        """How many of the first `length` messages the two branches have in common."""
        for depth in sorted({strand.start for strand in (*self.strands, *other.strands)}):
            ((mine, _),) = self.locate(range(depth, depth + 1))
            if depth >= length or not other.holds(mine.thread_pk, mine.number, depth):
                return min(depth, length)
        return length
