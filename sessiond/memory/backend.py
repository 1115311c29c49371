"""The protocol that a memory engine implements.

A backend stores whole records and finds them. The rules (duplicates, revisions, superseding,
forgetting and review) are the daemon's, so every engine has them.
"""

from collections.abc import Collection, Sequence
from typing import Protocol

from sessiond.core.memories import Memory, MemoryStatus, TagRule


class MemoryBackend(Protocol):
    """Stores and finds memories for the daemon.

    A method that takes an identity must return only that identity's memories.
    """

    async def save(self, memories: Sequence[Memory], /) -> None:
        """Insert each, or replace the one with its id: durably, and all or none."""

    async def get(self, memory_id: str) -> Memory | None: ...

    async def find(self, identity: str, key: str) -> Sequence[Memory]:
        """Return the memories of any status that have this `key`."""

    async def page(
        self, identity: str, statuses: Collection[MemoryStatus], cursor: str | None, limit: int
    ) -> tuple[Sequence[Memory], str | None]:
        """Return a page in the order of first saving, and the cursor of the rest."""

    async def top(self, identity: str, rule: TagRule, limit: int) -> Sequence[Memory]:
        """Return the active memories for the block.

        Pinned ones come first, then beliefs before learnings, then by confidence times weight, then
        the newest. Apply `rule` before `limit`.
        """

    async def search(
        self, identity: str, query: str, status: MemoryStatus, rule: TagRule, limit: int
    ) -> Sequence[tuple[Memory, float]]:
        """The best matches first. Apply `rule` before `limit`.

        The daemon scores each one's words itself. The number, from 0 to 1, is for an engine that
        can tell a match by meaning: from 0.5 up, it counts as relevant whatever the words say.
        """
