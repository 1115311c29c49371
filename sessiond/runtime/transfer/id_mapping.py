"""Decides which ids the contents of an export have in this home.

An id is kept unless something else has it. Its stand-in is the same on every run, so a repeated
import finds its earlier work, and no id in a file can name what belongs to another identity.
"""

from collections.abc import Container, Iterable

from sessiond.core import jsontext
from sessiond.core.errors import Conflict
from sessiond.memory.backend import MemoryBackend
from sessiond.store.database import Database
from sessiond.store.queries import transfer
from sessiond.store.queries.transfer import StoredMessage


def stand_in(salt: str, taken: str) -> str:
    """Derive a replacement for an id that is taken. It is the same on every run."""
    return f"{taken.partition('_')[0]}_{jsontext.fingerprint([salt, taken])[:16]}"


def first_free(candidates: Iterable[str], taken: Container[str]) -> str:
    for candidate in candidates:
        if candidate not in taken:
            return candidate
    raise Conflict(
        "Its ids are taken by deleted threads that forks still use.",
        "Delete those forks, or import it for another identity.",
    )


class IdMapping:
    """Maps an export's thread, message and memory ids to those that they have here."""

    def __init__(
        self, database: Database, backend: MemoryBackend, identity: str, source_identity: str
    ) -> None:
        self.identity = identity
        self._database = database
        self._backend = backend
        self._moves = identity != source_identity

    async def thread(self, exported_id: str) -> tuple[str, bool]:
        """Return an exported thread's id here, and whether it exists."""
        once = stand_in(self.identity, exported_id)
        candidates = (exported_id, once, stand_in(self.identity, once))
        owners = await self._database.read(transfer.owners, candidates)
        for candidate in candidates:
            if owners.get(candidate) == (candidate, self.identity, False):
                return candidate, True
        return first_free(candidates, owners), False

    def of_message(self, thread_id: str, exported_id: str) -> tuple[str, ...]:
        """List the ids that an exported message may have here, in the order they are tried."""
        return exported_id, stand_in(self.identity, exported_id), stand_in(thread_id, exported_id)

    def is_message(self, here: str | None, thread_id: str, exported_id: str | None) -> bool:
        """Whether the id `here` is one that the exported message may have."""
        if here is None or exported_id is None:
            return here == exported_id
        return here == exported_id or here in self.of_message(thread_id, exported_id)

    async def copies(self, thread_id: str, exported_id: str) -> list[tuple[str, StoredMessage]]:
        """Find the identity's own copies of a message, the newest first."""
        candidates = self.of_message(thread_id, exported_id)
        found = await self._database.read(transfer.stored_messages, candidates)
        return [
            (each, stored)
            for each in reversed(candidates)
            if (stored := found.get(each)) and stored.owner[1:] == (self.identity, False)
        ]

    async def memory(self, exported_id: str) -> str:
        """Return an exported memory's id here. It gets a stand-in under another identity."""
        if not exported_id.startswith("mem_"):
            exported_id = f"mem_{exported_id}"
        existing = None if self._moves else await self._backend.get(exported_id)
        if self._moves or (existing and existing.identity != self.identity):
            return stand_in(self.identity, exported_id)
        return exported_id

    async def maybe_memory(self, exported_id: str | None) -> str | None:
        return exported_id and await self.memory(exported_id)
