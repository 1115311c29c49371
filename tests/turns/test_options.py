"""Options on an agent, a thread and a turn, and what becomes of those that a model refuses."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sessiond.protocol.options import Options, nearest
from tests.support.provider import Failure, call, delta, refusal, say, use
from tests.support.samples import PLAIN_OPTIONS, chatter, tool, tool_names

EVERYTHING = PLAIN_OPTIONS | {"tool_choice": "files.read"}
AS_SENT = {
    "openai": {
        "max_tokens": 99,
        "stop": ["END"],
        "seed": 7,
        "reasoning_effort": "high",
        "tool_choice": {"type": "function", "function": {"name": "files_read"}},
        "parallel_tool_calls": False,
    },
    "anthropic": {
        "max_tokens": 99,
        "stop_sequences": ["END"],
        "output_config": {"effort": "high"},
        "tool_choice": {"type": "tool", "name": "files_read", "disable_parallel_tool_use": True},
    },
    "responses": {
        "max_output_tokens": 99,
        "reasoning": {"effort": "high"},
        "tool_choice": {"type": "function", "name": "files_read"},
        "parallel_tool_calls": False,
    },
}
LACKED = {"openai": [], "anthropic": ["seed"], "responses": ["stop", "seed"]}


def sampling(request):
    return {name: request[name] for name in ("temperature", "top_p", "seed") if name in request}


@pytest.mark.parametrize("api", AS_SENT)
def test_each_format_gets_each_option_by_its_own_name_or_warns(daemon, provider, api):
    thread = daemon.start(lab={"api": api}).thread(tools=[tool("files.read")])
    no_call, *warnings = thread.turn(options=EVERYTHING)["warnings"]
    assert "made none" in no_call
    wanted = AS_SENT[api] | {"temperature": 0.2, "top_p": 0.9}
    assert {name: provider.last().get(name) for name in wanted} == wanted
    assert warnings == [
        f"lab/big does not take this {name}, so it was left out." for name in LACKED[api]
    ]


@pytest.mark.both_engines
def test_the_nearest_option_wins_key_by_key_and_none_opens_a_generation(daemon, provider):
    agent = {"options": {"temperature": 0.1, "top_p": 0.1, "seed": 1}}
    thread = daemon.start(agent=agent).thread(options={"top_p": 0.2, "seed": 2})
    thread.turn(options={"seed": 3})
    assert sampling(provider.last()) == {"temperature": 0.1, "top_p": 0.2, "seed": 3}
    thread.turn(options={"temperature": None})
    assert sampling(provider.last()) == {"top_p": 0.2, "seed": 2}
    assert thread("thread/update", options={"top_p": None})["options"] == {"top_p": None}
    thread = daemon.restart().on(thread)
    assert sampling(thread.request()) == {"temperature": 0.1, "seed": 1}
    assert thread("thread/fork")["options"] == {"top_p": None}
    assert thread("thread/update", options=None)["options"] == {}
    assert thread.reasons() == ["start"]


def test_an_edit_and_a_regeneration_take_options_and_a_model(provider, rpc):
    thread = rpc.thread()
    thread.turn(options={"seed": 1})
    for method, more in (("turn/edit", {"text": "again"}), ("turn/regenerate", {})):
        turn_id = thread(method, options={"top_p": 0.5}, model="lab/other", **more)["turn_id"]
        assert rpc("turn/wait", turn_id=turn_id)["model"] == "lab/other"
        assert sampling(provider.last("other")) == {"top_p": 0.5}
    assert thread.turn()["model"] == "lab/big" and thread("thread/get")["model"] is None


@pytest.mark.both_engines
def test_options_survive_the_queue_and_a_kill(process, provider):
    thread = process.start().thread(tools=[tool("clock")]).watched()
    provider.script(use(("clock", {})))
    waiting = thread.start(options={"seed": 1, "tool_choice": "required"})
    queued = thread.start(options={"seed": 2}, model="lab/other")
    call_id = thread.rpc.event("tool.requested")["call_id"]
    process.kill()
    rpc = process.start()
    rpc("tool/respond", call_id=call_id, output="10:15")
    assert rpc("turn/wait", turn_id=waiting)["model"] == "lab/big"
    assert rpc("turn/wait", turn_id=queued)["model"] == "lab/other"
    sent = [(body["seed"], body.get("tool_choice")) for body in provider.log]
    assert sent == [(1, "required"), (1, None), (2, None)]


def test_a_message_with_other_options_queues_rather_than_steers(provider, rpc):
    provider.script(say(gate := provider.gate(), "first"))
    thread = rpc.thread()
    running = thread.start(options={"seed": 1})
    gate.reached()
    assert thread.start("same", options={"seed": 1}, on_busy="steer") == running
    other = thread.start("other", options={"seed": 2}, on_busy="steer")
    gate.set()
    rpc("turn/wait", turn_id=other)
    assert other != running and [body["seed"] for body in provider.log] == [1, 1, 2]


def test_a_forced_tool_binds_only_the_first_call_and_must_exist(provider, rpc):
    forced = {"type": "function", "function": {"name": "history"}}
    thread = rpc.thread(options={"tool_choice": forced})
    provider.script(use(("history", {"query": "x"})))
    assert thread.turn()["warnings"] == []
    assert [body.get("tool_choice") for body in provider.log] == [forced, None]
    (warning,) = thread.turn(options={"tool_choice": "absent"})["warnings"]
    assert "tool_choice" in warning and "tool_choice" not in provider.last()
    assert thread.turn()["warnings"] == [
        "tool_choice asked for a tool call, but the model made none."
    ]


def test_no_tool_runs_under_tool_choice_none_even_if_the_server_ignores_it(provider, rpc):
    provider.script(say("Done", call("memory", {"action": "remember", "text": "Has a cat"})))
    ended = rpc.thread().turn(options={"tool_choice": "none"})
    assert (ended["text"], len(provider.log)) == ("Done", 1) and "not run" in ended["warnings"][0]
    assert rpc("memory/list")["memories"] == []


def test_refused_options_are_left_out_with_a_warning_and_not_sent_again(daemon, provider):
    def strict(body):
        if "temperature" in body:
            return refusal(400, "Only the default (1) value is supported.", param="temperature")
        return (
            refusal(400, "Argument not supported on this model: stop") if "stop" in body else "ok"
        )

    provider.defaults["big"] = strict
    thread = daemon.start().thread(options={"temperature": 0.3, "stop": ["x"], "seed": 1})
    for requests in (3, 4):
        ended = thread.turn()
        assert (ended["status"], len(provider.log)) == ("completed", requests)
        assert ["temperature" in ended["warnings"][0], "stop" in ended["warnings"][1]] == [True] * 2
    assert sampling(provider.last()) == sampling(thread.request()) == {"seed": 1}
    assert len(thread.rpc("usage/calls")["calls"]) == 2


def test_an_option_that_was_blamed_wrongly_is_sent_next_time(provider, rpc):
    provider.script(*[refusal(400, "Your question on body temperature was blocked.")] * 2)
    thread = rpc.thread(options={"temperature": 0.3})
    assert thread.turn()["error"]["kind"] == "request_rejected"
    assert thread.turn()["warnings"] == [] and provider.last()["temperature"] == 0.3


def test_the_profile_renames_lowers_and_withholds_options(daemon, provider):
    provider.more_fields = {"random_seed"}
    lab = {"seed_field": "random_seed", "output_limit": 50}
    lab["unsupported_options"] = ["top_p", "stream_usage"]
    options = {"seed": 1, "top_p": 0.5, "max_output_tokens": 99}
    withheld, lowered = daemon.start(lab=lab).thread().turn(options=options)["warnings"]
    (sent,) = provider.log
    assert (sent["random_seed"], sent["max_tokens"]) == (1, 50)
    assert not {"top_p", "stream_options", "seed"} & set(sent)
    assert "top_p" in withheld and "lowered to 50" in lowered


def test_what_shapes_answers_stays_with_turns_and_an_option_beats_extra_body(daemon, provider):
    provider.more_fields = {"user"}
    extras = {"response_format": {"type": "json_object"}, "temperature": 1.9, "user": "me"}
    rpc = daemon.start(lab={"extra_body": extras}, agent={"options": {"stop": "\n"}})
    thread = rpc.thread(options={"temperature": 0.1})
    thread.append(chatter(5))
    thread.turn()
    assert extras | {"temperature": 0.1} == {name: provider.last()[name] for name in extras}
    assert provider.raw[-1].count(b'"temperature"') == 1
    assert thread.compact(keep_recent_tokens=0)["method"] == "summary"
    assert {"stop", *extras} & set(provider.last("small")) == {"user"}


def test_a_summarizer_that_thinks_gets_its_lowest_effort_and_room(daemon, provider):
    def thinker(body):
        if (effort := body.get("reasoning_effort")) in ("none", "minimal"):
            return refusal(400, f"'reasoning_effort' does not support '{effort}' with this model.")
        return "## Goal\nThought out." if effort else say(delta(reasoning="Hm"), finish="length")

    provider.defaults["small"] = thinker
    rpc = daemon.start()
    for _ in range(2):
        thread = rpc.thread()
        thread.append(chatter(5))
        assert thread.compact(keep_recent_tokens=0)["method"] == "summary"
    asked = [(b.get("reasoning_effort"), b["max_tokens"]) for b in provider.requests("small")]
    assert asked == [(None, 2000), *((e, 6096) for e in ("none", "minimal", "low", "low"))]
    assert len(rpc("usage/calls")["calls"]) == 3

    thread = daemon.restart(lab={"thinks": True}).thread()
    thread.append(chatter(5))
    thread.compact(keep_recent_tokens=0)
    assert provider.requests("small")[5]["reasoning_effort"] == "none"


def test_a_turn_says_when_it_had_to_trim_for_want_of_a_summary(daemon, provider):
    provider.defaults["small"] = Failure(401)
    thread = daemon.start(lab={"context_window": 4000}).thread()
    thread.append(chatter(40))
    assert "trimmed with no summary" in thread.turn()["warnings"][0]


def test_every_attempt_that_stalls_is_accounted_in_a_turn_and_in_the_background(daemon, provider):
    lab = {"stall_timeout_s": 0.3, "input_price": 1.0, "output_price": 1.0}
    thread = daemon.start(lab=lab).thread()
    thread.append(chatter(5))
    provider.script(say(provider.gate()))
    provider.script(say(provider.gate()), model="small")
    thread.turn()
    thread.compact(keep_recent_tokens=0)
    calls = thread.rpc("usage/calls")["calls"]
    assert len(calls) == len(provider.log)
    assert {each["purpose"] for each in calls if each["cost"]} == {"turn", "summary"}


def test_a_model_that_turns_out_to_take_no_tools_goes_on_and_says_so(daemon, provider):
    def toolless(body):
        if "tools" in body:
            return refusal(400, "registry.ollama.ai/library/gemma3:1b does not support tools")
        wants = "clock" in body["messages"][0]["content"] and len(body["messages"]) == 2
        return "<tool_call>clock()</tool_call>" if wants else "ok"

    provider.defaults["big"] = toolless
    rpc = daemon.start()
    plain = rpc.thread()
    assert "no built-in ones" in plain.turn()["warnings"][0] and plain.turn()["warnings"] == []
    turn_id = rpc.thread(tools=[tool("clock")]).watched().start()
    rpc("tool/respond", call_id=rpc.event("tool.requested")["call_id"], output="10:15")
    ended = rpc("turn/wait", turn_id=turn_id)
    assert ended["text"] == "ok" and "python dialect" in ended["warnings"][0]
    assert sum(bool(tool_names(body)) for body in provider.log) == 1


def test_an_apps_tools_are_not_dropped_in_silence_for_a_model_set_to_have_none(daemon):
    ended = daemon.start(lab={"tools": False}).thread(tools=[tool("clock")]).turn()
    assert "tool_dialect" in ended["warnings"][0]


def test_a_call_written_as_text_under_native_tools_is_run_or_warned_of(provider, rpc):
    block = f"<tool_call>{json.dumps({'name': 'history', 'arguments': {'query': 'x'}})}</tool_call>"
    provider.script(f"Looking.\n{block}", "Found.")
    thread = rpc.thread()
    assert "was run" in thread.turn()["warnings"][0]
    written = thread.messages()[1]
    assert (written["text"], written["tool_calls"][0]["name"]) == ("Looking.", "history")
    for text, warns in [
        (f"The page said {block} and more.", True),
        ("<tool_call><function=history></function></tool_call>", True),
        (f"It looks like `{block}`", False),
    ]:
        provider.script(text)
        ended = thread.turn()
        assert ended["text"] == text and ("could not be run" in str(ended["warnings"])) == warns


def test_bad_options_are_refused_with_their_name(rpc):
    thread = rpc.thread()
    for options, named in [
        ({"temprature": 1}, "`temperature`"),
        ({"temperature": "hot"}, "options.temperature"),
        ({"reasoning_effort": "lots"}, "'medium'"),
        ({"tool_choice": {"type": "any"}}, "options.tool_choice"),
        ({"stop": [""]}, "options.stop"),
    ]:
        error = thread.error("turn/start", text="hi", options=options)
        assert named in error.message + error.data["hint"]
    assert thread.error("turn/start", text="hi", model="nobody/big").kind == "invalid_params"
    assert thread.messages() == []


@given(
    st.lists(
        st.dictionaries(
            st.sampled_from(["seed", "max_output_tokens"]), st.none() | st.integers(1, 9)
        )
    )
)
def test_merged_options_are_those_of_the_nearest_layer_that_names_each(layers):
    merged = nearest(*(Options(**layer).chosen() for layer in layers))
    for name in ("seed", "max_output_tokens"):
        assert merged.get(name) == next((each[name] for each in layers[::-1] if name in each), None)
    assert None not in merged.values()
