"""The way to every model: fits the options, retries within bounds and prices the call."""

import logging
import traceback
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import count

from sessiond.config.models import Model
from sessiond.config.presets import LOCAL
from sessiond.config.settings import ProviderSettings
from sessiond.core import jsontext, workers
from sessiond.core.captures import Capture
from sessiond.core.clock import Clock
from sessiond.core.errors import ContextOverflow, ProviderError, RateLimited, RequestRejected
from sessiond.core.usage import Usage
from sessiond.providers import errors, http, options, questions
from sessiond.providers.catalogue.lookup import Catalogue
from sessiond.providers.endpoints import Endpoints
from sessiond.providers.formats.registry import wire_of
from sessiond.providers.loops import LoopGuard, RepeatingReply
from sessiond.providers.pacing import Pacer
from sessiond.providers.types import Listener, Prompt, Reply, RequestParts
from sessiond.providers.wiretap import Wiretap

log = logging.getLogger(__name__)

_REMEMBERED_REFUSALS = 1000
_INLINE_CHARS = 100_000
_WITH_A_FALLBACK = {"max_attempts": 2, "max_retry_wait_s": 5.0}
"""Unless the user has set them. Another model is better than a long wait for this one."""


class Gateway:
    """Makes every model call, and remembers which options each model has refused."""

    def __init__(self, endpoints: Endpoints, catalogue: Catalogue, clock: Clock) -> None:
        self._endpoints = endpoints
        self._catalogue = catalogue
        self._clock = clock
        self._refused: dict[str, options.Changes] = {}

    def forget(self) -> None:
        """Forget what the servers have said, so that each is asked again after a reload."""
        self._refused.clear()
        self._catalogue.forget()

    def encode(self, model: Model, request: RequestParts) -> bytes:
        """Return the body that `complete` would send first."""
        model = self._catalogue.adapted(model)
        fitted = options.fit(model, request, self._known_changes(model, request))
        return wire_of(model).encode_body(model, fitted.request)

    async def complete(
        self,
        model: Model,
        request: RequestParts,
        listener: Listener,
        *,
        attempts: int | None = None,
        in_background: bool = False,
        has_fallback: bool = False,
    ) -> Reply:
        """Make one model call, and again without any option that is refused.

        On the embedded model, a call `in_background` gives way to others.
        """
        await self._catalogue.load(model)
        model = self._catalogue.adapted(model)
        limits = _limits(model, attempts, has_fallback)
        call = partial(self._negotiate, model, request, listener, limits)
        if model.provider == LOCAL:
            priority = self._endpoints.priority
            return await (priority.background if in_background else priority.urgent)(call)
        try:
            return await call()
        except ContextOverflow as error:
            if has_fallback and "is_rate_limit" in error.details:  # Better than folding the thread.
                raise RateLimited(error.message, error.hint) from None
            raise

    async def ask(
        self,
        model: Model,
        question: Prompt,
        listener: Listener,
        attempts: int,
        *,
        logprobs: bool = False,
        in_background: bool = False,
    ) -> Reply:
        """Ask one of sessiond's own questions.

        If the model turns out to think, it is asked again as one that does.
        """

        async def once() -> Reply:
            build = partial(
                questions.request_for, self._catalogue.adapted(model), question, logprobs
            )
            request = await workers.run(build) if len(question.text) > _INLINE_CHARS else build()
            return await self.complete(
                model, request, listener, attempts=attempts, in_background=in_background
            )

        await self._catalogue.load(model)
        was_known = self._catalogue.adapted(model).profile.thinks or "thinks" in model.configured
        first = await once()
        if was_known or not questions.was_spent_on_thinking(first):
            return first
        self._catalogue.learn(model, thinks=True)
        listener.wasted(first.usage)
        listener.retrying(1, 0, ProviderError("The model thinks first.", "It is given room."))
        return await once()

    async def embed(self, model: Model, texts: Sequence[str]) -> tuple[list[list[float]], Usage]:
        endpoint, timeout_s = await self._endpoints.of(model), model.profile.stall_timeout_s
        await self._catalogue.load(model)
        vectors, usage = await http.embed(endpoint, model.id, texts, timeout_s, self._clock)
        price = self._catalogue.price_table(model)[0].input_price
        if usage.input_tokens is not None and price is not None:
            usage = replace(usage, cost=usage.input_tokens * price / 1e6)
        return vectors, usage

    async def post(self, model: Model, body: bytes, attempts: int) -> str:
        """Post to the model's address itself, with retries, for an API that does not stream."""
        endpoint, profile, attempt = await self._endpoints.of(model), model.profile, 1
        while True:
            try:
                return await http.post(endpoint, profile.base_url, body, self._clock)
            except ProviderError as error:
                await self._clock.sleep(errors.retry_wait(error, attempt, attempts, profile))
                attempt += 1

    async def _negotiate(
        self, model: Model, request: RequestParts, listener: Listener, limits: ProviderSettings
    ) -> Reply:
        changes = known = self._known_changes(model, request)
        while True:
            sent, warnings = options.fit(model, request, changes)
            try:
                reply = await self._send(model, sent, listener, limits)
                break
            except ProviderError as error:
                _drop_locals(error)
                if not isinstance(error, RequestRejected):
                    raise
                if not (change := options.after_refusal(sent, error)):
                    raise
                log.info("[provider] refused model=%r option=%s", model.name, *change)
                changes = {**changes, **change}
        if changes is not known:  # Only now is it clear that the blame was right.
            if len(self._refused) >= _REMEMBERED_REFUSALS:
                self._refused.clear()
            self._refused[_combination(model, request)] = changes
        return replace(reply, warnings=warnings + reply.warnings) if warnings else reply

    def _known_changes(self, model: Model, request: RequestParts) -> options.Changes:
        return self._refused.get(_combination(model, request), {}) if self._refused else {}

    async def _send(
        self, model: Model, request: RequestParts, listener: Listener, limits: ProviderSettings
    ) -> Reply:
        profile, body = model.profile, wire_of(model).encode_body(model, request)
        is_prose = "output_schema" not in request.options  # JSON may well repeat itself.
        guard = LoopGuard(listener) if profile.stop_loops and is_prose else None
        listener = guard or listener
        for attempt in count(1):
            try:
                reply = await self._attempt(model, body, listener, request.on_capture)
                # To sessiond's own question, a blank may mean that there is nothing to report.
                if request.is_own or not reply.is_only_reasoning:
                    break
                listener.wasted(reply.usage)
                raise errors.FailedGeneration(
                    "The model's reply held only reasoning, and no answer.", errors.TRY_AGAIN
                )
            except RepeatingReply:
                assert guard
                # The server reported no usage, so the caps are given a guess at the cost.
                guess = Usage(len(body) // 4, 0, len(guard.shown) // 4)
                usage = Usage(cost=self._catalogue.priced(model, guess).cost)
                return Reply(guard.shown.rstrip(), (), False, False, usage, looped=True)
            except ProviderError as error:
                if isinstance(error, ContextOverflow) and "context_window" in error.details:
                    self._catalogue.learn_window(model, error.details["context_window"])
                wait = errors.retry_wait(error, attempt, limits.max_attempts, limits)
                log.info("[provider] retrying model=%r after=%s", model.name, error.kind)
                listener.retrying(attempt, wait, error)
                await self._clock.sleep(wait)
        if guard:
            guard.release()
        return replace(reply, usage=self._catalogue.priced(model, reply.usage))

    async def _attempt(
        self,
        model: Model,
        body: bytes,
        listener: Listener,
        on_capture: Callable[[Capture], None] | None,
    ) -> Reply:
        endpoint, clock = await self._endpoints.of(model, listener), self._clock
        tap = Wiretap(model.name, body, endpoint.key, clock.now()) if on_capture else None
        try:
            async with Pacer(listener) as paced:
                return await http.attempt(
                    endpoint, wire_of(model), body, paced, model.profile, clock, tap
                )
        finally:
            if tap and on_capture:
                on_capture(tap.capture())


def _drop_locals(error: BaseException | None) -> None:
    """Empty the frames that an error came through. It may be kept long, and they hold the body."""
    while error:
        traceback.clear_frames(error.__traceback__)
        error = error.__context__


def _limits(model: Model, attempts: int | None, has_fallback: bool) -> ProviderSettings:
    """Return a model's profile, with the limits on retries that apply to one call."""
    lower: dict[str, float] = {"max_attempts": attempts} if attempts else {}
    if has_fallback:
        lower |= {k: limit for k, limit in _WITH_A_FALLBACK.items() if k not in model.configured}
    changes = {key: min(limit, getattr(model.profile, key)) for key, limit in lower.items()}
    return model.profile.model_copy(update=changes) if changes else model.profile


def _combination(model: Model, request: RequestParts) -> str:
    """Name all that a refusal of an option may depend on."""
    any_seed = {**request.options, "seed": "seed" in request.options}
    return jsontext.fingerprint([model.name, bool(request.tools), request.is_own, any_seed])
