"""A turn goes on with its agent's next model after an outage, and names who wrote what."""

import pytest

from sessiond import ConfigError
from tests.support.provider import Failure, delta, say, use
from tests.support.samples import chatter, tool


@pytest.fixture
def spare(daemon, provider):
    """The default agent falls back to a provider of another format, then to a third model."""
    other = {"base_url": provider.url, "api": "anthropic", "context_window": 4000}
    daemon.configure(
        providers={"other": other | {"retry_delay_s": 0.01}},
        agent={"fallback_models": ["other/spare", "lab/last"]},
    )
    return daemon


@pytest.mark.both_engines
def test_an_outage_in_the_middle_of_a_turn_changes_the_model_for_that_turn(spare, provider):
    thread = spare.start().thread(options={"max_output_tokens": 77}).watched()
    provider.script(use(("history", {"query": "x"})), Failure(503), say("half", finish=None))
    provider.script(say(delta(reasoning_content="Hm"), "From the spare"), model="spare")
    ended = thread.turn()
    assert (ended["text"], ended["model"]) == ("From the spare", "other/spare")
    assert ended["warnings"] == [
        "lab/big failed (provider_unavailable), so the turn went on with other/spare."
    ]
    assert provider.last("spare")["max_tokens"] == 77
    thread.rpc.event("text.reset")
    assert thread.rpc.event("turn.retrying", model="other/spare")["wait_s"] == 0
    assert thread.turn()["model"] == "lab/big"

    thread = spare.restart().on(thread)
    writers = [message["model"] for message in thread.messages()]
    assert writers == [None, "lab/big", None, "other/spare", None, "lab/big"]
    assert [turn["model"] for turn in thread("thread/turns")["turns"]] == ["other/spare", "lab/big"]
    billed = [each["model"] for each in thread.rpc("usage/calls")["calls"]]
    assert billed == ["lab/big", "other/spare", "lab/big", "lab/big"]


def test_a_rate_limit_is_not_waited_out_while_another_model_is_left(spare, provider):
    provider.script(Failure(429, headers={"retry-after": "30"}))
    provider.defaults["spare"] = provider.defaults["last"] = Failure(500)
    ended = spare.start().thread().turn()
    assert [body["model"] for body in provider.log] == ["big", *["spare"] * 2, *["last"] * 4]
    assert (ended["status"], ended["model"], len(ended["warnings"])) == ("failed", "lab/last", 2)


def test_attempts_that_the_user_set_are_all_made_first(spare, provider):
    provider.script(Failure(500), Failure(500), "Third time")
    assert spare.start(lab={"max_attempts": 3}).thread().turn()["model"] == "lab/big"


def test_no_refusal_leads_to_another_model(spare, provider):
    rpc = spare.start()
    no_credit = Failure(429, {"error": {"code": "insufficient_quota", "message": "No credit"}})
    for refusal in (*map(Failure, (400, 401, 403, 404)), no_credit, say(finish="content_filter")):
        provider.script(refusal)
        assert rpc.thread().turn()["model"] == "lab/big"
    assert len(provider.requests()) == len(provider.log) == 6


def test_a_fallback_with_a_smaller_window_compacts_with_the_threads_own_summarizer(spare, provider):
    thread = spare.start().thread()
    thread.append(chatter(40))
    provider.defaults["big"] = Failure(503)
    assert thread.turn()["model"] == "other/spare"
    calls = thread.rpc("usage/calls")["calls"]
    assert {each["model"] for each in calls if each["purpose"] == "summary"} == {"lab/small"}


def test_an_agent_with_the_default_model_has_its_fallbacks_too(spare, provider):
    rpc = spare.start(agents={"heir": {}, "own": {"model": "lab/big"}})
    provider.defaults["big"] = Failure(503)
    statuses = [rpc.thread(agent=name).turn()["status"] for name in ("heir", "own")]
    assert statuses == ["completed", "failed"]


@pytest.mark.parametrize("name", ["nobody/big", "big", "decision/rule"])
def test_a_bad_fallback_is_found_before_it_is_needed(daemon, name):
    with pytest.raises(ConfigError, match=r"agents\.default"):
        daemon.start(agent={"fallback_models": [name]})


def test_the_command_line_says_which_model_took_over(spare, provider, sessiond):
    rpc = spare.start()
    provider.script(Failure(429, headers={"retry-after": "30"}))
    done = sessiond("ask", "Hello")
    assert "(rate limited; going on with other/spare)" in done.err
    (thread,) = rpc("thread/list")["threads"]
    assert " other/spare\n" in sessiond("thread", "show", thread["thread_id"]).out


def test_moderation_is_a_refusal_under_any_status_unless_it_is_down(spare, provider):
    rpc = spare.start()
    for step in (
        say({"error": {"code": None, "message": "It was flagged by our moderation system."}}),
        say({"error": {"code": "data_inspection_failed", "message": "No"}}),
        say({"error": {"code": "model_not_found", "message": "No"}}),
        Failure(502, {"error": {"message": "Output blocked by content filtering policy"}}),
    ):
        provider.script(step)
        assert rpc.thread().turn()["status"] == "failed"
    assert len(provider.log) == 4
    provider.script(*[Failure(503, {"error": {"message": "Moderation is unavailable"}})] * 2)
    assert rpc.thread().turn()["model"] == "other/spare"


def test_a_request_over_the_minutes_tokens_falls_back_rather_than_folds(spare, provider):
    (thread := spare.start().thread()).append(chatter(4))
    provider.script(Failure(413, {"error": {"message": "TPM", "code": "rate_limit_exceeded"}}))
    assert thread.turn()["model"] == "other/spare" and "compact" not in thread.reasons()


def test_a_fallback_with_no_key_is_passed_over(spare, provider):
    rpc = spare.start(providers={"other": {"api_key_env": "NO_SUCH_KEY"}})
    provider.script(Failure(503), Failure(503))
    ended = rpc.thread().turn()
    assert ended["model"] == "lab/last" and "other/spare failed" in ended["warnings"][1]


def test_a_fallback_summarizes_with_its_own_providers_summarizer(spare, provider):
    rpc = spare.start(
        providers={"other": {"summarizer_model": "cheap"}}, context={"summarizer_model": ""}
    )
    (thread := rpc.thread()).append(chatter(60))
    provider.script(Failure(503), Failure(503))
    assert thread.turn()["model"] == "other/spare"
    assert provider.requests("cheap") and len(provider.requests("big")) == 2


def test_a_turn_that_outlives_a_restart_still_names_its_fallback(spare, provider):
    thread = spare.start().thread(tools=[tool("clock")]).watched()
    provider.script(Failure(503), Failure(503))
    provider.script(use(("clock", {})), model="spare")
    turn_id, call_id = thread.start(), thread.rpc.event("tool.requested")["call_id"]
    (rpc := spare.restart())("tool/respond", call_id=call_id, output="Noon")
    assert "other/spare" in rpc("turn/wait", turn_id=turn_id)["warnings"][0]
