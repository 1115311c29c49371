"""The schema describes an agent's definition as the daemon takes it and gives it back."""

import pytest
from jsonschema import Draft7Validator

from codegen import typescript
from sessiond.protocol.results import AgentInfo
from sessiond.server.handlers import METHODS
from sessiond.server.openrpc import document

GOOD = [
    {},
    {"model": None, "instructions": "Be brief.", "tool_timeout_s": 5},
    {"instructions": {"stable": "A", "volatile": "B"}, "builtin_tools": []},
    {"options": {"stop": "END", "tool_choice": "clock", "temperature": None}},
    {"tools": {"permissions": {"files.*": "ask"}}, "spending": {"max_per_turn": 1}},
    {"context": {"compact_at": 0.5}, "memory": {"extract": False}, "delegation": {"wait_s": 0}},
]
BAD = [
    ({"modle": "x"}, "definition.modle is not a setting. Did you mean 'model'?"),
    ({"idle_after_s": 1}, "is not a setting. It belongs under [context]"),
    ({"tool_dialect": "pyton"}, "definition.tool_dialect has a bad value. Did you mean 'python'?"),
    ({"guidance": "yes"}, "definition.guidance has a bad value."),
    ({"context": {"compact_at": 2}}, "definition.context.compact_at has a bad value."),
    ({"spending": {"max_per_day": 1}}, "It belongs under [spending]."),
    ("Be brief.", "`definition`: Input should be a valid dictionary."),
]


@pytest.fixture(scope="module")
def protocol():
    return document(METHODS)


def test_the_schema_and_the_daemon_agree(protocol, rpc):
    (method,) = (each for each in protocol["methods"] if each["name"] == "agent/define")
    (given,) = (each for each in method["params"] if each["name"] == "definition")
    takes, gives = (
        Draft7Validator(each["schema"] | {"components": protocol["components"]})
        for each in (given, method["result"])
    )
    for definition in GOOD:
        takes.validate(definition)
        answer = rpc("agent/define", app="a", name="b", definition=definition)
        gives.validate(answer)
        assert answer["definition"].keys() == definition.keys()
    for definition, said in BAD:
        assert not takes.is_valid(definition)
        assert not gives.is_valid(answer | {"definition": definition})
        error = rpc.error("agent/define", app="a", name="b", definition=definition)
        assert said in f"{error.message} {error.data['hint']}"


def test_typescript_has_one_type_for_both_ways(protocol):
    module = typescript.module(protocol)
    assert "export type AgentSettings = {" in module
    assert module.count("  definition: AgentSettings;") == 2
    assert '  tool_dialect?: "native" | "python" | "typescript";' in module


def test_the_python_client_keeps_a_plain_dict_with_a_later_daemons_keys():
    info = AgentInfo(name="a", app=None, model="m", definition={"later": 1})
    assert info.definition == {"later": 1}
