"""Replies of hosted providers, replayed through a daemon and held to an independent reading."""

import json
import re

import pytest

from tests.support import readings
from tests.support.provider import Failure
from tests.support.samples import data_folder

APIS = {"chat": "openai", "messages": "anthropic", "responses": "responses"}
ERRORS = {
    r"model_name_suggestion|tool_regular_error": ("provider_error", "model's name"),
    r"tool_use_failed": ("provider_unavailable", "again"),
    r"openai-error": ("provider_error", "credit"),
    r"openrouter_errors_raised": ("rate_limited", "Wait"),
    r"background_mode_reasoning": ("provider_error", "background"),
    r"legacy-parameter": ("request_rejected", "max_tokens_field"),
    r"": ("request_rejected", ""),
}
"""By a recording's name, the first that matches: the kind of its error, and a word of the hint."""
FIRST_EVENT = {"responses": "response.created", "messages": "message_start"}


def served(body, status=200):
    kind = "text/event-stream" if re.search(r"(?m)^data:", body) else "application/json"
    return Failure(status, body.encode(), {"content-type": kind})


def as_stream(events):
    return "".join(f"event: {e.get('type', '')}\ndata: {json.dumps(e)}\n\n" for e in events)


def split(wire, events):
    starts = [at for at, event in enumerate(events) if event.get("type") == FIRST_EVENT[wire]]
    return [events[start:end] for start, end in zip(starts, [*starts[1:], None], strict=True)]


def independent_reading(provider, wire, events):
    if wire == "chat":
        return readings.of_chat(events)
    if wire == "responses":
        return readings.of_response(events[-1].get("response", events[-1]))
    if len(events) == 1:
        return readings.of_message(events[0])
    import anthropic  # Here, or every worker would spend seconds on it.

    provider.script(served(as_stream(split(wire, events)[-1])))  # An earlier start is void.
    request = {"model": "big", "max_tokens": 9, "messages": [{"role": "user", "content": "hi"}]}
    with (
        anthropic.Anthropic(base_url=provider.url.removesuffix("/v1"), api_key="none") as client,
        client.messages.stream(**request) as stream,
    ):
        return readings.of_message(stream.get_final_message().model_dump(warnings=False))


def check(rpc, provider, name, wire, body, status=200):
    events, thread = readings.events_of(body), rpc.thread()
    fails = any(each.get("error") or each.get("status") == "queued" for each in events)
    expected = None if fails else independent_reading(provider, wire, events)
    provider.script(served(body, status))
    provider.issued = set(re.findall(r'"(?:signature|encrypted_content)": ?"([^"]+)"', body))
    ended = thread.turn()  # Its calls are of tools that do not exist, so the reply is sent back.
    if not expected:
        kind, hint = next(said for pattern, said in ERRORS.items() if re.search(pattern, name))
        assert ended["error"]["kind"] == kind and hint in ended["error"]["hint"]
        for cause in (each["error"] for each in events if each.get("error")):
            said = cause.get("metadata", {}).get("raw", cause["message"])
            assert said[:60].rstrip(".") in ended["error"]["message"]
        return
    assert ended["status"] == "completed"
    reply = next((each for each in thread.messages() if each["role"] == "assistant"), {})
    calls = rpc("usage/calls", thread_id=thread.id)["calls"]
    (usage,) = (each for each in calls if each["input_tokens"])
    counts = ("input_tokens", "cached_tokens", "cache_write_tokens", "output_tokens")
    assert expected == readings.Reading(
        text=reply.get("text", ""),
        reasoning=reply.get("reasoning") or "",
        calls=[(c["name"], json.loads(c["arguments"])) for c in reply.get("tool_calls") or []],
        usage=tuple(usage[each] or 0 for each in counts),
        cost=usage["cost"],
        loses_something="does not keep" in str(ended["warnings"]),
        cited=[
            (
                each["url"],
                each["end_index"] and reply["text"][each["start_index"] : each["end_index"]],
            )
            for each in reply.get("annotations", ())
        ],
    )


def started(daemon, wire):
    return daemon.start(
        lab={"api": APIS[wire], "max_attempts": 1}, memory={"recall_each_turn_ms": 0}
    )


@pytest.mark.parametrize("wire", APIS)
def test_every_recording_reads_right(daemon, provider, wire):
    folder, rpc, wrong = data_folder("recordings"), started(daemon, wire), {}
    listed = json.loads((folder / "SOURCES.json").read_text())["recordings"]
    recordings = [each for each in listed if each["wire"] == wire]
    for each in recordings:
        bodies = [(folder / each["file"]).read_text()]
        if wire == "responses" and each.get("starts", 0) > 1:  # The calls of a whole turn.
            bodies = map(as_stream, split(wire, readings.events_of(bodies[0])))
        try:
            for body in bodies:
                check(rpc, provider, each["file"], wire, body, each["status"])
        except AssertionError as error:
            wrong[each["file"]] = str(error)
    print(f"{len(recordings) - len(wrong)} of {len(recordings)} read right")
    assert recordings and wrong == {}


def chat_twin():
    used = {"function": {"name": "look", "arguments": '{"at": 1}'}}
    thought = {"type": "thinking", "thinking": [{"type": "text", "text": "Hm"}]}
    said = {"content": [thought, {"type": "text", "text": "Hi"}], "tool_calls": [used]}
    usage = {"prompt_tokens": 9, "completion_tokens": 2, "total_tokens": 30, "num_cached_tokens": 4}
    choice = {"delta": said, "finish_reason": "tool_calls"}
    return as_stream([{"choices": [choice], "citations": ["https://a.example"], "usage": usage}])


def messages_twin():
    def start(message_id):
        message = {"id": message_id, "content": [], "usage": {"input_tokens": 9}}
        return {"type": "message_start", "message": message}

    def block(index, **fields):
        return {"type": "content_block_start", "index": index, "content_block": fields}

    ending = {"delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 2}}
    void = [start("a"), block(0, type="tool_use", id="t", name="look", input={})]
    whole = [start("b"), block(0, type="novelty"), block(1, type="text", text="Hi")]
    return as_stream([*void, *whole, {"type": "message_delta", **ending}])


def responses_twin():
    cited = {"url": "https://a.example", "start_index": 1, "end_index": 3}
    output = [
        {"type": "reasoning", "id": "r", "summary": [{"text": "One"}, {"text": "Two"}]},
        {"type": "message", "id": "m", "content": [{"text": "Hello", "annotations": [cited]}]},
        {"type": "function_call", "id": "f", "name": "look", "arguments": "{}"},
    ]
    usage = {"input_tokens": 9, "output_tokens": 2, "input_tokens_details": {"cached_tokens": 4}}
    return as_stream(
        [
            {"type": "response.output_item.done", "output_index": 0, "item": output[0]},
            {"type": "response.novelty"},
            {"type": "response.output_text.delta", "output_index": 2, "delta": "Hel"},
            {"type": "response.completed", "response": {"output": output, "usage": usage}},
        ]
    )


@pytest.mark.parametrize(
    ("wire", "twin"),
    [("chat", chat_twin), ("messages", messages_twin), ("responses", responses_twin)],
)
def test_a_made_up_reply_with_the_same_quirks_reads_right(daemon, provider, wire, twin):
    rpc = started(daemon, wire)
    check(rpc, provider, "twin", wire, twin())
    no_credit = {"error": {"code": "insufficient_quota", "message": "Nothing is left."}}
    check(rpc, provider, "openai-error", wire, json.dumps(no_credit), 429)
