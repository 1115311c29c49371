"""The two wire formats, behind one interface."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from sessiond.config.models import Model
from sessiond.config.presets import LOCAL
from sessiond.config.settings import ProviderSettings
from sessiond.providers.formats import anthropic_request, openai_chat_request
from sessiond.providers.formats.anthropic_stream import MessagesReader
from sessiond.providers.formats.openai_chat_stream import ChatReader
from sessiond.providers.formats.stream_base import StreamReader
from sessiond.providers.types import Listener, Outgoing, Prompt, Request


class Wire(NamedTuple):
    """One wire format: its URL path, the encoders of its requests and the reader of its stream."""

    path: str
    system_is_a_message: bool
    encode_messages: Callable[[Model, Sequence[Outgoing]], list[bytes]]
    encode_tools: Callable[[Sequence[dict[str, Any]]], bytes]
    encode_body: Callable[[Model, Request], bytes]
    reader: Callable[[Listener], StreamReader]


_WIRES = {
    "openai": Wire(
        "chat/completions",
        True,
        openai_chat_request.encode_messages,
        openai_chat_request.encode_tools,
        openai_chat_request.encode_body,
        ChatReader,
    ),
    "anthropic": Wire(
        "messages",
        False,
        anthropic_request.encode_messages,
        anthropic_request.encode_tools,
        anthropic_request.encode_body,
        MessagesReader,
    ),
}


def wire_of(model: Model) -> Wire:
    return _WIRES[model.profile.api]


def base_url(profile: ProviderSettings) -> str:
    """Return the address that a format's paths are relative to.

    Anthropic's own clients are given the address without its /v1, so either will do.
    """
    url = profile.base_url.rstrip("/")
    return f"{url}/v1" if profile.api == "anthropic" and not url.endswith("/v1") else url


def headers(profile: ProviderSettings, key: str | None) -> dict[str, str]:
    if profile.api == "anthropic":
        own = {"anthropic-version": "2023-06-01"} | ({"x-api-key": key} if key else {})
    else:
        own = {"authorization": f"Bearer {key}"} if key else {}
    return own | {name.lower(): value for name, value in profile.headers.items()}


def single_question(model: Model, question: Prompt, logprobs: bool = False) -> bytes:
    """Encode a request that belongs to no conversation.

    The embedded model is asked for its likeliest answer. Some others refuse a temperature.
    """
    wire, turns = wire_of(model), []
    for asked, answered in question.examples:
        turns += [Outgoing("user", asked), Outgoing("assistant", answered)]
    request = Request(
        system=[question.system],
        messages=wire.encode_messages(model, [*turns, Outgoing("user", question.text)]),
        max_tokens=question.max_tokens,
        logprobs=logprobs,
        temperature=0 if model.provider == LOCAL else None,
    )
    return wire.encode_body(model, request)
