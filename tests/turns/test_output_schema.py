"""Answers that must fit a JSON Schema, in a turn and in `model/complete`."""

import json

import pytest
from pydantic import BaseModel, Field, field_validator

from sessiond import Client, ProviderError
from sessiond.core import outputs
from sessiond.providers.formats import output_schema
from tests.support.provider import Failure, say, use
from tests.support.samples import assistant, billed, result, text_of, user


class City(BaseModel):
    name: str
    people: int = Field(ge=0)

    @field_validator("name")
    @classmethod
    def _is_capitalized(cls, name):
        assert name.istitle()
        return name


SCHEMA = City.model_json_schema()
WANTED = {"output_schema": SCHEMA}
GHENT = {"name": "Ghent", "people": 270_000}
RIGHT = json.dumps(GHENT)


@pytest.mark.parametrize(
    ("api", "path"),
    [
        ("openai", ("response_format", "json_schema")),
        ("responses", ("text", "format")),
        ("anthropic", ("output_config", "format")),
    ],
)
def test_the_providers_own_support_is_used_and_tools_still_work(daemon, provider, api, path):
    provider.script(use(("history", {"query": "x"})), RIGHT)
    ended = daemon.start(lab={"api": api}).thread().turn(options=WANTED)
    assert (ended["output"], ended["warnings"]) == (GHENT, [])
    sent = provider.last()[path[0]][path[1]]["schema"]
    assert sent["additionalProperties"] is False and set(sent["properties"]) == set(GHENT)


def test_a_schema_is_strict_only_if_it_can_be_and_anthropic_gets_its_bounds_in_words():
    optional = SCHEMA | {"required": ["name"]}
    nested = {"type": "object", "properties": {"in": {"items": optional}}, "required": ["in"]}
    for schema, strict in [(SCHEMA, True), (optional, False), (nested, False)]:
        assert output_schema.for_openai(schema)["strict"] == strict
    people = output_schema.for_anthropic(nested)["properties"]["in"]["items"]["properties"][
        "people"
    ]
    assert "minimum" not in people and '"minimum":0' in people["description"]
    assert "additionalProperties" not in SCHEMA


@pytest.mark.both_engines
def test_an_answer_gets_one_correction_and_its_output_is_kept(daemon, provider):
    thread = daemon.start().thread(options=WANTED)
    provider.script('{"name": "Ghent", "people": -1}', f"```json\n{RIGHT}\n```")
    assert thread.turn()["output"] == GHENT
    told = provider.last()["messages"][-1]["content"]
    assert "people: -1 is less than the minimum" in told and '"required"' in told

    provider.script("Ghent", "Still Ghent")
    ended = thread.turn()
    assert (ended["status"], ended["error"]["kind"]) == ("failed", "invalid_answer")
    assert (ended["text"], ended["output"], len(provider.log)) == ("Still Ghent", None, 4)
    provider.script(RIGHT)
    assert thread.turn(options={"output_schema": None})["output"] is None

    thread = daemon.restart().on(thread)
    assert [turn["output"] for turn in thread("thread/turns")["turns"]] == [GHENT, None, None]
    assert thread.watched(after=0).rpc.event("turn.finished")["output"] == GHENT
    assert thread.reasons() == ["start"]


def test_a_schema_goes_in_the_prompt_where_it_is_refused_or_would_bar_calls(daemon, provider):
    rpc = daemon.start(agents={"wordy": {"tool_dialect": "python"}})
    said = "This response_format type is unavailable now"
    provider.script(Failure(400, {"error": {"message": said}}), RIGHT, RIGHT)
    for agent, warnings in (("default", 1), ("wordy", 0)):
        ended = rpc.thread(agent=agent).turn(options=WANTED)
        assert (ended["output"], len(ended["warnings"])) == (GHENT, warnings)
        assert "response_format" not in provider.last()
        assert '"people"' in text_of(provider.last(), "system")


def test_a_grammar_that_would_bar_calls_is_kept_for_the_correction(daemon, provider):
    provider.script(use(("history", {"query": "x"})), "Ghent", RIGHT)
    ended = daemon.start(lab={"schema_with_tools": False}).thread().turn(options=WANTED)
    assert (ended["output"], ended["warnings"]) == (GHENT, [])
    assert ["response_format" in body for body in provider.log] == [False, False, True]
    (system,) = {body["messages"][0]["content"] for body in provider.log}
    assert system.count('"required"') == 1


def test_a_schema_that_could_not_be_checked_is_refused_at_once(provider, rpc):
    thread = rpc.thread()
    for schema, cause in [
        ({"type": "objekt"}, "not a JSON Schema"),
        ({"items": {"$ref": "#/$defs/Absent"}}, "not in it"),
        ({"$ref": f"{provider.url}/models"}, "not in it"),
        ({"properties": {"a": {"patternProperties": {}}}}, "patternProperties"),
    ]:
        options = {"output_schema": schema}
        errors = [
            thread.error("turn/start", text="hi", options=options),
            thread.error("thread/update", options=options),
            rpc.error("thread/create", options=options),
            rpc.error("model/complete", messages=[user("hi")], options=options),
            rpc.error("agent/define", app="a", name="b", definition={"options": options}),
        ]
        assert all(cause in error.message for error in errors)
    named_so = {"properties": {"$ref": {"const": {"$ref": "x"}}, "patternProperties": {}}}
    assert rpc("thread/create", options={"output_schema": named_so})
    assert (provider.log, provider.listings) == ([], 0)


def test_in_python_a_class_goes_in_and_an_instance_comes_out(provider, rpc):
    provider.defaults["big"], ghent, typed = RIGHT, City(**GHENT), {"output_schema": City}
    with Client() as host:
        thread = host.create_thread()
        assert thread.ask("Where?", options=typed).output == ghent
        assert list(thread.regenerate(options=typed))[-1].output == ghent
        assert thread.ask("Where?", options=WANTED).output == GHENT
        assert host.complete("Where?", options=typed).output == ghent
        assert host.create_thread(options=typed).fork().ask("Where?").output == ghent
        thread.update(options=typed)
        assert list(thread.send("Where?"))[-1].output == ghent
        provider.script(RIGHT.lower())
        with pytest.raises(ProviderError, match="not its validators"):
            thread.ask("Where?")


def test_a_completion_is_accounted_capped_and_leaves_no_thread(daemon, provider):
    lab = {"input_price": 1000.0, "output_price": 1000.0}
    rpc = daemon.start(lab=lab, spending={"max_per_day": 1.0}, agent={"options": {"seed": 1}})
    rpc("memory/add", text="Has a cat")
    provider.script(say("Hello", usage=billed(900, 100)))
    past = [user("Time?"), assistant(None, ("a", "clock", {})), result("a", "10:15")]
    messages = [{"role": "system", "content": "Be brief."}, *past]
    done = rpc("model/complete", messages=messages, options={"top_p": 0.5}, identity="ada")
    assert (done["text"], done["model"], done["usage"]["cost"]) == ("Hello", "lab/big", 1.0)
    (sent,) = provider.log
    assert sent["messages"][0] == messages[0] and "10:15" in sent["messages"][-1]["content"]
    assert sent["top_p"] == 0.5 and not {"tools", "seed"} & set(sent) and "cat" not in text_of(sent)
    (made,) = rpc("usage/calls", identity="ada")["calls"]
    assert (made["purpose"], made["thread_id"]) == ("completion", None)
    assert rpc("thread/list", all_identities=True)["threads"] == []
    assert rpc.error("model/complete", messages=[user("More")]).data["limit"] == "max_per_day"


def test_a_completion_corrects_itself_once_and_its_failures_are_errors(provider, rpc):
    asked = {"messages": [user("Where?")], "model": "lab/other", "options": WANTED}
    replies = [say(text, usage=billed(10)) for text in ("Ghent", RIGHT, "No", "No")]
    provider.script(*replies, Failure(401), model="other")
    done = rpc("model/complete", **asked)
    assert (done["output"], done["usage"]["input_tokens"]) == (GHENT, 20)
    kinds = [rpc.error("model/complete", **asked).kind for _ in range(2)]
    assert kinds == ["invalid_answer", "provider_error"] and len(rpc("usage/calls")["calls"]) == 4
    for bad in ({"messages": []}, {"messages": [assistant("Hi")]}, {"model": "decision/rule"}):
        assert rpc.error("model/complete", **asked | bad).kind == "invalid_params"


@pytest.mark.parametrize(
    ("schema", "wrong", "right"),
    [
        ({"format": "date"}, "soon", "2027-01-31"),
        ({"format": "date-time"}, "noon", "2027-01-31T12:00:00Z"),
        ({"multipleOf": 0.01}, 19.995, 19.99),
        ({"multipleOf": 0.03}, 10**400, 3),
    ],
    ids=["date", "time", "cents", "huge"],
)
def test_formats_and_multiples_are_checked_exactly(schema, wrong, right):
    assert outputs.misfit(json.dumps(wrong), schema)
    assert outputs.misfit(json.dumps(right), schema) is None


def test_a_refusal_is_not_asked_to_correct_itself(provider, rpc):
    provider.script(*[say("No", finish="content_filter")] * 2)
    assert "refused" in rpc.thread().turn(options=WANTED)["error"]["message"]
    assert "refused" in rpc.error("model/complete", messages=[user("Hi")], options=WANTED).message
    assert len(provider.log) == 2
