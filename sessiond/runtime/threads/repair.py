"""Finds the messages that a provider refuses, by asking it about ever shorter parts of a thread."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import anyio

from sessiond.core.errors import Conflict, RequestRejected
from sessiond.core.generations import Fold, Generation
from sessiond.core.memories import Note
from sessiond.core.messages import Message
from sessiond.prompt.request import RequestBuilder
from sessiond.providers.types import Listener
from sessiond.runtime.state import branching
from sessiond.runtime.state.turn_lock import TurnLock
from sessiond.runtime.usage import spending
from sessiond.store.queries import model_calls

_PROBE = Message("probe", "user", "daemon", "Reply with OK.", 0, depth=-1)
_PROBE_TOKENS = 16
_MOST_AT_ONCE = 8


async def repair(lock: TurnLock) -> tuple[int, list[str]]:
    """Returns the head's number, and the ids of the messages that were set aside."""
    live, window = lock.live, await lock.live.window()
    if live.services.agent(live.thread).decider:
        raise Conflict("A decision model is sent no earlier message.", "Send a new offer.")
    prober, kept = _Prober(lock), list(window.messages)
    if not await prober.refusal(live.head, kept, window.notes):
        return live.head.number, []
    # A successor has no recall notes and no signed reasoning, which may be all that it takes.
    fresh = replace(live.head, first_depth=live.thread.length)
    if refusal := await prober.refusal(replace(fresh, fold=Fold()), []):
        raise Conflict(
            f"No message is at fault: the request is refused without any. {refusal.message}",
            "Check the agent's instructions and tools, its memories, and the provider's settings.",
        )
    if fresh.fold.digest and (refusal := await prober.refusal(fresh, [])):
        raise Conflict(
            f"It is the summary that is refused. {refusal.message}",
            "Undo the compaction with `sessiond thread uncompact`, then repair again.",
        )
    offenders: list[Message] = []
    accepted = 0
    while len(offenders) < _MOST_AT_ONCE and await prober.refusal(fresh, kept):
        refused = len(kept)
        while refused - accepted > 1:
            middle = (accepted + refused) // 2
            if await prober.refusal(fresh, kept[:middle]):
                refused = middle
            else:
                accepted = middle
        if accepted == len(kept):  # It has changed its mind about what it took before.
            break
        offenders.append(kept.pop(accepted))
    return await branching.set_aside(lock, offenders), [message.id for message in offenders]


class _Prober:
    def __init__(self, lock: TurnLock) -> None:
        self._live = lock.live
        self._agent = lock.live.services.agent(lock.live.thread)
        # A thinking budget must be under the cap, so a small one would itself be refused.
        self._max_tokens = (
            None if "thinking" in self._agent.model.profile.extra_body else _PROBE_TOKENS
        )

    async def refusal(
        self, head: Generation, messages: Sequence[Message], notes: Mapping[int, Note] | None = None
    ) -> RequestRejected | None:
        """Any other failure ends the search, and nothing is changed."""
        live, services, model = self._live, self._live.services, self._agent.model

        def body() -> bytes:
            builder = RequestBuilder(model, head)
            builder.extend([*messages, _PROBE], notes or {})
            return builder.body(head, live.id, max_tokens=self._max_tokens)

        await spending.allow(services, live.thread, self._agent, None)
        try:
            request = await anyio.to_thread.run_sync(body)
            usage = (await services.gateway.complete(model, request, Listener())).usage
        except RequestRejected as error:
            return error
        call = spending.model_call(services, live.thread, "repair", model, usage)
        await services.database.write(model_calls.record, [call])
        return None
