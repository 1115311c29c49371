"""Finds the messages that a provider refuses, by asking it about ever shorter parts of a thread."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

from sessiond.config.resolve import Agent
from sessiond.core import workers
from sessiond.core.errors import Conflict, RequestRejected
from sessiond.core.generations import Fold, Generation
from sessiond.core.memories import Note
from sessiond.core.messages import Message
from sessiond.prompt.request import RequestBuilder
from sessiond.providers.gateway import Gateway
from sessiond.providers.types import Listener, RequestParts
from sessiond.runtime.config import Config
from sessiond.runtime.state.branching import HistoryEditor
from sessiond.runtime.state.live_thread import LiveThread
from sessiond.runtime.state.turn_lock import TurnLock
from sessiond.runtime.usage.spending import UsageMeter
from sessiond.store.database import Database
from sessiond.store.queries import model_calls

_PROBE = Message("probe", "user", "daemon", "Reply with OK.", 0, depth=-1)
_PROBE_TOKENS = 16
_MOST_AT_ONCE = 8


class ThreadRepairer:
    """Sets aside the messages that make a provider refuse a thread's every request."""

    def __init__(
        self,
        *,
        config: Config,
        database: Database,
        gateway: Gateway,
        meter: UsageMeter,
        editor: HistoryEditor,
    ) -> None:
        self._config = config
        self._database = database
        self._gateway = gateway
        self._meter = meter
        self._editor = editor

    async def repair(self, lock: TurnLock) -> tuple[int, list[str]]:
        """Find the refused messages by bisection, and set them aside.

        Returns the head's number, and the ids of those messages.
        """
        live, head_messages = lock.live, await lock.live.head_messages()
        if (agent := await self._config.prepared_agent(live.thread)).decider:
            raise Conflict("A decision model is sent no earlier message.", "Send a new offer.")
        head_messages.require_whole()
        refused_with, kept = partial(self._refusal, live, agent), list(head_messages.messages)
        if not await refused_with(live.head, kept, head_messages.notes):
            return live.head.number, []
        # A successor has no recall notes and no signed reasoning, which may be all that it takes.
        fresh = replace(live.head, first_depth=live.thread.length)
        if refusal := await refused_with(replace(fresh, fold=Fold()), []):
            raise Conflict(
                f"No message is at fault: the request is refused without any. {refusal.message}",
                "Check the agent's instructions and tools, its memories, "
                "and the provider's settings.",
            )
        if fresh.fold.digest and (refusal := await refused_with(fresh, [])):
            raise Conflict(
                f"It is the summary that is refused. {refusal.message}",
                "Undo the compaction with `sessiond thread uncompact`, then repair again.",
            )
        offenders: list[Message] = []
        accepted = 0
        while len(offenders) < _MOST_AT_ONCE and await refused_with(fresh, kept):
            refused = len(kept)
            while refused - accepted > 1:
                middle = (accepted + refused) // 2
                if await refused_with(fresh, kept[:middle]):
                    refused = middle
                else:
                    accepted = middle
            if accepted == len(kept):  # It has changed its mind about what it took before.
                break
            offenders.append(kept.pop(accepted))
        return await self._editor.set_aside(lock, offenders), [message.id for message in offenders]

    async def _refusal(
        self,
        live: LiveThread,
        agent: Agent,
        head: Generation,
        messages: Sequence[Message],
        notes: Mapping[int, Note] | None = None,
    ) -> RequestRejected | None:
        """Send these messages, and return the provider's refusal if there is one.

        Any other failure ends the search, and nothing is changed.
        """
        model = agent.model
        # A thinking budget must be under the cap, so a small one would itself be refused.
        has_budget = "thinking" in model.profile.extra_body
        options = {} if has_budget else {"max_output_tokens": _PROBE_TOKENS}

        def parts() -> RequestParts:
            builder = RequestBuilder(model, head)
            builder.extend([*messages, _PROBE], notes or {})
            return builder.parts(head, live.id, options)

        await self._meter.allow(live.thread, agent, None)
        try:
            request = await workers.run(parts)
            usage = (await self._gateway.complete(model, request, Listener())).usage
        except RequestRejected as error:
            return error
        call = self._meter.model_call(live.thread, "repair", model, usage)
        await self._database.write(model_calls.record, [call])
        return None
