"""How providers fail, and how they stream."""

import json
from email.utils import formatdate

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sessiond.providers import errors
from sessiond.providers.formats.openai_chat_stream import ChatReader
from sessiond.providers.types import Listener
from tests.support.provider import Failure, Stream, call, delta, say
from tests.support.samples import data_folder


def assembled(chunks):
    assembler = ChatReader(Listener())
    for chunk in [*chunks, delta("stop")]:
        assembler.feed(json.dumps(chunk))
    return assembler.reply()


@pytest.mark.parametrize(
    "broken",
    [
        say("half", {"error": {"message": "upstream died", "code": 502}}),
        say("half", finish=None),
        say("half", b"data: <html>\n\n"),
        say("half", finish="error"),
    ],
    ids=["error event", "bare end", "not json", "finish reason"],
)
def test_a_stream_that_breaks_is_retried_and_its_text_reset(provider, rpc, broken):
    provider.script(broken, "whole")
    thread = rpc.thread().watched()
    assert thread.turn()["text"] == "whole"
    live = [(e["type"], e.get("offset")) for e in rpc.events if "seq" not in e]
    assert live == [
        ("text.delta", 0),
        ("text.reset", None),
        ("turn.retrying", None),
        ("text.delta", 0),
    ]


def test_retries_are_bounded_and_the_thread_goes_on(daemon, provider):
    thread = daemon.start(lab={"max_attempts": 2}).thread()
    provider.script(Failure(503), say("half", finish=None))
    ended = thread.turn()
    assert (ended["status"], ended["error"]["kind"]) == ("failed", "provider_unavailable")
    assert ended["error"]["retryable"] and len(provider.log) == 2
    assert thread.messages()[-1]["interrupted"]
    assert thread.turn()["status"] == "completed"


def test_a_short_wait_is_visible_and_can_be_cancelled(daemon, provider):
    rpc = daemon.start(lab={"retry_delay_s": 20})
    provider.script(Failure(429, headers={"retry-after": "30"}), Failure(500))
    turn_id = rpc.thread().watched().start()
    assert rpc.event("turn.retrying")["wait_s"] == 30
    daemon.clock.skip(30)
    assert 32 <= rpc.event("turn.retrying")["wait_s"] <= 48
    assert rpc("turn/cancel", turn_id=turn_id)["status"] == "cancelled"


def test_a_long_wait_fails_with_the_time(daemon, provider):
    rpc = daemon.start(lab={"max_retry_wait_s": 1})
    in_three_hours = formatdate(daemon.clock.now() / 1000 + 3 * 3600, usegmt=True)
    for retry_after in ("2", "10800", in_three_hours):
        provider.script(Failure(429, headers={"retry-after": retry_after}))
        error = rpc.thread().turn()["error"]
        assert error["kind"] == "rate_limited" and error["retry_at"] in error["message"]
    assert len(provider.log) == 3


def test_keep_alives_without_progress_end_the_call_and_it_is_retried(daemon, provider):
    def keep_alives():
        while not stop.wait(0.02):
            yield b": still here\n\n"
            yield delta(content="")

    stop = provider.gate()
    provider.script(Stream(keep_alives()))
    provider.defaults["big"] = "awake"
    assert daemon.start(lab={"stall_timeout_s": 0.5}).thread().turn()["text"] == "awake"


def test_a_server_that_is_down_is_named(daemon, provider):
    rpc = daemon.start()
    provider.close()
    assert provider.url.split("/")[2] in rpc.thread().turn()["error"]["message"]


def test_the_key_is_read_only_when_needed_and_never_shown(daemon, provider, monkeypatch, caplog):
    thread = daemon.start(lab={"api_key_env": "LAB_KEY"}).thread()
    assert "LAB_KEY" in thread.turn()["error"]["hint"] and provider.log == []
    monkeypatch.setenv("LAB_KEY", "made-up-for-this-test")
    provider.script(Failure(401, {"error": {"message": "Bad key made-up-for-this-test"}}))
    ended = thread.turn()
    assert provider.headers[0]["authorization"] == "Bearer made-up-for-this-test"
    assert "401: Bad key" in ended["error"]["message"] and len(provider.log) == 1
    assert "made-up" not in json.dumps(ended) + caplog.text


def test_cost_comes_from_the_provider_or_from_prices_and_is_otherwise_unknown(daemon, provider):
    usage = {"prompt_tokens": 1000, "completion_tokens": 100, "prompt_cache_hit_tokens": 800}
    prices = {"input_price": 2.0, "cached_price": 0.5, "output_price": 10.0}
    thread = daemon.start(lab={"models": {"big": prices}}).thread()
    provider.script(say("a", usage=usage), say("b", usage=usage | {"cost": 0.5}), "c")
    assert [thread.turn()["usage"]["cost"] for _ in range(3)] == [0.0018, 0.5, None]


def test_system_messages_are_separate_only_where_the_profile_allows(daemon, provider):
    provider.several_system_messages = True
    tiers = {"stable": "S", "context": "C", "volatile": "V"}
    for several, expected in [(False, ["S\n\nC\n\nV"]), (True, ["S", "C", "V"])]:
        config = {
            "lab": {"several_system_messages": several},
            "agent": {"instructions": tiers, "guidance": False},
        }
        daemon.restart(**config).thread().turn()
        assert [m["content"] for m in provider.last()["messages"][:-1]] == expected


def test_a_server_that_does_not_stream_is_understood(provider, rpc):
    whole = {"choices": [{"message": {"content": "all at once"}, "finish_reason": "stop"}]}
    provider.script(Failure(200, whole))
    assert rpc.thread().turn()["text"] == "all at once"


def test_reasoning_streams_apart_from_the_text(provider, rpc):
    provider.script(say(delta(reasoning_content="hmm"), "yes"))
    assert rpc.thread().watched().turn()["text"] == "yes"
    assert rpc.event("reasoning.delta")["text"] == "hmm"


@given(
    calls=st.lists(
        st.tuples(
            st.sampled_from("ab"), st.dictionaries(st.text("xy{", max_size=3), st.integers())
        ),
        min_size=1,
        max_size=4,
    ),
    index=st.sampled_from(["counted", "zero", "absent"]),
    with_ids=st.booleans(),
    step=st.integers(1, 50),
)
def test_calls_stay_apart_whatever_the_server_does_with_index_and_id(calls, index, with_ids, step):
    chunks = []
    for number, (name, arguments) in enumerate(calls):
        text, at = json.dumps(arguments), {"counted": number, "zero": 0, "absent": None}[index]
        chunks.append(call(name, text[:step], at, f"id{number}" if with_ids else None))
        chunks += [call(None, text[i : i + step], at, None) for i in range(step, len(text), step)]
    made = assembled(chunks).calls
    assert [(each.name, each.parsed_arguments()) for each in made] == calls
    assert len({each.id for each in made}) == len(calls)


def test_interleaved_calls_and_repeated_names_are_assembled():
    chunks = [call("a", '{"x"', 0, "i"), call("b", "{", 1, "j"), call("a", ":1}", 0, "i")]
    made = assembled([*chunks, call("b", "}", 1, None)]).calls
    assert [(each.name, each.arguments) for each in made] == [("a", '{"x":1}'), ("b", "{}")]


def test_an_emoji_split_across_chunks_is_joined():
    assert assembled([delta(content="a\ud83d"), delta(content="\ude00b")]).text == "a😀b"


def test_streams_captured_from_llama_cpp_are_understood():
    folder, replies = data_folder("streams"), []
    for name in ("chat_text.sse", "chat_tool_call.sse"):
        assembler = ChatReader(Listener())
        for line in (folder / name).read_text().splitlines():
            assembler.feed(line.removeprefix("data: "))
        replies.append(assembler.reply())
    assert replies[0].text.startswith("The capital of France")
    assert "city" in replies[1].calls[0].parsed_arguments()
    overflow = errors.from_response(400, (folder / "overflow.json").read_text(), None, 0)
    assert (overflow.kind, overflow.details) == ("context_overflow", {"context_window": 2048})
