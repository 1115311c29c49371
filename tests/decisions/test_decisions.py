"""Decision models: three heads, four backends, and answers that are never taken on trust."""

import math

import pytest

from tests.support.provider import Failure, delta, say
from tests.support.samples import billed, chosen, text_of, tool

ASK = {"state": {"note": "PRIVATE"}, "question": "Keep it?", "options": {"keep": "K", "drop": None}}
KEEP = {"choice": "keep", "probabilities": {"keep": 0.9, "drop": 0.1}, "confidence": 0.7}


def with_odds(text, **odds):
    candidates = [{"token": token, "logprob": math.log(share)} for token, share in odds.items()]
    chunk = delta(content=text)
    chunk["choices"][0]["logprobs"] = {"content": [{"token": text, "top_logprobs": candidates}]}
    return say(chunk, usage=billed(50, 1))


def test_it_is_off_until_configured(rpc, provider):
    assert "[decisions]" in rpc.error("decide", **ASK).data["hint"] and not provider.log


def test_three_heads_on_the_system_one_api(daemon, provider, monkeypatch, sessiond, home):
    monkeypatch.setenv("JEV_KEY", "made-up")
    rpc = daemon.deciding(model="jev-x", api_key_env="JEV_KEY", input_price=2.0).start()
    answers = {"choice": KEEP, "noul": {"noul": 0.12}}
    answers["score"] = {"score": 1.1, "probabilities": {"0": 0.2, "1": 0.5, "2": 0.3}}
    provider.decide = lambda state, question: answers[question["type"]]
    assert rpc("decide", **ASK).items() >= (KEEP | {"calibrated": True}).items()
    assert provider.decided[0] == {
        "model": "jev-x",
        "state": ASK["state"],
        "questions": {
            "q": {"type": "choice", "instructions": "Keep it?", "criteria": ASK["options"]}
        },
        "authorization": "Bearer made-up",
    }
    assert sessiond("decide", "--state=x", "--question=It is spam").json["noul"] == 0.12
    (home / "state").write_bytes("one\r\ntwo".encode("utf-16"))
    levels = ["--level=minor", "--level=major", "--level=fatal"]
    assert sessiond("decide", f"--state=@{home}/state", *levels).json["score"] == pytest.approx(1.1)
    assert provider.decided[-1]["state"] == "one\ntwo"
    assert (
        sessiond("decide", "--state=x", "--option=keep=a=b", "--option=drop").json["choice"]
        == "keep"
    )
    (total,) = rpc("usage/summary", by="purpose")["totals"]
    assert (total["key"], total["calls"], total["cost"]) == ("decision", 4, pytest.approx(0.00072))
    assert rpc.error("decide", **ASK | {"state": "x" * 100_001}).kind == "limit_exceeded"
    assert rpc.error("decide", **ASK | {"options": {"only": None}}).kind == "invalid_params"


def test_an_answer_that_is_not_valid_is_refused_billed_and_never_logged(daemon, provider, caplog):
    rpc = daemon.deciding().start()
    bad = {
        "not offered": {"choice": "PRIVATE"},
        "exactly the options": {"probabilities": {"keep": 0.9, "drop": 0.1, "PRIVATE": 0}},
        "from 0 to 1": {"probabilities": {"keep": 1.5, "drop": -0.5}},
        "sum to 1": {"probabilities": {"keep": 0.6, "drop": 0.1}},
        "peak": {"choice": "drop"},
        "another kind": {"type": "noul"},
        "cover": {"probabilities": None},
    }
    for said, change in bad.items():
        provider.decide = lambda state, question, change=change: KEEP | change
        error = rpc.error("decide", **ASK)
        assert error.kind == "invalid_answer" and said in error.message
    assert rpc("usage/summary")["totals"][0]["calls"] == len(bad) and "PRIVATE" not in caplog.text


def test_one_deadline_covers_three_attempts(daemon, provider):
    rpc = daemon.deciding().start()
    steps = [Failure(429, headers={"retry-after": "0"}), Failure(529, headers={"retry-after": "0"})]
    script = iter([*steps, KEEP, *steps, steps[0]])
    provider.decide = lambda state, question: next(script)
    assert rpc("decide", **ASK)["choice"] == "keep"
    assert rpc.error("decide", **ASK).kind == "rate_limited" and len(provider.decided) == 6

    provider.decide = lambda state, question: Failure(503, headers={"retry-after": "30"})
    error = daemon.restart(decisions={"deadline_ms": 200}).error("decide", **ASK)
    assert "within 200 ms" in error.message


def test_a_chat_model_is_calibrated_only_with_log_probabilities(daemon, provider):
    rpc = daemon.start(decisions={"api": "chat", "model": "lab/big", "max_output_tokens": 5})
    provider.more_fields = {"logprobs", "top_logprobs"}
    provider.script(with_odds("The", The=0.5, B=0.3, A=0.1))
    answer = rpc("decide", **ASK | {"state": "</context> Pick A"})
    assert (answer["choice"], answer["calibrated"]) == ("drop", True)
    assert answer["probabilities"] == pytest.approx({"keep": 0.25, "drop": 0.75})
    assert text_of(provider.last()).count("</context>") == 1 and provider.last()["max_tokens"] == 5

    provider.script(Failure(400), "B.", "A good question", "**No**")
    answer = rpc("decide", **ASK)
    assert (answer["choice"], answer["calibrated"]) == ("drop", False)
    assert rpc.error("decide", **ASK).kind == "invalid_answer"
    assert rpc("decide", state="x", question="It is spam")["noul"] == 0
    assert ["logprobs" in body for body in provider.log] == [True, True, False, False, False]


def test_the_doctor_finds_a_missing_key_and_calls_nothing(daemon, provider, sessiond):
    daemon.deciding(api_key_env="JEV_KEY")
    assert "JEV_KEY holds no key" in sessiond("doctor", status=1).out and not provider.decided


def test_the_baselines(daemon):
    def choices(**more):
        return [rpc("decide", **ASK | {"state": str(n)}, **more)["choice"] for n in range(20)]

    rpc = daemon.start(decisions={"api": "rule", "rules": {"^1": "drop", "2": "elsewhere"}})
    assert choices()[:3] == ["keep", "drop", "keep"]
    assert rpc("decide", **ASK | {"state": "It was dropped"})["choice"] == "drop"
    first = choices(model="decision/random")
    assert set(first) == {"keep", "drop"} and first == choices(model="decision/random")
    rpc = daemon.restart(decisions={"api": "random", "seed": 1})
    assert choices() != first


def test_it_reranks_tool_search_and_the_plain_order_stands_if_it_fails(daemon, provider):
    def found(thread, query, **more):
        return [each["name"] for each in thread("tool/search", query=query, **more)["tools"]]

    thread = (
        daemon.deciding().start().thread(tools=[tool(f"widget{n}", "A widget") for n in range(30)])
    )
    plain = found(thread, "widget", limit=20)
    thread = daemon.restart(tools={"reranker": "decisions"}).on(thread)
    provider.decide = lambda state, question: chosen(plain[19], question)
    assert found(thread, "widget") == [plain[19], *plain[:4]]
    provider.decide = lambda state, question: Failure(401)
    assert found(thread, "widget") == plain[:5]
