"""Our requests, held to the official SDKs' types and to requests that providers have accepted."""

import base64
import collections.abc
import json
import types
import typing

import pytest
import typing_extensions

from tests.support.provider import call, delta, say
from tests.support.samples import PLAIN_OPTIONS, PNG, data_folder

WIRES = {"openai": "chat", "anthropic": "messages", "responses": "responses"}
PDF = base64.b64encode(b"%PDF-1.4\n/Type /Page\n%%EOF").decode()
OPTIONS = PLAIN_OPTIONS | {
    "tool_choice": "history",
    "output_schema": {"type": "object", "properties": {}},
}
ONLY_IN_THE_SDKS = (
    *(".store", ".input.summary.", ".system.cache_control"),
    *(".messages.content.thinking", ".messages.content.signature"),
)
"""The fields that no recorded request happens to have."""
FREE_FORM = ("parameters", "input_schema", "schema")


def requests(daemon, provider, api, rich):
    """Those of a turn with reasoning and a call, and if `rich`, attachments and every option."""
    thread = daemon.start(lab={"api": api, "pdfs": True, "thinks": rich}).thread()
    thought = [delta(reasoning_content="Hm")] if api != "openai" else []
    said = delta(content="Looking.", phase="commentary")
    provider.script(say(*thought, said, call("history", {"query": "x"})), "{}")
    content = [{"type": "text", "text": "Hi"}]
    if rich:
        content += [{"type": "image_url", "image_url": {"url": url}} for url in (PNG, provider.url)]
        content.append({"type": "file", "file": {"filename": "a.pdf", "file_data": PDF}})
    turn_id = thread("turn/start", content=content, options=OPTIONS if rich else {})["turn_id"]
    assert thread.rpc("turn/wait", turn_id=turn_id)["status"] == "completed"
    return provider.log


def fits(value, wanted):
    """Whether JSON is of a type. Unlike pydantic, this refuses a key that a TypedDict lacks."""
    origin, arguments = typing.get_origin(wanted), typing.get_args(wanted)
    if origin in (typing.Union, types.UnionType):
        return any(fits(value, each) for each in arguments)
    if origin in (typing.Required, typing.Annotated):
        return fits(value, arguments[0])
    if origin is typing.Literal:
        return value in arguments
    if typing_extensions.is_typeddict(wanted):
        fields = typing.get_type_hints(wanted, include_extras=True)
        required = {name for name, of in fields.items() if typing.get_origin(of) is typing.Required}
        has_keys = isinstance(value, dict) and required <= set(value) <= set(fields)
        return has_keys and all(fits(item, fields[name]) for name, item in value.items())
    if origin in (dict, collections.abc.Mapping):
        return isinstance(value, dict)
    if origin:
        return isinstance(value, list) and all(fits(each, arguments[0]) for each in value)
    return isinstance(value, wanted)


@pytest.mark.parametrize("api", WIRES)
def test_requests_have_the_types_of_the_official_sdks(daemon, provider, api):
    # Imported here, or every worker would spend seconds on them.
    from anthropic.types.message_create_params import MessageCreateParamsStreaming
    from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming
    from openai.types.responses.response_create_params import ResponseCreateParamsStreaming

    wanted = {
        "openai": CompletionCreateParamsStreaming,
        "anthropic": MessageCreateParamsStreaming,
        "responses": ResponseCreateParamsStreaming,
    }[api]
    # The SDK no longer lists these two, which only older Claude models take.
    dropped = ("temperature", "top_p") if api == "anthropic" else ()
    for body in requests(daemon, provider, api, rich=True):
        body = {name: value for name, value in body.items() if name not in dropped}
        assert fits(body, wanted) and not fits(body | {"novelty": 1}, wanted)


def paths(value, at=""):
    if isinstance(value, list):
        return {at}.union(*(paths(each, at) for each in value))
    if not isinstance(value, dict) or at.endswith((*FREE_FORM, "content.input")):
        return {at}
    return {at}.union(*(paths(each, f"{at}.{name}") for name, each in value.items()))


@pytest.mark.parametrize("api", WIRES)
def test_the_fields_of_a_plain_turn_are_those_of_recorded_requests(daemon, provider, api):
    files = (data_folder("recordings") / WIRES[api]).glob("*.request.json")
    accepted = paths([json.loads(each.read_text()) for each in files])
    unrecorded = paths(requests(daemon, provider, api, rich=False)) - accepted
    assert {path for path in unrecorded if not path.startswith(ONLY_IN_THE_SDKS)} == set()
