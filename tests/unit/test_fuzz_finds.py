"""Inputs that once broke a parser, and the seeds of each fuzz target, so that none of them rots."""

import importlib

import pytest

from sessiond.core.redaction import Redaction
from sessiond.prompt.dialects import signatures
from sessiond.prompt.dialects.scanner import OPENER, Scanner
from sessiond.providers import errors
from sessiond.providers.catalogue.listing import read_listing
from sessiond.providers.formats.openai_chat_stream import ChatReader
from sessiond.providers.types import Listener
from sessiond.tools.mcp_results import result_text
from tests.fuzz import TARGETS
from tests.fuzz.common import json_lines
from tests.support import logs
from tests.support.provider import delta


@pytest.mark.parametrize("name", TARGETS)
def test_the_seeds_have_the_properties(name):
    target = importlib.import_module(f"tests.fuzz.{name}")
    seeds = list(target.seeds())
    assert seeds
    for seed in seeds:
        target.check(seed)


def scanned(*pieces):
    scanner = Scanner()
    return "".join(map(scanner.feed, pieces)) + scanner.finish(), scanner.blocks


@pytest.mark.parametrize("char", "`~\\'\"")
def test_a_long_run_of_one_character_is_read_alike_however_it_is_cut(char):
    for length in range(298, 304):
        for text in (
            f"```\n{char * length}\n{OPENER}f()",
            f"{OPENER}f({char * length}'{OPENER}g()",
        ):
            assert scanned(text) == scanned(*text)


def test_a_model_that_loops_on_a_stray_quote_is_not_scanned_again_for_each():
    class Counting(Scanner):
        chars = 0

        def _scan(self, text, *end):
            self.chars += len(text)
            return super()._scan(text, *end)

    scanner, text = Counting(), f"{OPENER}\nf('a)" * 300
    scanner.feed(text)
    scanner.finish()
    assert scanner.blocks == ["f('a)"] * 300 and scanner.chars < 10 * len(text)


def test_a_type_that_is_listed_many_times_is_written_once():
    schema = {"type": "string"}
    for _ in range(3):
        schema = {"type": ["array"] * 9, "items": schema}
    written = signatures.python({"name": "f", "parameters": {"properties": {"a": schema}}})
    assert written == "def f(a: list[list[list[str]]] = ...)"


def test_true_is_not_a_count_of_tokens():
    reader = ChatReader(Listener())
    reader.feed(json_lines(delta("stop") | {"usage": {"prompt_tokens": True}}).decode())
    assert reader.reply().usage.input_tokens is None


def test_a_retry_after_date_that_overflows_is_ignored():
    error = errors.from_response(429, "", f"Fri, 01 Mar {'9' * 20} 10:00:30 GMT", 0)
    assert (error.kind, error.details) == ("rate_limited", {})


def test_an_error_code_that_is_no_status_is_not_taken_for_one():
    error = errors.from_event({"error": {"code": 10**600, "message": "prompt is too long"}})
    assert error.kind == "context_overflow" and len(error.message) < 100


def test_an_offset_with_seconds_does_not_cost_the_import(rpc, tmp_path):
    talk = logs.chatgpt()[0] | {"create_time": "2024-03-01T10:00:00+01:02:03"}
    report = logs.imported(logs.saved(tmp_path / "conversations.json", [talk]))
    assert logs.thread_of(rpc, report)("thread/get")["created_at"] == "2024-03-01T08:57:57Z"


def test_a_tools_result_that_is_a_list_of_one_is_not_said_twice():
    assert result_text(['{"result": [2]}'], {"result": [2]}) == '{"result": [2]}'


def test_half_an_escape_does_not_hide_the_secret_behind_it():
    assert Redaction.of_secret("and Zq7/1").text("?b=%5and%20Zq7%2F1") == "?b=%5[redacted]"


def test_a_price_that_overflows_does_not_cost_the_list_of_models():
    model = {"id": "a", "context_length": 8192, "pricing": {"prompt": 10**400}}
    assert read_listing(json_lines({"data": [model]}).decode()) == {"a": {"context_window": 8192}}
