"""A provider's answer, an event a line: a reply that can be stored, or one of our own errors."""

from dataclasses import asdict

from sessiond.config.models import Model
from sessiond.config.settings import ProviderSettings
from sessiond.core.errors import ProviderError
from sessiond.providers import errors as failures
from sessiond.providers.formats.registry import WIRES
from sessiond.providers.types import Outgoing
from tests.fuzz.common import Heard, assert_storable, json_lines
from tests.support.provider import call, delta
from tests.support.samples import billed

_NOW = 1_709_287_200_000
_PROFILE = ProviderSettings(base_url="http://127.0.0.1/v1")
_MODEL = Model("lab", "big", _PROFILE)

WORDS = """error code message type content refusal reasoning reasoning_content reasoning_details
extra_content index id name arguments input text thinking signature partial_json usage cost length
content_filter max_tokens stop_reason tool_use redacted_thinking reasoning.summary summary [DONE]
rate_limit_error invalid_request_error insufficient_quota context_length messages.3 99999999999
output summary item incomplete failed queued phase annotations response.output_item.added <think>
</think> total_tokens cost_details retryDelay tool_use_failed input[3] loc msg raw
prompt_cache_hit_tokens cache_read_input_tokens GMT +9999 nan { } [ \\ud83d""".split()  # noqa: SIM905


def seeds():
    detail = {"type": "reasoning.text", "index": 0, "text": "a"}
    usage = {"choices": [], "usage": billed(5) | {"cost": 0.1}}
    yield json_lines(delta(content="a\ud83d"), delta(content="\ude00"), delta("stop"), usage)
    yield json_lines(call("f", '{"a":'), call("", "1}", id=None), call("g", {}, 1), delta("length"))
    yield json_lines(*[delta(reasoning="a", reasoning_details=[detail])] * 2, delta("stop"))
    yield json_lines({"choices": [{"message": {"content": "a"}, "finish_reason": "stop"}]})
    blocks = [{"type": "thinking"}, {"type": "text"}, {"type": "tool_use", "name": "f"}]
    more = [{"thinking": "a", "signature": "s"}, {"text": "b"}, {"partial_json": "{}"}]
    yield json_lines(
        {"type": "message_start", "message": {"usage": {"input_tokens": 3}}},
        *(
            {"type": "content_block_start", "index": index, "content_block": block}
            for index, block in enumerate(blocks)
        ),
        *({"type": "content_block_delta", "index": i, "delta": d} for i, d in enumerate(more)),
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}},
    )
    yield json_lines({"type": "message", "content": blocks, "stop_reason": "end_turn"})
    parts = [{"type": "thinking", "thinking": [{"text": "a"}]}, {"type": "text", "text": "b"}]
    yield json_lines(delta(content=" <think>a</th"), delta(content=parts), delta("stop"), usage)
    items = [
        {"type": "reasoning", "id": "r", "summary": [{"text": "a"}], "encrypted_content": "e"},
        {"type": "message", "id": "m", "phase": "commentary", "content": [{"text": "bc"}]},
        {"type": "function_call", "id": "c", "name": "f", "arguments": "{}"},
    ]
    response = {"status": "completed", "output": items, "usage": {"input_tokens": 3}}
    yield json_lines(
        {"type": "response.output_item.done", "output_index": 0, "item": items[0]},
        {"type": "response.output_text.delta", "output_index": 1, "delta": "b"},
        {"type": "response.function_call_arguments.delta", "output_index": 2, "delta": "{"},
        {"type": "response.completed", "response": response},
    )
    yield json_lines(response)
    cited = {"type": "url_citation", "url": "https://a.example", "start_index": 0, "end_index": 1}
    sources = {"citations": [cited["url"]], "search_results": [cited | {"title": "A"}]}
    yield json_lines(delta(content="a", annotations=[cited]) | sources, delta("stop"))
    said = {"type": "text", "text": "a", "citations": [{"document_index": 0, "cited_text": "b"}]}
    yield json_lines({"type": "message", "content": [said], "stop_reason": "end_turn"})
    said = {"type": "message", "content": [{"text": "a", "annotations": [cited]}]}
    yield json_lines(response | {"output": [said]})
    yield json_lines({"error": {"param": "a", "metadata": {"raw": '{"detail": [{"loc": [1]}]}'}}})
    error = {"type": "error", "error": {"code": 400, "message": "maximum context length is 4096"}}
    for retry_after in (b"2", b"Fri, 01 Mar 2024 10:00:30 GMT"):
        yield json_lines(error) + b"\n" + retry_after


def check(data):
    text = data.decode(errors="replace")
    for wire in WIRES.values():
        _check_stream(wire, text.split("\n"))
    body, _, retry_after = text.partition("\n")
    for status in (400, 429):
        error = failures.from_response(status, body, retry_after, _NOW)
        _check_error(error)
        try:
            assert 0 <= failures.retry_wait(error, 1, 2, _PROFILE) <= _PROFILE.max_retry_wait_s
        except ProviderError as final:
            _check_error(final)


def _check_stream(wire, events):
    reader = wire.reader(heard := Heard())
    try:
        for event in events:
            reader.feed(event)
        reply = reader.reply()
    except ProviderError as error:
        _check_error(error)
        return
    finally:
        assert_storable([heard.said, heard.thought])
    assert reader.finished
    assert reply.text == heard.said, "clients saw other text than is stored"
    assert_storable(asdict(reply))
    for cited in reply.annotations:
        assert not cited.url or cited.url.lower().startswith(("https://", "http://"))
        assert cited.start_index is None or 0 <= cited.start_index <= cited.end_index
    for thought in (reply.reasoning, reply.reasoning and wire.unsigned(reply.reasoning)):
        again = Outgoing("assistant", reply.text, reply.calls, reasoning=thought)
        for each in WIRES.values():
            each.encode_messages(_MODEL, [again])
    assert len({each.id for each in reply.calls}) == len(reply.calls)
    assert all(count is None or count >= 0 for count in asdict(reply.usage).values())
    assert not any(isinstance(count, bool) for count in asdict(reply.usage).values())


def _check_error(error):
    assert_storable([error.message, error.data()])
    assert error.hint and len(error.message) < 500
