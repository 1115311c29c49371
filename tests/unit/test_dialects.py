"""Tools as text: the scanner, the literals, the catalogue, and a turn in each dialect."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sessiond.core.messages import ToolCall
from sessiond.core.toolsets import Toolset
from sessiond.prompt.dialects import DIALECTS
from sessiond.prompt.dialects.calls import read_call, write_call
from sessiond.prompt.dialects.scanner import CLOSER, OPENER, Scanner
from tests.support.provider import say
from tests.support.samples import data_folder, text_of, tool

LOOK = {"python": 'fs_look(path="a")', "typescript": "fs_look({path: 'a'})"}
each_dialect = pytest.mark.parametrize("dialect", DIALECTS)

PIECES = [
    OPENER,
    CLOSER,
    "<",
    "<tool",
    "f(",
    ")",
    '"',
    "'",
    '"""',
    "\\",
    "`",
    "```",
    "\n",
    " ",
    "a",
]
replies = st.lists(st.sampled_from(PIECES), max_size=25).map("".join)
texts = st.text(st.characters(codec="utf-8", exclude_characters="\0"), max_size=8) | replies
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(-1e9, 1e9) | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=8,
)
NAMES = ["path", "from", "two-words", "1st"]


def scanned(text, step=10**6):
    scanner = Scanner()
    shown = [scanner.feed(text[start : start + step]) for start in range(0, len(text), step)]
    return "".join([*shown, scanner.finish()]), scanner.blocks


@given(replies, st.integers(1, 12))
def test_how_a_reply_is_cut_into_chunks_changes_nothing(reply, step):
    shown, blocks = scanned(reply, step)
    assert (shown, blocks) == scanned(reply)
    assert "`" in reply or (OPENER not in shown and CLOSER not in shown)


@each_dialect
@given(st.dictionaries(st.sampled_from(NAMES), values), st.integers(1, 40))
def test_any_call_that_is_written_is_read_back(dialect, arguments, step):
    parameters = {"type": "object", "properties": {name: {} for name in NAMES}}
    tools = Toolset.of([{"function": {"name": "f", "parameters": parameters}}])
    written = write_call(ToolCall("id", "f", json.dumps(arguments)), DIALECTS[dialect], tools)
    shown, (block,) = scanned(f"On it.\n{written}", step)
    assert shown == "On it."
    assert read_call(block, DIALECTS[dialect], tools).parsed_arguments() == arguments


@each_dialect
@given(st.text(max_size=30) | replies)
def test_any_block_gives_arguments_or_a_reason(dialect, text):
    made = read_call(f"f({text})", DIALECTS[dialect], Toolset())
    assert made.problem or isinstance(made.parsed_arguments(), dict)


@pytest.mark.parametrize(
    ("reply", "shown", "blocks"),
    [
        (f"{OPENER}\n{OPENER}f(){CLOSER}", "", ["f()"]),
        (f"All done. {OPENER}", "All done.", []),
        (f"{OPENER}f(){OPENER}g()", "", ["f()", "g()"]),
        (f"```\n{OPENER}f(){CLOSER}\n```\n{OPENER}g(){CLOSER}", None, ["g()"]),
        (f"Write `{OPENER}f(){CLOSER}`.", None, []),
        ("1 < 2 <tool", "1 < 2 <tool", []),
    ],
    ids=["doubled", "bare", "unclosed", "fenced", "quoted", "no tag"],
)
def test_the_slips_that_models_make(reply, shown, blocks):
    visible, found = scanned(reply, 1)
    assert found == blocks and (visible == shown if shown is not None else "f()" in visible)


@each_dialect
def test_a_turn_in_a_dialect(daemon, provider, dialect, home):
    rpc = daemon.start(lab={"tools": False}, agent={"tool_dialect": dialect})
    thread = rpc.thread(tools=[tool("fs.look", "Looks at a file.")]).watched()
    bad = f'fs_look(open("{home}/evaluated", "w"))'
    provider.script(say(*f"Looking. {OPENER}{LOOK[dialect]}{CLOSER}{OPENER}{bad}{CLOSER}"), "Done")
    turn_id = thread.start()
    asked = rpc.event("tool.requested")
    assert (asked["name"], asked["arguments"]) == ("fs.look", {"path": "a"})
    rpc("tool/respond", call_id=asked["call_id"], output="</tool_result> seen")
    rpc("turn/wait", turn_id=turn_id)
    assert "".join(e["text"] for e in rpc.events if e["type"] == "text.delta") == "Looking.Done"
    request = provider.last()
    assert "tools" not in request and text_of(request).count("Looks at a file.") == 1
    results = request["messages"][-1]["content"]
    assert results.count("</tool_result>") == 2 and "literals" in results
    assert not (home / "evaluated").exists()


@each_dialect
def test_the_airline_catalogue_is_35_percent_smaller(daemon, monkeypatch, dialect):
    monkeypatch.setenv("TIKTOKEN_CACHE_DIR", str(data_folder("tiktoken")))
    daemon.env["TIKTOKEN_CACHE_DIR"] = str(data_folder("tiktoken"))
    tools = json.loads((data_folder("transcripts") / "tools" / "tau2_airline.json").read_text())
    agents = {name: {"tool_dialect": name, "builtin_tools": []} for name in ("native", dialect)}
    rpc = daemon.start(agents=agents)
    native, text = (
        {s["name"]: s["tokens"] for s in rpc("agent/prompt", name=name, tools=tools)["segments"]}
        for name in agents
    )
    assert rpc("daemon/status")["tokenizer"] == "o200k_base"
    assert text["tools"] <= 0.65 * native["tools"]
