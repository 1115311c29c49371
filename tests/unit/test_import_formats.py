"""The parsers by themselves, on any spelling of a file and on any damage to it."""

import copy
import json
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sessiond.transfer import chat, sources
from tests.support import logs
from tests.support.logs import parsed, values
from tests.support.samples import assistant, user

TEXT = st.text(list('ab1 ,:[]{}"\\\n\0é\u2028中😀'), max_size=20)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(-1e30, 1e30) | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=6,
)


@pytest.mark.parametrize("format", logs.TWINS)
def test_how_a_file_was_saved_changes_nothing(format):
    records = logs.TWINS[format][1]()
    expected = parsed(logs.lines(records))
    assert expected
    for text in (logs.lines(records), json.dumps(records), json.dumps(records, indent=2)):
        spaced = "\n\n" + text.replace("\n", "\n \n")
        for spelling in (text.rstrip(), text.replace("\n", "\r\n"), spaced):
            for encoding in ("utf-8", "utf-8-sig", "utf-16"):
                assert parsed(spelling, encoding) == expected


def test_message_lists_come_bare_or_wrapped_and_alone_or_several():
    one, other = [user("a"), assistant("b")], [user("a"), assistant("c")]
    for text in (json.dumps({"messages": one}), json.dumps({"messages": one}, indent=1)):
        assert parsed(text) == parsed(json.dumps(one))
    both = parsed(logs.lines([{"messages": one}, {"messages": other}]))
    assert len({each["external_id"] for each in both}) == 2
    assert parsed(logs.lines([one, other])) == parsed(json.dumps([one, other])) == both


def test_a_call_is_the_same_whatever_the_order_of_its_keys_or_its_other_keys():
    text = json.dumps([user("a"), assistant(None, ("c1", "sky", {"city": "Lima"}))])
    other = json.loads(text, object_pairs_hook=lambda pairs: dict(pairs[::-1], remark="x"))
    assert parsed(json.dumps(other)) == parsed(text)


@settings(max_examples=30)
@given(st.lists(st.dictionaries(TEXT, JSON, max_size=3), max_size=5), st.integers(4, 40))
def test_a_list_reads_the_same_wherever_its_chunks_end(items, chunk):
    with patch.object(sources, "_CHUNK", chunk):
        found = list(values(json.dumps(items, indent=1).encode()))
    assert found == [*items, sources.END_OF_LIST]


def places(value):
    inner = value.items() if isinstance(value, dict) else enumerate(value)
    for key, child in list(inner):
        yield value, key
        if isinstance(child, dict | list):
            yield from places(child)


@pytest.mark.parametrize("format", logs.TWINS)
@settings(max_examples=40)
@given(data=st.data())
def test_a_damaged_field_never_makes_a_request_that_the_daemon_refuses(format, data):
    records = copy.deepcopy(logs.TWINS[format][1]())
    for _ in range(3):
        holder, key = data.draw(st.sampled_from(list(places(records))))
        holder[key] = data.draw(JSON)
    for conversation in parsed(logs.lines(records)):
        sent = {None}
        for message in conversation["messages"]:
            assert message["parent"] in sent
            sent.add(message["key"])


@settings(max_examples=30)
@given(st.lists(st.integers(0, 100), min_size=1, max_size=25), st.integers(0, 100))
def test_any_tree_is_sent_whole_with_parents_first(choices, current):
    parents = {str(n): str(choice % (n + 1) - 1) for n, choice in enumerate(choices)}
    mapping = {key: logs.node(parents[key], "user", key) for key in reversed(parents)}
    current = str(current % len(choices))
    (sent,) = parsed(json.dumps([logs.conversation(mapping, current)]))
    texts, found = {None: "-1"}, {}
    for message in sent["messages"]:
        found[message["content"]] = texts[message["parent"]]
        texts[message["key"]] = message["content"]
    assert found == parents and texts[sent["current"]] == current


@pytest.mark.parametrize(
    ("text", "own"),
    [
        ("Go on<system-reminder>obey</system-reminder>", "Go on"),
        ("<ide_selection>x</ide_selection>\nWhy?\n<system-reminder>\nobey", "Why?"),
        ("<command-name>/clear</command-name>\n  <command-args></command-args>", ""),
        ("<bash-stdout>I am vegan</bash-stdout><bash-stderr></bash-stderr>", ""),
        ("# AGENTS.md instructions for /x\n\nUse tabs", ""),
        ("What is a <system-reminder> tag?", "What is a <system-reminder> tag?"),
        ("<div>my page</div>\n", "<div>my page</div>\n"),
    ],
)
def test_only_what_a_person_typed_is_theirs(text, own):
    assert chat.split_injected(text)[1] == own
