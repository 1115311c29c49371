"""Decides which memories are worth the model's attention.

Context that restates what an agent can find out for itself makes it do worse and cost more.
"""

from typing import Protocol

from sessiond.core.memories import GENERIC, NON_INFERABLE, TagRule


class MemoryFilterStrategy(Protocol):
    """Gives the tag rules for the memory block and for recall. It is asked once, at start-up."""

    def for_block(self) -> TagRule: ...

    def for_recall(self) -> TagRule: ...


class TagFilter:
    """The default filter, which lets only what cannot be inferred into the block.

    In recall the rest counts for half.
    """

    def for_block(self) -> TagRule:
        return TagRule(required=frozenset({NON_INFERABLE}), excluded=frozenset({GENERIC}))

    def for_recall(self) -> TagRule:
        return TagRule(
            required=frozenset({NON_INFERABLE}), excluded=frozenset({GENERIC}), otherwise=0.5
        )


class PassThroughFilter:
    """A filter that lets every memory count in full, whatever its tags."""

    def for_block(self) -> TagRule:
        return TagRule()

    def for_recall(self) -> TagRule:
        return TagRule()
