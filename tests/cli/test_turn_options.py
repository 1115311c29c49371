"""`--option` and `--schema`."""

import json

import pytest

SCHEMA = {"type": "object", "required": ["city"], "properties": {"city": {"type": "string"}}}


def test_options_go_with_each_turn_and_stay_off_the_thread(process, provider):
    rpc = process.start()
    flags = ["--option", "temperature=0.2", "--option", "stop=42", "--option", "top-p = 1"]
    process.cli("chat", *flags, input="Hi\n/retry\n/edit Hello\n")
    process.cli("ask", "--resume", "--regenerate", *flags)
    sent = [(each["temperature"], each["stop"], each["top_p"]) for each in provider.requests()]
    assert sent == [(0.2, ["42"], 1)] * 4
    (thread,) = rpc("thread/list")["threads"]
    rpc.on(thread["thread_id"]).turn()
    assert "temperature" not in provider.last()


def test_with_a_schema_only_the_answer_that_fits_is_printed(rpc, provider, home, sessiond):
    (path := home / "place.json").write_text(json.dumps(SCHEMA), encoding="utf-16")
    provider.script("It is Lima.", '```json\n{"city": "Lima"}\n```')
    assert json.loads(sessiond("ask", "--schema", path, "Where?").out) == {"city": "Lima"}
    provider.script("Lima", "Still Lima")
    done = sessiond("ask", "--schema", path, "Where?", status=1)
    assert done.out == "" and "does not fit output_schema" in done.err


@pytest.mark.parametrize(
    ("flag", "given", "said"),
    [
        ("--option", "heat=1", "The names are temperature, top_p"),
        ("--option", "temperature", "NAME=VALUE"),
        ("--option", "temperature=0,5", "valid number"),
        ("--option", "temperature=9", "less than or equal to 2"),
        ("--schema", "{'type': 'object'}", "is not JSON"),
        ("--schema", "[]", "does not hold a JSON object"),
        ("--schema", '{"type": "objet"}', "objet"),
    ],
)
def test_a_mistake_is_named_and_leaves_no_thread(rpc, home, sessiond, flag, given, said):
    if flag == "--schema":
        (home / "schema.json").write_text(given)
        given = home / "schema.json"
    done = sessiond("ask", flag, given, "Hi", status=1 if flag == "--schema" else 2)
    assert said in done.err
    assert rpc("thread/list")["threads"] == []
