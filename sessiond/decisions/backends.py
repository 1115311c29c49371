"""The one way to any decision model: within its deadline, and with its answer validated."""

from collections.abc import Callable
from typing import Any

import anyio

from sessiond.config.decisions import Decider
from sessiond.config.models import Model
from sessiond.core import jsontext, workers
from sessiond.core.decisions import MAX_STATE_CHARS, Answer, Question, validated
from sessiond.core.errors import LimitExceeded, ProviderError, ProviderUnavailable, RequestRejected
from sessiond.core.usage import Usage
from sessiond.decisions import baselines, chat
from sessiond.providers import systemone
from sessiond.providers.gateway import Gateway
from sessiond.providers.types import LostAttempts, Prompt, Reply

_ATTEMPTS = 3

Bill = Callable[[Usage], None]


def as_text(state: Any) -> str:
    return state if isinstance(state, str) else jsontext.dumps(state)


class Backends:
    """Puts questions to any kind of decision model: System One, a chat model or a baseline."""

    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._without_logprobs: set[str] = set()

    async def answer(self, decider: Decider, state: Any, question: Question, bill: Bill) -> Answer:
        """Get a validated answer within the decider's deadline.

        `bill` is told of a call that was late, or answered, even if the answer is refused.
        """
        text, chosen = as_text(state), decider.settings
        if len(text) + len(jsontext.dumps(question.options)) > MAX_STATE_CHARS:
            raise LimitExceeded(
                f"The state and options are over {MAX_STATE_CHARS:,} characters.",
                "Send only what the decision needs.",
                limit="state",
            )
        with anyio.move_on_after(chosen.deadline_ms / 1000):
            if decider.model is None:
                answer = await workers.run(_baseline, decider, text, question)
                bill(Usage(0, 0, 0, 0.0))
            elif decider.api == "chat":
                reply = await self._chat(
                    decider.model, text, question, chosen.max_output_tokens, bill
                )
                answer = chat.read(reply, question)
            else:
                body = systemone.encode(decider.model.id, state, question)
                said = await self._gateway.post(decider.model, body, _ATTEMPTS)
                bill(systemone.read_usage(said, decider.model.profile.input_price))
                answer = systemone.read_answer(said, question)
            return validated(answer, question)
        bill(Usage())
        raise ProviderUnavailable(
            f"The decision model did not answer within {chosen.deadline_ms:,} ms.",
            "Try again, or raise decisions.deadline_ms.",
        )

    async def _chat(
        self, model: Model, state: str, question: Question, max_tokens: int, bill: Bill
    ) -> Reply:
        """Ask a chat model, with log-probabilities if it gives them and each label is a token."""

        async def ask(logprobs: bool) -> Reply:
            attempts = LostAttempts()
            try:
                reply = await self._gateway.ask(
                    model, asked, attempts, _ATTEMPTS, logprobs=logprobs
                )
            except ProviderError:
                attempts.abandon()
                raise
            finally:
                for usage in attempts.take_lost():
                    bill(usage)
            bill(reply.usage)
            return reply

        asked = Prompt(chat.SYSTEM, chat.prompt(state, question), max_tokens)
        if model.name in self._without_logprobs or not chat.has_one_token_labels(question):
            return await ask(logprobs=False)
        try:
            return await ask(logprobs=True)
        except RequestRejected:  # Some refuse them without saying what they refuse.
            reply = await ask(logprobs=False)
            self._without_logprobs.add(model.name)
            return reply


def _baseline(decider: Decider, state: str, question: Question) -> Answer:
    if decider.api == "rule":
        return baselines.by_rule(state, question, decider.settings.rules)
    return baselines.at_random(state, question, decider.settings.seed)
