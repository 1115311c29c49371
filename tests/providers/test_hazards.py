"""Replies and errors that providers really send, and that are easily misread."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sessiond.core.turns import EMPTY_REPLY
from sessiond.providers import errors
from sessiond.providers.formats.think_tags import ThinkTags
from sessiond.providers.options import after_refusal
from sessiond.providers.types import RequestParts
from tests.support.messages_api import event
from tests.support.provider import RESET, Failure, Stream, call, delta, refusal, say
from tests.support.samples import billed, chatter

APIS = ["openai", "anthropic", "responses"]
UNSEEN = delta(reasoning_content="")
PRICED = {"input_price": 1.0, "output_price": 1.0}


def calls_of(thread):
    return thread.rpc("usage/calls", thread_id=thread.id)["calls"]


def test_thinking_with_only_pings_is_waited_for_and_every_lost_attempt_accounted(daemon, provider):
    def pings(gate):
        yield UNSEEN
        while not gate.wait(0.02):
            yield event("ping")

    thread = daemon.start(lab={"api": "anthropic", **PRICED}).thread()
    provider.script(say(UNSEEN, *[event("ping")] * 20, gate := provider.gate(), "Thought out"))
    turn_id = thread.start()
    gate.reached()
    daemon.clock.skip(240)
    gate.set()
    assert thread.rpc("turn/wait", turn_id=turn_id)["text"] == "Thought out"
    assert len(provider.log) == 1

    thread = daemon.restart(lab={"stall_timeout_s": 0.3}).thread()
    provider.script(Stream(pings(provider.gate())), say(UNSEEN, finish=None))
    provider.defaults["big"] = say("ok", usage=billed(10))
    assert thread.turn()["text"] == "ok"
    assert [each["cost"] > 0 for each in calls_of(thread)] == [True] * len(provider.log[1:])


def test_a_connection_lost_during_unseen_thinking_is_accounted(daemon, provider):
    thread = daemon.start(lab={"api": "responses", **PRICED}).thread()
    provider.script(say(UNSEEN, RESET))
    assert thread.turn()["text"] == "ok" and len(calls_of(thread)) == 2


def test_the_cause_behind_a_router_is_shown_and_a_stale_signature_recovered(daemon, provider):
    def routed(said):
        raw = json.dumps({"type": "error", "error": {"message": said}})
        return refusal(400, "Provider returned error", code=400, metadata={"raw": raw})

    thread = daemon.start(lab={"signed_reasoning": True}).thread()
    signed = delta(reasoning_details=[{"type": "reasoning.text", "text": "a", "signature": "s"}])
    provider.script(
        say(signed, "One"), routed("messages.1: Invalid `signature` in `thinking` block")
    )
    thread.turn()
    assert thread.turn()["status"] == "completed" and b"signature" not in provider.raw[-1]
    provider.script(routed("messages.1: the image is broken"))
    error = thread.turn()["error"]
    assert "image is broken" in error["message"] and "message_id" not in error


def test_content_as_a_list_of_parts_is_text_and_reasoning(provider, rpc):
    thought = {"type": "thinking", "thinking": [{"type": "text", "text": "Hm"}]}
    parts = [thought, {"type": "text", "text": "Ye"}, {"type": "reference", "reference_ids": [1]}]
    provider.script(say(delta(content=parts), "s"))
    ended = (thread := rpc.thread()).turn()
    assert (ended["text"], thread.messages()[1]["reasoning"]) == ("Yes", "Hm")
    assert "citations" in ended["warnings"][0] and len(provider.log) == 1


@pytest.mark.parametrize("api", ["openai", "responses"])
def test_think_tags_are_reasoning_that_is_not_shown_found_or_sent_back(daemon, provider, api):
    thread = daemon.start(lab={"api": api}).thread().watched()
    provider.script(say("\n<th", "ink>\nzebra", "s</", "think", ">\n", "\nYes <"))
    assert thread.turn()["text"] == "Yes <" and thread.messages()[1]["reasoning"] == "zebras"
    assert "".join(e["text"] for e in thread.rpc.events if e["type"] == "text.delta") == "Yes <"
    provider.script(say(*"<think> okay so</think>No"))
    assert thread.turn()["text"] == "No"
    for text in ("Use <think>a</think>.", "<think> is a tag.", "<", " <b>"):
        provider.script(say(*text))
        assert thread.turn()["text"] == text and b"zebra" not in provider.raw[-1]


@given(st.lists(st.sampled_from(["<think>", "</think>", "<", "/", "think>", " ", "\n", "is", "B"])))
def test_think_tags_split_alike_however_the_text_is_cut(words):
    def split(pieces):
        tags = ThinkTags()
        found = [*map(tags.feed, pieces), tags.feed("", is_last=True)]
        return ["".join(side) for side in zip(*found, strict=True)]

    text = "".join(words)
    assert split(text) == split(words) == split([text])
    assert text.lstrip().startswith("<think>") or split(text) == ["", text]


@pytest.mark.parametrize(
    ("api", "lost", "named"),
    [
        *((api, say(delta(reasoning_content="Hm")), "only reasoning") for api in APIS),
        *((api, say(UNSEEN, "\n"), "only reasoning") for api in APIS[1:]),
        ("openai", say("<think>Hm"), "only reasoning"),
        ("openai", say(finish="function_call_filter: MALFORMED_FUNCTION_CALL"), "MALFORMED"),
        ("openai", say("Half", finish="insufficient_system_resource"), "insufficient_system"),
        ("openai", say({"error": {"code": "tool_use_failed", "message": "Bad"}}), "Bad"),
        ("openai", refusal(400, "Bad call", code="tool_use_failed"), "Bad call"),
    ],
)
def test_a_generation_that_fails_is_retried_accounted_and_then_named(
    daemon, provider, api, lost, named
):
    thread = daemon.start(lab={"api": api, "max_attempts": 2, **PRICED}).thread()
    reports_usage = not named.startswith("Bad")
    lost.usage = billed(100, 7)
    provider.script(lost, say("Whole", usage=billed(100, 1)), lost, lost)
    assert thread.turn()["text"] == "Whole"
    error = thread.turn()["error"]
    assert error["kind"] == "provider_unavailable" and named in error["message"]
    calls = calls_of(thread)
    assert len(calls) == 4 and all(each["cost"] for each in calls)
    assert sum(each["output_tokens"] or 0 for each in calls) == (22 if reports_usage else 1)


def test_usage_is_counted_wherever_a_server_puts_it(provider, rpc):
    base = {"prompt_tokens": 100, "completion_tokens": 10}
    routed = {"cost": 0.25, "cost_details": {"upstream_inference_cost": 2.0}}
    for more, name, expected in [
        ({"total_tokens": 400}, "output_tokens", 300),
        ({"total_tokens": 110}, "output_tokens", 10),
        ({"num_cached_tokens": 64}, "cached_tokens", 64),
        (routed | {"is_byok": True}, "cost", 2.25),
        (routed | {"cost": 2.0, "is_byok": False}, "cost", 2.0),
        ({"cost_in_usd_ticks": 5_000_000_000}, "cost", 0.5),
    ]:
        provider.script(say("ok", usage=base | more))
        assert rpc.thread().turn()["usage"][name] == expected


@pytest.mark.parametrize("api", APIS)
def test_a_summarizer_that_thinks_unseen_is_asked_again_with_room(daemon, provider, api):
    usage = billed(900, 2000) | {"completion_tokens_details": {"reasoning_tokens": 1990}}
    provider.script(say(UNSEEN, "## Goal", finish="length", usage=usage), model="small")
    thread = daemon.start(lab={"api": api}).thread()
    thread.append(chatter(5))
    assert thread.compact(keep_recent_tokens=0)["method"] == "summary"
    assert b"6096" in provider.raw[-1]


def test_each_wording_of_an_overflow_compacts_and_retries(provider, rpc):
    for overflow in [
        refusal(400, "Invalid request: Your request exceeded model token limit: 262144"),
        refusal(400, "Please reduce the length of the messages or completion."),
        refusal(500, "the request exceeds the available context size, try increasing it"),
        say({"error": {"code": "context_length_exceeded", "message": "Too much."}}),
    ]:
        thread = rpc.thread()
        thread.append(chatter(60))
        provider.script(overflow)
        assert thread.turn()["status"] == "completed" and len(thread.reasons()) == 2


def test_a_misleading_status_gives_the_right_cause_and_step(provider, rpc):
    bad_key = [{"error": {"code": 400, "message": "API key not valid. Pass another."}}]
    flagged = {"reasons": ["harassment"], "flagged_input": "my context window"}
    for failure, kind, hint in [
        (refusal(400, "Your credit balance is too low."), "provider_error", "credit"),
        (Failure(400, bad_key), "provider_error", "key"),
        (Failure(400, {"error": "Incorrect API key provided: ab***"}), "provider_error", "key"),
        (
            refusal(403, "Your input was flagged", metadata=flagged),
            "request_rejected",
            "moderation",
        ),
        (refusal(403, "Forbidden"), "provider_error", "key"),
        (refusal(400, "No such model", code="model_not_found"), "provider_error", "model's name"),
    ]:
        provider.script(failure)
        error = rpc.thread().turn()["error"]
        assert error["kind"] == kind and hint in error["hint"]
        assert ("repair" in error["hint"]) == (hint == "moderation")


def test_a_wait_that_is_asked_for_in_the_body_is_kept_to(daemon, provider, rpc):
    details = [{"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "34s"}]
    said = "You exceeded your current quota, please check your plan and billing details."
    provider.script(Failure(429, [{"error": {"message": said, "details": details}}]))
    turn_id = rpc.thread().watched().start()
    assert rpc.event("turn.retrying")["wait_s"] == 34
    daemon.clock.skip(34)
    assert rpc("turn/wait", turn_id=turn_id)["text"] == "ok"


def test_each_server_that_takes_no_tools_is_understood(provider, rpc):
    vllm = '"auto" tool choice requires --enable-auto-tool-choice and --tool-call-parser to be set'
    for number, failure in enumerate(
        [
            refusal(400, "registry.ollama.ai/library/gemma3:1b does not support tools"),
            Failure(400, {"object": "error", "message": vllm}),
            refusal(500, "tools param requires --jinja flag"),
            refusal(404, "No endpoints found that support tool use."),
        ]
    ):
        provider.script(failure, model=f"m{number}")
        ended = rpc.thread(model=f"lab/m{number}").turn()
        assert ended["text"] == "ok" and ended["warnings"] and "tools" not in provider.log[-1]


@pytest.mark.parametrize(
    ("option", "said"),
    [
        ("temperature", {"error": {"message": "Unsupported parameter.", "param": "temperature"}}),
        ("temperature", {"error": {"message": "`temperature` is deprecated for this model."}}),
        ("top_p", {"error": {"message": "`temperature` and `top_p` cannot both be specified"}}),
        ("reasoning_effort", {"error": {"message": "Unsupported.", "param": "reasoning.effort"}}),
        ("reasoning_effort", {"error": {"message": "This model does not support effort level"}}),
        ("reasoning_effort", {"error": "Model does not support parameter reasoningEffort."}),
        ("output_schema", {"error": {"message": "Invalid schema.", "param": "text.format.schema"}}),
        ("seed", {"message": {"detail": [{"loc": ["body", "seed"], "msg": "Extra", "input": 1}]}}),
        ("stream_usage", {"detail": [{"loc": ["body", "stream_options"], "msg": "Extra inputs"}]}),
        ("logprobs", {"error": {"message": "logprobs are not supported.", "param": "include"}}),
        (None, {"error": {"message": "Bad temperature word.", "param": "messages[2].content"}}),
    ],
)
def test_a_refusal_is_traced_to_its_option(option, said):
    names = ("temperature", "top_p", "reasoning_effort", "output_schema", "seed", "logprobs")
    options = dict.fromkeys((*names, "stream_usage"), 1)
    error = errors.from_response(400, json.dumps(said), None, 0)
    change = after_refusal(RequestParts(system=[], messages=[], options=options), error)
    assert next(iter(change), None) == option


def test_a_message_that_begins_again_after_text_was_shown_is_retried(daemon, provider):
    again = event("message_start", message={"id": "msg_2"})
    provider.script(say("Void", again, "More"), say("Whole", call("history", {"query": "x"})))
    thread = daemon.start(lab={"api": "anthropic"}).thread()
    thread.turn()
    assert thread.texts()[1] == "Whole"


def test_a_key_is_masked_before_an_error_is_cut_and_a_placeholder_is_left(daemon, provider):
    rpc = daemon.start(lab={"api_key_env": "LAB_KEY", "max_attempts": 1})
    rpc("provider/set_key", provider="lab", key=(key := "zebra" * 8))
    provider.script(say({"error": {"message": f"{'so ' * 94}{key}"}}))
    assert "zebra" not in rpc.thread().turn()["error"]["message"]
    rpc("provider/set_key", provider="lab", key="x")
    provider.script(refusal(400, "Over the maximum context length"))
    assert rpc.thread().turn()["error"]["kind"] == "context_overflow"


def test_a_cap_under_the_wrong_name_is_not_dropped(provider, rpc):
    provider.script(refusal(400, "Use 'max_completion_tokens' instead.", param="max_tokens"))
    ended = rpc.thread().turn(options={"max_output_tokens": 50})
    assert "max_tokens_field" in ended["error"]["hint"] and len(provider.log) == 1


def test_an_empty_reply_is_warned_of(provider, rpc):
    provider.script(say(), say())
    completed = rpc("model/complete", messages=[{"role": "user", "content": "Hi"}])
    assert rpc.thread().turn()["warnings"] == completed["warnings"] == [EMPTY_REPLY]


def test_tables_that_took_a_presets_name_before_it_was_one_work_as_they_did(daemon, provider):
    at = {"base_url": provider.url, "list_models": False}
    tables = {
        "mistral": at,
        "groq": at | {"headers": {"authorization": "Bearer mine"}},
        "azure": at | {"api_key_env": "MY_KEY"},
    }
    rpc = daemon.start(providers=tables)
    rpc("provider/set_key", provider="azure", key="made-up")
    assert [rpc.thread(model=f"{name}/big").turn()["text"] for name in tables] == ["ok"] * 3
    signed = [each.get("authorization") for each in provider.headers]
    assert signed == [None, "Bearer mine", "Bearer made-up"] and "messages" in provider.last()
