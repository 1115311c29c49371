"""A check against a schema ends soon, and agrees with the library's own."""

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sessiond.core import schema_validator, schemas
from tests.support.samples import ENDLESS_SCHEMA, FILTER_SCHEMA, nested_filter

EXPONENTIAL = {"type": "string", "pattern": "^(a|aa)+$"}
VALUES = st.recursive(
    st.sampled_from([0, 1, 1.0, True, False, None, "a", "and", "or", "not"]),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["op", "args", "field"]), inner)
    ),
    max_leaves=8,
)


@given(VALUES, st.integers(0, 2))
def test_it_agrees_with_the_library(leaf, depth):
    unique = {"type": "array", "uniqueItems": True}
    for value, schema in ((nested_filter(depth, leaf), FILTER_SCHEMA), ([leaf, 1, {}], unique)):
        fits = jsonschema.Draft202012Validator(schema).is_valid(value)
        assert (schemas.problems(value, schema, is_strict=True) is None) == fits


def test_a_deep_value_of_a_recursive_schema_is_checked_to_the_bottom():
    assert schemas.problems(nested_filter(30), FILTER_SCHEMA, is_strict=True) is None
    assert schemas.problems(nested_filter(30, {"field": 7}), FILTER_SCHEMA).startswith("where")


def test_an_error_behind_a_reference_names_its_own_place():
    schema = {"items": {"$ref": "#/$defs/a"}, "$defs": {"a": {"items": {"type": "string"}}}}
    assert schemas.problems([same := [7], ["a"], same], schema) == (
        "[0][0]: 7 is not of type 'string'. [2][0]: 7 is not of type 'string'."
    )


def test_many_objects_are_checked_for_being_unique():
    items = [{"id": number} for number in range(20_000)]
    assert "non-unique" in schemas.problems([*items, {"id": 19_999.0}], {"uniqueItems": True})


@pytest.mark.parametrize(
    ("value", "schema"),
    [
        ({}, ENDLESS_SCHEMA),
        ("a" * 80 + "!", EXPONENTIAL),
        (
            ["a" * 80 + "!"],
            {"items": EXPONENTIAL | {"$schema": jsonschema.Draft7Validator.META_SCHEMA["$id"]}},
        ),
        ([0] * 100_000, {"items": True, "unevaluatedItems": False}),
    ],
    ids=["references", "pattern", "another draft", "unevaluated"],
)
def test_a_check_past_its_budget_is_given_up(value, schema, monkeypatch):
    monkeypatch.setattr(schema_validator, "BUDGET_S", 0.05)
    assert schemas.problems(value, schema, is_strict=True) == "it took too long to check."


@pytest.mark.parametrize(
    "pattern", ["a{999999999}", "((a{99}){99}){99}", "(" * 40 + "a" + ")+" * 40]
)
def test_a_pattern_that_would_fill_the_memory_is_not_compiled(pattern):
    assert "repetitions" in schemas.flaw({"pattern": pattern})
    assert schemas.problems("b", {"pattern": pattern}) is None


def test_a_schema_too_deep_to_check_is_refused():
    schema = {}
    for _ in range(300):
        schema = {"not": schema}
    assert "too deep" in schemas.flaw(schema)
