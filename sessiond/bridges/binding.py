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

    async def own_thread(self, thread_id: str, for_a_model: bool = False) -> results.ThreadDetail:
        """Get a thread of the bound identity. A model gets none that is scoped or ephemeral.

        Any other thread is refused in the same words as one that does not exist.
        """
        with suppress(NotFound):
            found = await self.host.thread(thread_id).get()
            is_hidden = for_a_model and (found.scope is not None or found.ephemeral)
            if found.identity == self.identity and not is_hidden:
                return found
        raise NotFound(f"There is no thread {thread_id[:80]!r}.", "Take an id from the list.")
