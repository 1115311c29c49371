"""Decides which memories are worth the model's attention.

Context that restates what an agent can find out for itself makes it do worse and cost more.
"""

from typing import Protocol

from sessiond.core.memories import GENERIC, NON_INFERABLE, TagRule


class MemoryFilterStrategy(Protocol):
    """Asked once, at start-up."""

    def for_block(self) -> TagRule: ...

    def for_recall(self) -> TagRule: ...


class TagFilter:
    """Only what cannot be inferred goes in the block. In recall the rest counts for half."""

    def for_block(self) -> TagRule:
        return TagRule(required=frozenset({NON_INFERABLE}), excluded=frozenset({GENERIC}))

    def for_recall(self) -> TagRule:
        return TagRule(
            required=frozenset({NON_INFERABLE}), excluded=frozenset({GENERIC}), otherwise=0.5
        )


class PassThroughFilter:
    def for_block(self) -> TagRule:
        return TagRule()

    def for_recall(self) -> TagRule:
        return TagRule()
