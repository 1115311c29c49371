"""Every pattern in the source, and each scanner of outside text, takes linear time."""

import re
import unicodedata
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sessiond.compaction import ledger
from sessiond.core import cues, outputs, secrets, text, words
from sessiond.core.toolsets import Toolset
from sessiond.prompt import wording
from sessiond.prompt.dialects import DIALECTS
from sessiond.prompt.dialects.calls import read_call, written_calls
from sessiond.prompt.dialects.scanner import Scanner
from sessiond.prompt.echoes import EchoFilter
from sessiond.providers import options
from sessiond.providers.formats import request_base
from sessiond.providers.loops import LoopGuard, RepeatingReply
from sessiond.providers.types import Listener
from tests.support import growth, patterns
from tests.support.growth import Attack

LOCAL_VALUES = {
    "sessiond.core.cues": [],  # What its function builds, modules hold.
    "sessiond.core.leftovers": [{"own": "é", "shortest": 8}],
    "sessiond.core.passages": [{"step": 100}],
    "sessiond.prompt.wording": [{"shape": shape} for shape in wording._FAMILIES.values()],
    "sessiond.protocol.paging": [{"size": 2}],
    "sessiond.providers.errors": [],
    "sessiond.providers.options": [{"words": each} for each in options._NAMED_BY.values()],
    "sessiond.transfer.fields": [{"kind": "thr"}],
}
NO_TOOLS = Toolset.of([])


def slow_input(pattern, method="findall"):
    run = getattr(pattern, method)
    is_binary = isinstance(pattern.pattern, bytes)
    given = (lambda text: run(text.encode())) if is_binary else run
    return growth.too_slow(given, growth.attacks(pattern), caps_cost=True)


def test_every_pattern_is_linear():
    uses = patterns.uses(LOCAL_VALUES)
    found = {(use.pattern, use.method) for use in uses}
    assert {(ledger._CANDIDATE, "findall"), (cues.QUESTION, "match")} <= found
    assert any(use.where.startswith("sessiond.memory.extraction:") for use in uses)
    slow = ((use.where, slow_input(use.pattern, use.method)) for use in uses)
    assert [(where, attack) for where, attack in slow if attack] == []


@pytest.mark.parametrize(
    "pattern",
    [
        r"```(?:json)?\s*\n(.*)\n\s*```",
        r"/[\w./-]{0,100}?[\u3400-\u9fff][\w./-]{0,100}?\.[a-z]",
        r"^(a+)+$",
        r"\s+$",
        r"<b>.*?</b>",
    ],
)
def test_a_slow_pattern_is_caught(pattern, monkeypatch):
    monkeypatch.setattr(growth, "GIVE_UP_S", 0.05)
    assert slow_input(re.compile(pattern, re.DOTALL))


def streamed(make):
    def run(given):
        feed = make()
        with suppress(RepeatingReply):
            for start in range(0, len(given), 50):
                feed(given[start : start + 50])

    return run


def numbered(given):
    """Make each line differ from the others."""
    return "".join(f"{line}{number}\n" for number, line in enumerate(given.split("\n")))


SCANNERS = {
    "terms": words.terms,
    "plain": cues.plain,
    "identifiers": ledger.identifiers,
    "without_reasoning": text.without_reasoning,
    "misfit": lambda given: outputs.misfit(given, {}),
    "written_calls": lambda given: written_calls(f"<tool_call>{given}", NO_TOOLS),
    "python": lambda given: read_call(f"f({given})", DIALECTS["python"], NO_TOOLS),
    "typescript": lambda given: read_call(f"f({given})", DIALECTS["typescript"], NO_TOOLS),
    "scanner": streamed(lambda: Scanner().feed),
    "echoes": streamed(lambda: EchoFilter(Listener(), {"<sent>": "</sent>"}).text),
    "loops": lambda given: streamed(lambda: LoopGuard(Listener()).text)(numbered(given)),
}
TROUBLE = [
    *(Attack("", each, "") for each in ("\u0301\u0316", "\u05b1\u05b0", "\uff9e\u0316", "/中")),
    *(Attack("", each, "") for each in (" ", "`", "'", "<think>", "<sent>", "_eyJ", "item\n", "9")),
    Attack("```json", "\n", ""),
    Attack('f"', "{a}", '"'),
    Attack("{a:[", "1,", "]}"),
]


@pytest.mark.parametrize("name", SCANNERS)
def test_each_scanner_is_linear(name):
    assert growth.too_slow(SCANNERS[name], TROUBLE) is None


PARTS = (
    *(" ", "\n", "<", "/", "memory", "|", "é", "e\u0301\u0316", "中文", "\ufdfa", "한", "・", "-"),
    *("sk-" + "A1" * 10, "token = ", "abcd1234", "eyJabcdefgh", ".abcdefghi", "://a:b@", "\\n"),
)


@given(st.lists(st.sampled_from(PARTS), max_size=40).map("".join))
def test_work_in_pieces_gives_what_work_on_the_whole_does(given):
    def encoded(said):
        return request_base.encoded({"a": [said, {"b": said}, 1], "c": None})

    functions = (text.escape, text.one_line, words.terms, secrets.mask_secrets, encoded)
    whole = [function(given) for function in functions]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(text, "_PIECE_CHARS", 3)
        patch.setattr(text, "_SHORT_CHARS", 3)
        patch.setattr(request_base, "_SLICE", 3)
        patch.setattr(secrets, "_WINDOW", 3)
        assert [function(given) for function in functions] == whole
        assert text.normalized("NFD", given) == unicodedata.normalize("NFD", given)


def test_a_written_call_past_a_limit_says_which():
    def problem(arguments):
        return read_call(f"f(a={arguments})", DIALECTS["python"], NO_TOOLS).problem

    assert problem(repr("1, f'{a}' " * 30_000)) is None
    assert "too many values" in problem([1] * 60_000)
    assert "1,048,576 characters" in problem(repr("a" * 2**20))
