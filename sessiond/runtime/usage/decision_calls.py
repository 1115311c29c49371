"""Asks a decision model on someone's behalf: under their caps, and on their account."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from sessiond.config.decisions import Decider, resolve_decider
from sessiond.core.clock import Clock
from sessiond.core.decisions import Answer, Question
from sessiond.core.purposes import calling_for
from sessiond.core.text import one_line, shorten
from sessiond.core.threads import Thread
from sessiond.core.usage import ModelCall, Usage
from sessiond.decisions.backends import Backends
from sessiond.runtime.config import Config
from sessiond.runtime.usage import spending
from sessiond.runtime.usage.spending import UsageMeter
from sessiond.store.database import Database
from sessiond.store.queries import model_calls

_DESCRIPTION_CHARS = 300


@dataclass(frozen=True)
class DecisionCaller:
    """Asks decision models, under one payer's caps and on their account."""

    backends: Backends
    config: Config
    clock: Clock
    database: Database
    meter: UsageMeter
    payer: Thread | str = ""
    """A thread, or an identity."""

    def paid_by(self, payer: Thread | str) -> "DecisionCaller":
        """Return a copy whose calls are charged to this thread or identity."""
        return replace(self, payer=payer)

    def decider(self, model: str | None = None) -> Decider:
        """Resolve a decision model by name. None is the one under [decisions]."""
        return resolve_decider(self.config.settings, model)

    async def ask(
        self,
        decider: Decider,
        state: Any,
        question: Question,
        keep: Callable[[ModelCall], object] | None = None,
    ) -> tuple[Answer, Usage]:
        """Ask a decision model within the payer's caps, and record the call.

        `keep`, if given, takes over the storing of that record.
        """
        thread = self.payer if isinstance(self.payer, Thread) else None
        if decider.model:  # A baseline costs nothing.
            await self.meter.allow(thread, self.config.agent(thread) if thread else None, None)
        usages: list[Usage] = []
        try:
            with calling_for("decision", thread.id if thread else None):
                answer = await self.backends.answer(decider, state, question, usages.append)
            return answer, usages[-1]
        finally:
            for call in (self._record(decider, usage) for usage in usages):
                if keep:
                    keep(call)
                else:
                    await self.database.write(model_calls.record, [call])

    async def rerank(self, query: str, tools: Sequence[dict[str, Any]]) -> Sequence[str]:
        """Order tools by relevance, as a `ToolReranker`. Those that tie keep their order."""
        options = {
            tool["name"]: shorten(one_line(tool.get("description") or ""), _DESCRIPTION_CHARS)
            for tool in tools
        }
        if len(options) < 2:
            return list(options)
        question = Question("choice", "Which tool serves this request best?", options)
        answer, _ = await self.ask(self.decider(), query, question)
        return sorted(options, key=lambda name: -answer.probabilities[name])

    def _record(self, decider: Decider, usage: Usage) -> ModelCall:
        now = self.clock.now()
        call = ModelCall(purpose="decision", model=decider.name, usage=usage, finished_at=now)
        if isinstance(self.payer, str):
            return replace(call, identity=self.payer)
        return spending.of_thread(call, self.payer)
