"""The wire formats, behind one interface. docs/architecture.md says how to add one."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from sessiond.config.models import Model
from sessiond.config.presets import LOCAL
from sessiond.config.settings import ProviderSettings
from sessiond.providers.formats import anthropic_request, openai_chat_request
from sessiond.providers.formats.anthropic_stream import MessagesReader
from sessiond.providers.formats.openai_chat_stream import ChatReader
from sessiond.providers.formats.stream_base import StreamReader
from sessiond.providers.types import Listener, Outgoing, Prompt, RequestParts


class Wire(NamedTuple):
    """One wire format: how its requests are addressed and encoded, and its stream is read."""

    path: str
    system_is_a_message: bool
    encode_messages: Callable[[Model, Sequence[Outgoing]], list[bytes]]
    encode_tools: Callable[[Sequence[dict[str, Any]]], bytes]
    encode_body: Callable[[Model, RequestParts], bytes]
    reader: Callable[[Listener], StreamReader]
    headers: Callable[[str | None], dict[str, str]]
    """Makes the headers that the format requires, from the key if there is one."""
    base_url_ends: str = ""
    """Added to a base URL that lacks it, where the format's own clients are given none."""


def _bearer(key: str | None) -> dict[str, str]:
    return {"authorization": f"Bearer {key}"} if key else {}


def _anthropic_headers(key: str | None) -> dict[str, str]:
    return {"anthropic-version": "2023-06-01"} | ({"x-api-key": key} if key else {})


WIRES = {
    "openai": Wire(
        path="chat/completions",
        system_is_a_message=True,
        encode_messages=openai_chat_request.encode_messages,
        encode_tools=openai_chat_request.encode_tools,
        encode_body=openai_chat_request.encode_body,
        reader=ChatReader,
        headers=_bearer,
    ),
    "anthropic": Wire(
        path="messages",
        system_is_a_message=False,
        encode_messages=anthropic_request.encode_messages,
        encode_tools=anthropic_request.encode_tools,
        encode_body=anthropic_request.encode_body,
        reader=MessagesReader,
        headers=_anthropic_headers,
        base_url_ends="/v1",
    ),
}


def wire_of(model: Model) -> Wire:
    return WIRES[model.profile.api]


def base_url(profile: ProviderSettings) -> str:
    """Return the address that a format's paths are relative to."""
    end = WIRES[profile.api].base_url_ends
    return profile.base_url.rstrip("/").removesuffix(end) + end


def headers(profile: ProviderSettings, key: str | None) -> dict[str, str]:
    """Return a request's headers. The profile's own take the place of the format's."""
    own = WIRES[profile.api].headers(key)
    return own | {name.lower(): value for name, value in profile.headers.items()}


def single_question(model: Model, question: Prompt, logprobs: bool = False) -> bytes:
    """Encode a request that belongs to no conversation.

    The embedded model is asked for its likeliest answer. Some others refuse a temperature.
    """
    wire, turns = wire_of(model), []
    for asked, answered in question.examples:
        turns += [Outgoing("user", asked), Outgoing("assistant", answered)]
    request = RequestParts(
        system=[question.system],
        messages=wire.encode_messages(model, [*turns, Outgoing("user", question.text)]),
        max_tokens=question.max_tokens,
        logprobs=logprobs,
        temperature=0 if model.provider == LOCAL else None,
    )
    return wire.encode_body(model, request)
