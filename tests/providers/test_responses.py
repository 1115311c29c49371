"""The Responses format: what is sent back of a reply, and a thread's moves among the formats."""

import itertools
import json

import pytest

from sessiond.providers.formats.responses_stream import ResponsesReader
from sessiond.providers.types import Listener
from tests.support.provider import Failure, call, delta, say, use
from tests.support.samples import assistant, billed, chatter, result, user

THINK = delta(reasoning_content="Let me think.")
UNSEEN = delta(reasoning_content="")
LOOK_UP = call("history", {"query": "x"})
PRIVATE = {"openai": b"opaque", "anthropic": b'"signature"', "responses": b'"encrypted_content"'}


@pytest.fixture
def thread(daemon):
    return daemon.start(lab={"api": "responses"}).thread()


def kinds(request):
    return [item.get("phase") or item.get("role") or item["type"] for item in request["input"]]


def commentary(text):
    return delta(content=text, phase="commentary")


def final(text):
    return delta(content=text, phase="final_answer")


def test_the_official_sdk_reads_the_scripted_provider(provider):
    import openai  # Here, or every worker would spend seconds on it.

    provider.script(say(THINK, commentary("Hel"), "lo", LOOK_UP, usage=billed(9, 2, 4)))
    request = {"model": "big", "input": [user("hi")], "store": False}
    with (
        openai.OpenAI(base_url=provider.url, api_key="none") as client,
        client.responses.stream(**request, include=["reasoning.encrypted_content"]) as stream,
    ):
        done = stream.get_final_response()
    thought, said, used = done.output
    assert thought.encrypted_content and (done.output_text, said.phase) == ("Hello", "commentary")
    assert (used.name, done.usage.input_tokens_details.cached_tokens) == ("history", 4)


def test_a_reply_goes_back_item_for_item_even_after_a_restart(daemon, provider, thread):
    second = call("history", {"query": "y"}, 1, "call_2")
    provider.script(
        say(UNSEEN, commentary("Looking."), LOOK_UP, second),
        say(THINK, commentary("Got it."), final("Done"), usage=billed(90, 9, cached=64)),
    )
    assert thread.turn()["text"] == "Got it.\n\nDone"
    thread = daemon.restart().on(thread)
    thread.turn()
    body = provider.last()
    assert kinds(body) == [
        *("user", "reasoning", "commentary", *["function_call"] * 2, *["function_call_output"] * 2),
        *("reasoning", "commentary", "final_answer", "user"),
    ]
    assert [item["content"][0]["text"] for item in body["input"][8:10]] == ["Got it.", "Done"]
    assert (body["prompt_cache_key"], body["store"]) == (thread.id, False)
    assert "reasoning" not in body and body["instructions"]
    assert thread.messages()[4]["reasoning"] == "Let me think."
    assert 64 in [each["cached_tokens"] for each in thread.rpc("usage/calls")["calls"]]


def test_reasoning_is_not_sent_without_the_item_that_followed_it(provider, thread):
    searched = delta(item={"type": "web_search_call"})
    provider.script(say(THINK, searched, final("Found"), THINK), say(THINK, " ", LOOK_UP))
    assert "web_search_call" in thread.turn()["warnings"][0]
    assert thread.turn()["status"] == "completed"
    assert "reasoning" not in kinds(provider.last())
    assert not any("id" in item for item in provider.last()["input"])


def test_reasoning_in_plain_text_goes_back_as_it_came(provider, thread):
    item = {"type": "reasoning", "content": [{"type": "reasoning_text", "text": "Plainly."}]}
    provider.script(say(delta(item=item), LOOK_UP))
    thread.turn()
    assert provider.last()["input"][1]["content"] == item["content"]
    assert thread.messages()[1]["reasoning"] == "Plainly."


def test_a_model_that_refuses_to_encrypt_is_sent_no_bare_reasoning(provider, thread):
    said = {"message": "Encrypted content is not supported with this model.", "param": "include"}
    provider.script(Failure(400, {"error": said}), say(THINK, LOOK_UP))
    assert thread.turn()["warnings"] == [] and "include" not in provider.last()
    assert kinds(provider.last()) == ["user", "function_call", "function_call_output"]


def test_reasoning_that_another_account_encrypted_is_dropped_and_the_phase_kept(provider, thread):
    provider.script(say(THINK, final("One")), say(THINK, final("Two")))
    thread.turn()
    provider.account = "another"
    assert thread.turn(options={"reasoning_effort": "low"})["warnings"] == []
    assert "could not be verified" in provider.refusals.pop()
    thread.turn()
    assert kinds(provider.last()) == [
        *("user", "final_answer", "user", "reasoning", "final_answer", "user")
    ]
    assert thread.reasons() == ["start", "repair"]


def test_an_error_that_points_at_an_item_names_our_message(provider, thread):
    calls = assistant("Reading.", ("a", "read", {}), ("b", "read", {}))
    ids = thread.append([user("Read"), calls, result("a", "fine"), result("b", "bad")])
    for index, message in [(0, 0), (1, 1), (3, 1), (4, 2), (5, 3)]:
        said = {"message": "Invalid value.", "param": f"input[{index}].output"}
        provider.script(Failure(400, {"error": said}))
        assert thread.turn()["error"]["message_id"] == ids[message]


@pytest.mark.parametrize("how", ["another provider", "another api"])
def test_a_thread_moves_among_the_formats_and_no_private_reasoning_follows(daemon, provider, how):
    tables = {f"by_{api}": {"base_url": provider.url, "api": api} for api in PRIVATE}
    thread = daemon.start(providers=tables).thread()
    sealed = delta(reasoning_details=[{"type": "reasoning.encrypted", "data": "opaque"}])
    for api in itertools.chain(*itertools.permutations(PRIVATE, 2)):
        if how == "another api":
            daemon.reload(lab={"api": api})
        else:
            thread("thread/update", model=f"by_{api}/big")
        provider.script(say(THINK, sealed, "Looking.", LOOK_UP), say(THINK, final("Done")))
        assert thread.turn()["text"] == "Done"
        assert [each for each, mark in PRIVATE.items() if mark in provider.raw[-1]] == [api]
        assert b'"items"' not in json.dumps(provider.last().get("messages")).encode()
    assert provider.raw[-1].count(b"Looking.") == 12


def test_the_openai_preset_takes_tools_to_a_model_that_chat_completions_refuses(daemon, provider):
    provider.several_system_messages, provider.more_fields = True, {"prompt_cache_key"}
    here = {"base_url": provider.url, "api_key_env": ""}
    thread = daemon.start(providers={"openai": here}).thread(model="openai/gpt-6-luna")
    hint = thread.turn()["error"]["hint"]
    assert 'api = "responses"' in hint and "repair" not in hint and provider.refusals.pop()
    daemon.reload(providers={"openai": {"api": "responses"}})
    provider.script(use(("history", {"query": "x"})), model="gpt-6-luna")
    assert thread.turn()["text"] == "ok"


def test_a_summary_is_asked_for_without_the_extras_that_are_for_turns(daemon, provider):
    provider.account = "verified"
    extras = {"reasoning": {"summary": "auto"}, "include": ["web_search_call.action.sources"]}
    thread = daemon.start(lab={"api": "responses", "extra_body": extras}).thread()
    thread.append(chatter(5))
    thread.turn(options={"reasoning_effort": "low", "max_output_tokens": 1})
    body = provider.last()
    assert (body["reasoning"], len(body["include"])) == ({"summary": "auto", "effort": "low"}, 2)
    assert thread.compact(keep_recent_tokens=0)["method"] == "summary"
    assert not {"reasoning", "prompt_cache_key"} & set(provider.last("small"))
    assert b"encrypted" not in provider.raw[-1]


def test_each_way_of_ending_early_is_retried_or_warned_of(provider, thread):
    failed = {"error": {"code": "server_error", "message": "Sorry"}}
    provider.script(say("half", failed), say("half", finish=None), "whole")
    assert thread.turn()["text"] == "whole"
    for finish, warning in [("length", "cut off"), ("content_filter", "refused")]:
        provider.script(say(UNSEEN, finish=finish))
        assert warning in thread.turn()["warnings"][0]
    provider.script(say({"error": {"code": "invalid_prompt", "message": "No"}}))
    assert thread.turn()["error"]["kind"] == "request_rejected"


def test_a_commentary_before_a_structured_answer_needs_no_correction(provider, thread):
    provider.script(say(commentary("Checking that."), final('{"a": 4}')))
    ended = thread.turn(options={"output_schema": {"type": "object"}})
    assert (ended["output"], len(provider.log)) == ({"a": 4}, 1)


def test_unknown_events_and_parts_and_an_answer_that_was_never_streamed():
    thought = {"type": "reasoning", "id": "rs_1", "summary": []}
    parts = [{"type": "output_text", "text": "Yes"}, {"type": "output_hologram"}]
    output = [thought, {"type": "message", "content": parts}]
    reader = ResponsesReader(Listener())
    for event in (
        {"type": "response.gadget.failed", "error": {"message": "A gadget broke"}},
        {"type": "response.output_item.done", "output_index": 0, "item": thought},
        {"type": "response.completed", "response": {"status": "completed", "output": output}},
    ):
        reader.feed(json.dumps(event))
    reply = reader.reply()
    assert reply.text == "Yes" and "output_hologram" in reply.warnings[0]
