"""Enforces the spending caps on every model call, and accounts for those in the background."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

import anyio

from sessiond.config.models import Model, resolve_model
from sessiond.config.resolve import Agent
from sessiond.core.clock import Clock
from sessiond.core.errors import LimitExceeded
from sessiond.core.purposes import calling_for
from sessiond.core.threads import Thread
from sessiond.core.usage import ModelCall, Purpose, Usage
from sessiond.prompt.tokens import TokenCounter
from sessiond.providers.catalogue.lookup import Catalogue
from sessiond.providers.gateway import Gateway
from sessiond.providers.types import LostAttempts, Prompt, Reply, RequestParts
from sessiond.runtime.config import Config
from sessiond.store.database import Database
from sessiond.store.queries import model_calls
from sessiond.store.queries.model_calls import DAY_MS, UsageFilter

_SHARE = "subagent_share"
_BACKGROUND_ATTEMPTS = 2
_RECORDING_S = 10.0
_BRIEF_ANSWER_TOKENS = (128, 2000)


class UsageMeter:
    """Enforces the spending caps, and makes and records the model calls of background work."""

    def __init__(
        self,
        *,
        config: Config,
        clock: Clock,
        database: Database,
        counter: TokenCounter,
        catalogue: Catalogue,
        gateway: Gateway,
    ) -> None:
        self._config = config
        self._clock = clock
        self._database = database
        self._counter = counter
        self._catalogue = catalogue
        self._gateway = gateway

    def caps(
        self, thread: Thread | None, agent: Agent | None
    ) -> dict[str, tuple[float, UsageFilter]]:
        """Return each cap that is set, with a filter for the calls that count against it."""
        found: dict[str, tuple[float, UsageFilter]] = {}
        if (per_day := self._config.settings.spending.max_per_day) is not None:
            now, offset_ms = self._clock.now(), self._clock.utc_offset() * 60_000
            found["max_per_day"] = (per_day, UsageFilter(since=now - (now + offset_ms) % DAY_MS))
        if thread and agent:
            owner = _owner(thread)
            root = UsageFilter(root_id=owner["root_id"])
            if agent.spending.max_per_thread is not None:
                found["max_per_thread"] = (agent.spending.max_per_thread, root)
            if agent.spending.max_per_turn is not None and owner["root_turn_id"]:
                turn = UsageFilter(root_id=owner["root_id"], root_turn_id=owner["root_turn_id"])
                found["max_per_turn"] = (agent.spending.max_per_turn, turn)
            if thread.assignment and (share := thread.assignment["cap"]) is not None:
                found[_SHARE] = (
                    share,
                    UsageFilter(root_id=owner["root_id"], under_turn=owner["turn_id"]),
                )
        return found

    async def left(self, thread: Thread | None, agent: Agent | None) -> dict[str, float]:
        """Return how many dollars are left under each cap that is set."""
        return {
            name: cap - await self._database.read(model_calls.spent, scope)
            for name, (cap, scope) in self.caps(thread, agent).items()
        }

    async def allow(
        self, thread: Thread | None, agent: Agent | None, input_cost: float | None
    ) -> None:
        """Refuse a call whose input alone would pass a cap. Its output cannot be known yet."""
        for name, remaining in (await self.left(thread, agent)).items():
            if remaining <= 0 or remaining < (input_cost or 0):
                cap = self.caps(thread, agent)[name][0]
                what = "This sub-agent's share of the cap" if name == _SHARE else f"spending.{name}"
                raise LimitExceeded(
                    f"{what} is ${cap:g}, and the next model call would pass it: "
                    f"${cap - remaining:.4f} is spent.",
                    "Raise the cap under [spending]; `sessiond usage` shows where the money went.",
                    limit=name,
                )

    def model_call(
        self, thread: Thread, purpose: Purpose, model: Model, usage: Usage, **more: Any
    ) -> ModelCall:
        """Make the record of a call that has just finished, charged to a thread.

        It is not stored.
        """
        now, more = self._clock.now(), more | _owner(thread)
        return ModelCall(purpose=purpose, model=model.name, usage=usage, finished_at=now, **more)

    def lost(self, model: Model, attempts: LostAttempts, input_cost: float | None) -> list[Usage]:
        """Price a call's lost attempts. One that reported no usage costs at least its input."""
        priced = (self._catalogue.priced(model, usage) for usage in attempts.take_lost())
        return [replace(each, cost=input_cost) if each.cost is None else each for each in priced]

    async def metered(
        self,
        model: Model,
        input_tokens: int,
        ask: Callable[[LostAttempts], Awaitable[Reply]],
        record: Callable[[Usage], ModelCall],
        thread: Thread | None = None,
        agent: Agent | None = None,
        keep: Callable[[ModelCall], object] | None = None,
    ) -> Reply:
        """Make a call outside a conversation: within the caps, with every attempt recorded.

        `keep`, if given, takes over the storing of those records.
        """
        await self._catalogue.load(model)
        cost = self._catalogue.priced(model, Usage(input_tokens, 0, 0)).cost
        await self.allow(thread, agent, cost)
        attempts, usages = LostAttempts(), []
        try:
            with calling_for(record(Usage()).purpose, thread.id if thread else None):
                reply = await ask(attempts)
            usages.append(reply.usage)
            return reply
        except BaseException:
            attempts.abandon()
            raise
        finally:
            calls = list(map(record, [*self.lost(model, attempts, cost), *usages]))
            if keep:
                for call in calls:
                    keep(call)
            elif calls:
                with anyio.move_on_after(_RECORDING_S, shield=True):
                    await self._database.write(model_calls.record, calls)

    async def ask_summarizer(
        self, thread: Thread, agent: Agent, purpose: Purpose, question: Prompt
    ) -> Reply:
        """Ask the summarizer's model one question within the caps, and record the call."""
        model = agent.summarizer
        await self._catalogue.load(model)
        texts = [question.system, *chain.from_iterable(question.examples), question.text]
        tokens = sum(await self._counter.count(texts)) if self._catalogue.prices(model) else 0
        ask = partial(
            self._gateway.ask, model, question, attempts=_BACKGROUND_ATTEMPTS, in_background=True
        )
        record = partial(self.model_call, thread, purpose, model)
        return await self.metered(model, tokens, ask, record, thread, agent)

    async def extend(
        self, thread: Thread, agent: Agent, request: RequestParts, billed_tokens: int
    ) -> Reply:
        """Ask the thread's own model for a summary within the caps, and record the call."""
        ask = partial(
            self._gateway.complete,
            agent.model,
            request,
            attempts=_BACKGROUND_ATTEMPTS,
            in_background=True,
        )
        record = partial(self.model_call, thread, "summary", agent.model)
        return await self.metered(agent.model, billed_tokens, ask, record, thread, agent)

    async def ask_briefly(
        self, thread: Thread, agent: Agent, question: Prompt, purpose: Purpose = "extraction"
    ) -> Reply:
        """Ask the summarizer's model for a short answer. A large one gets room to reason first."""
        await self._catalogue.prepare(agent.summarizer)
        fewest, most = _BRIEF_ANSWER_TOKENS
        cap = min(max(self._catalogue.context_window(agent.summarizer) // 32, fewest), most)
        return await self.ask_summarizer(thread, agent, purpose, replace(question, max_tokens=cap))

    async def embed(self, embedder: str, texts: Sequence[str]) -> list[list[float]]:
        """Embed texts with a provider's model, and record the call.

        A batch contains the texts of many threads, so only the day's cap applies.
        """
        await self.allow(None, None, None)
        vectors, usage = await self._gateway.embed(
            resolve_model(self._config.settings, embedder), texts
        )
        now = self._clock.now()
        call = ModelCall(purpose="embedding", model=embedder, usage=usage, finished_at=now)
        await self._database.write(model_calls.record, [call])
        return vectors


def of_thread(call: ModelCall, thread: Thread) -> ModelCall:
    return replace(call, **_owner(thread))


def _owner(thread: Thread) -> dict[str, Any]:
    """Name the thread, its turn and its root thread, which a call is charged to.

    Whatever is called while a turn holds the lock is that turn's.
    """
    turn_id, assignment = thread.turn_id, thread.assignment
    return {
        "identity": thread.identity,
        "thread_id": thread.id,
        "turn_id": turn_id,
        "root_id": thread.root_id,
        "root_turn_id": assignment["root_turn_id"] if assignment else turn_id,
    }
