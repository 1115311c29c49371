"""What a bridge is bound to for its life, and the one way in which it reaches a thread by id."""

from contextlib import suppress
from dataclasses import dataclass

from sessiond.client.aio import AsyncClient
from sessiond.core.errors import NotFound
from sessiond.protocol import results


@dataclass(frozen=True)
class Binding:
    """The client, identity, agent and model that a bridge uses for as long as it runs."""

    host: AsyncClient
    identity: str
    agent: str
    model: str | None

    async def own_thread(self, thread_id: str) -> results.ThreadDetail:
        """Get a thread of the bound identity.

        Another identity's thread is refused in the same words as one that does not exist.
        """
        with suppress(NotFound):
            found = await self.host.thread(thread_id).get()
            if found.identity == self.identity:
                return found
        raise NotFound(f"There is no thread {thread_id[:80]!r}.", "Take an id from the list.")
