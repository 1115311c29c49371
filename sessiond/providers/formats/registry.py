"""The wire formats, behind one interface. docs/architecture.md says how to add one."""

from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from sessiond.config.models import API_PATHS, Model
from sessiond.config.settings import ProviderSettings
from sessiond.core.messages import Reasoning
from sessiond.providers.formats import anthropic_request, openai_chat_request, responses_request
from sessiond.providers.formats.anthropic_stream import MessagesReader
from sessiond.providers.formats.openai_chat_stream import ChatReader
from sessiond.providers.formats.responses_stream import ResponsesReader
from sessiond.providers.formats.stream_base import StreamReader
from sessiond.providers.types import Listener, Outgoing, RequestParts


class Wire(NamedTuple):
    """One wire format: how its requests are addressed and encoded, and its stream is read."""

    path: str
    system_is_a_message: bool
    options: Collection[str]
    """The names of the options that it has fields for."""
    encode_messages: Callable[[Model, Sequence[Outgoing]], list[bytes]]
    encode_tools: Callable[[Sequence[dict[str, Any]]], bytes]
    encode_body: Callable[[Model, RequestParts], bytes]
    reader: Callable[[Listener], StreamReader]
    headers: Callable[[str | None], dict[str, str]]
    """Makes the headers that the format requires, from the key if there is one."""
    base_url_ends: str = ""
    """Added to a base URL that lacks it, where the format's own clients are given none."""
    models_page: str = "models"
    """Where its models are listed, with any query that it takes to get them all."""
    unsigned: Callable[[Reasoning], Reasoning | None] = lambda thought: None
    """Returns what still goes back of a reply's opaque parts, once their signature is void."""
    results_take_media: bool = False
    """Whether a tool's result can hold images and PDFs."""


def _bearer(key: str | None) -> dict[str, str]:
    return {"authorization": f"Bearer {key}"} if key else {}


def _anthropic_headers(key: str | None) -> dict[str, str]:
    return {"anthropic-version": "2023-06-01"} | ({"x-api-key": key} if key else {})


WIRES = {
    "openai": Wire(
        path=API_PATHS["openai"],
        system_is_a_message=True,
        options=openai_chat_request.OPTIONS,
        encode_messages=openai_chat_request.encode_messages,
        encode_tools=openai_chat_request.encode_tools,
        encode_body=openai_chat_request.encode_body,
        reader=ChatReader,
        headers=_bearer,
    ),
    "anthropic": Wire(
        path=API_PATHS["anthropic"],
        system_is_a_message=False,
        options=anthropic_request.OPTIONS,
        encode_messages=anthropic_request.encode_messages,
        encode_tools=anthropic_request.encode_tools,
        encode_body=anthropic_request.encode_body,
        reader=MessagesReader,
        headers=_anthropic_headers,
        base_url_ends="/v1",
        models_page="models?limit=1000",
        results_take_media=True,
    ),
    "responses": Wire(
        path=API_PATHS["responses"],
        system_is_a_message=False,
        options=responses_request.OPTIONS,
        encode_messages=responses_request.encode_messages,
        encode_tools=responses_request.encode_tools,
        encode_body=responses_request.encode_body,
        reader=ResponsesReader,
        headers=_bearer,
        unsigned=responses_request.unsigned,
        results_take_media=True,
    ),
}


def wire_of(model: Model) -> Wire:
    return WIRES[model.profile.api]


def base_url(profile: ProviderSettings) -> str:
    """Return the address that a format's paths are relative to, with any query that it has.

    A user may have given the whole address of a call.
    """
    url, end = urlsplit(profile.base_url), WIRES[profile.api].base_url_ends
    path = url.path.rstrip("/")
    for call in API_PATHS.values():
        path = path.removesuffix(f"/{call}")
    return url._replace(path=path.removesuffix(end) + end, fragment="").geturl()


def headers(profile: ProviderSettings, key: str | None) -> dict[str, str]:
    """Return a request's headers. The profile's own take the place of the format's."""
    if key and profile.api_key_header:
        own = WIRES[profile.api].headers(None) | {profile.api_key_header.lower(): key}
    else:
        own = WIRES[profile.api].headers(key)
    return own | {name.lower(): value for name, value in profile.headers.items()}
