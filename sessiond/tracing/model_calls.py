"""Records each model call as a `chat` or `embeddings` span, which covers all of its attempts."""

import time
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any
from urllib.parse import urlsplit

from sessiond.config.models import Model
from sessiond.core.errors import ProviderError
from sessiond.core.purposes import occasion
from sessiond.core.usage import Usage
from sessiond.providers.gateway import Gateway
from sessiond.providers.types import Forwarder, Listener, Reply, RequestParts
from sessiond.tracing import spans

_PROVIDERS = {
    "azure": "azure.ai.openai",
    "gemini": "gcp.gemini",
    "mistral": "mistral_ai",
    "xai": "x_ai",
}
"""The presets that the conventions know by another name."""
_OPTIONS = {
    "temperature": "gen_ai.request.temperature",
    "top_p": "gen_ai.request.top_p",
    "max_output_tokens": "gen_ai.request.max_tokens",
    "seed": "gen_ai.request.seed",
}
"""Not `stop`, which is text."""


class TracedGateway(Gateway):
    """The gateway of a host whose tracing is on."""

    async def complete(
        self, model: Model, request: RequestParts, listener: Listener, **more: Any
    ) -> Reply:
        asked = {name: request.options.get(option) for option, name in _OPTIONS.items()}
        asked["gen_ai.request.stream"] = True
        asked["gen_ai.output.type"] = "json" if "output_schema" in request.options else None
        with _span("chat", model, asked) as span:
            reply = await super().complete(model, request, _Watcher(listener, span), **more)
            span.set({"gen_ai.response.finish_reasons": [_finish_reason(reply)]})
            span.set(spans.of_usage(reply.usage))
            return reply

    async def embed(self, model: Model, texts: Sequence[str]) -> tuple[list[list[float]], Usage]:
        with _span("embeddings", model, {}) as span:
            vectors, usage = await super().embed(model, texts)
            span.set(spans.of_usage(usage))
            return vectors, usage

    async def post(self, model: Model, body: bytes, attempts: int) -> str:
        with _span("decide", model, {}):
            return await super().post(model, body, attempts)


def of_model(model: Model) -> spans.Attributes:
    provider = model.profile.preset or model.provider
    return {
        "gen_ai.provider.name": _PROVIDERS.get(provider, provider),
        "gen_ai.request.model": model.id,
    }


def _span(
    operation: str, model: Model, more: spans.Attributes
) -> AbstractContextManager[spans.Span]:
    about = {spans.OPERATION: operation, **of_model(model), **more}
    if (address := urlsplit(model.profile.base_url)).hostname:
        port = address.port or (443 if address.scheme == "https" else 80)
        about |= {"server.address": address.hostname, "server.port": port}
    if why := occasion():
        about |= {"sessiond.purpose": why.purpose, spans.CONVERSATION: why.thread_id}
    return spans.span(f"{operation} {model.id}", about, "client")


def _finish_reason(reply: Reply) -> str:
    if reply.refused:
        return "content_filter"
    return "length" if reply.cut_off else "tool_call" if reply.calls else "stop"


class _Watcher(Forwarder):
    """Notes on a span when the first piece of its reply came, and each attempt that failed."""

    def __init__(self, inner: Listener, span: spans.Span) -> None:
        super().__init__(inner)
        self._span = span
        self._waiting_since: float | None = time.monotonic()

    def text(self, piece: str) -> None:
        self._heard()
        super().text(piece)

    def reasoning(self, piece: str) -> None:
        self._heard()
        super().reasoning(piece)

    def calling(self, *args: Any, **more: Any) -> None:
        self._heard()
        super().calling(*args, **more)

    def retrying(self, attempt: int, wait_s: float, error: ProviderError) -> None:
        self._span.event("retry", {"sessiond.attempt": attempt, "error.type": error.kind})
        super().retrying(attempt, wait_s, error)

    def _heard(self) -> None:
        if self._waiting_since is not None:
            waited_s, self._waiting_since = time.monotonic() - self._waiting_since, None
            self._span.set({"gen_ai.response.time_to_first_chunk": waited_s})
