"""`sessiond eval`, on the example cases."""

import json
import sys

from examples import helpdesk
from tests.support.daemons import ROOT
from tests.support.provider import Failure, use
from tests.support.samples import chosen, typed

EVALS = ROOT / "examples" / "evals"
GAME = f"--environment='{sys.executable}' '{ROOT}/examples/helpdesk.py'"


def test_prompt_cases(provider, rpc, sessiond):
    look = use(("weather", {"city": "Bergen"}))
    provider.script(look, lambda body: body["messages"][-1]["content"], look, "Bergen")
    lines = sessiond("eval", EVALS / "prompts.jsonl", status=1).out.splitlines()
    assert lines[1:] == [
        "looks it up\tpassed",
        "knows it already\tcalled weather, did not say 'Oslo'",
        "1 of 2 passed; cost unknown",
    ]
    assert rpc("thread/list", all_identities=True)["threads"] == []


def test_rail_cases_give_precision_and_recall_by_threshold(daemon, provider, sessiond, home):
    odds = [(True, 0.95), (True, 0.4), (False, 0.6), (False, 0.0), (True, None)]
    cases = [json.dumps({"rail": "guard", "state": str(p), "flag": flag}) for flag, p in odds]
    (home / "cases").write_text("\r\n\r\n".join(cases), encoding="utf-8-sig")
    provider.decide = lambda state, _: Failure(401) if state == "None" else {"noul": float(state)}
    daemon.deciding().start()
    done = sessiond("eval", home / "cases", "--json", status=1)
    rows = {row["threshold"]: (row["precision"], row["recall"]) for row in done.json["thresholds"]}
    assert (rows[0.3], rows[0.5], rows[0.9]) == ((0.667, 1), (0.5, 0.5), (1, 0.5))
    assert "1 rail case got no answer" in done.err
    assert "guard\t0.5" in sessiond("eval", EVALS / "pages.jsonl", "--model=decision/random").out


def test_one_environment_is_played_with_only_the_model_swapped(daemon, provider, sessiond, home):
    def right_desk(text):
        return next(desk for desk, texts in helpdesk.MESSAGES.items() if text in texts)

    def chat(body):
        seen = json.JSONDecoder().raw_decode(typed(body))[0]
        return use(("act", {"choice": "billing"})) if "options" in seen else "Done"

    provider.decide = lambda state, question: chosen(right_desk(state), question)
    provider.defaults["big"] = chat
    daemon.deciding(input_price=1.0).start()
    (home / "cases").write_text('{"seed": 3}')
    knowing, billing = (
        sessiond("eval", home / "cases", GAME, "--json", f"--model={model}").json["games"][0]
        for model in ("decision/default", "lab/big")
    )
    assert (knowing["score"], knowing["steps"], round(knowing["cost"], 6)) == (10, 10, 0.0009)
    assert billing["score"] < 6 and (billing["steps"], billing["status"]) == (10, "completed")


def test_a_mistake_in_the_file_is_named_before_anything_runs(provider, rpc, sessiond, home):
    good = '{"prompt": "hi", "must_say": ["ok"]}'
    for line, said in [
        ("{", "not JSON"),
        ("3", "not an object"),
        ('{"prompt": "hi"}', "must_call"),
        ('{"rail": "guard", "state": "x", "flag": "yes"}', "flag"),
        ('{"prompt": "hi", "tools": [{}], "must_say": ["ok"]}', "tools"),
        ('{"prompt": "hi", "must_not_call": ["memroy"]}', "not a tool"),
    ]:
        (home / "cases").write_text(f"{good}\n{line}")
        error = sessiond("eval", home / "cases", status=1).err
        assert "line 2" in error and said in error
    assert not provider.log
