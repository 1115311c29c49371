"""Counting tokens, with the vocabulary and without it."""

import json
import os

import pytest

from sessiond.prompt import tokens
from sessiond.prompt.tokens import TokenCounter, estimate
from tests.support.samples import data_folder, tool, user
from tests.support.waiting import eventually

SAMPLES = {
    "English": "The committee will meet again on Thursday to review the harbour budget. " * 20,
    "Chinese": "我们明天早上在图书馆门口见面，然后一起去吃午饭。请不要忘记带上你的笔记本。" * 20,
    "Japanese": "明日の朝、図書館の前で会いましょう。ノートを忘れないでください。" * 20,
    "Russian": "Комитет снова соберётся в четверг, чтобы обсудить бюджет гавани. " * 20,
    "Hindi": "समिति गुरुवार को बंदरगाह के बजट की समीक्षा के लिए फिर मिलेगी। " * 20,
    "JSON": json.dumps([tool(f"read_file_{number}") for number in range(20)]),
}


@pytest.fixture
async def exact():
    counter = TokenCounter()
    await counter.load(data_folder("tiktoken"), offline=True)
    assert counter.name == "o200k_base"
    return counter


@pytest.mark.parametrize("script", SAMPLES)
def test_the_estimate_is_near_the_real_count_in_any_script(exact, script):
    assert 0.7 < estimate(SAMPLES[script]) / exact.count_now(SAMPLES[script]) < 1.5


def test_the_estimate_knows_that_chinese_is_dense():
    assert estimate(SAMPLES["Chinese"]) > 0.6 * len(SAMPLES["Chinese"])
    assert estimate(SAMPLES["English"]) < 0.3 * len(SAMPLES["English"])


async def test_text_that_makes_tiktoken_raise_is_counted(exact):
    assert all(await exact.count(["<|endoftext|>", " " * 2**20]))


async def test_the_vocabulary_is_fetched_once_and_never_offline(home, monkeypatch):
    fetched = []

    async def download(url):
        fetched.append(url)
        return next(data_folder("tiktoken").iterdir()).read_bytes()

    monkeypatch.setattr(tokens.http, "download", download)
    counted_by = []
    for offline in (True, False, False):
        counter = TokenCounter()
        await counter.load(home / "vocabulary", offline)
        counted_by.append((counter.name, len(fetched)))
    assert counted_by == [("estimate", 0), ("o200k_base", 1), ("o200k_base", 1)]


@pytest.mark.parametrize(
    ("file", "code", "reason"),
    [
        ("tiktoken.py", "raise ModuleNotFoundError", "cannot be loaded"),
        ("tiktoken_ext/__init__.py", "", "lacks its plug-in"),
    ],
)
def test_a_daemon_with_no_tokenizer_estimates(process, tmp_path, file, code, reason):
    """The file hides the installed package."""
    (tmp_path / file).parent.mkdir(exist_ok=True)
    (tmp_path / file).write_text(code)
    process.env["PYTHONPATH"] += f"{os.pathsep}{tmp_path}"
    process.env["TIKTOKEN_CACHE_DIR"] = str(data_folder("tiktoken"))
    thread = process.start().thread()
    eventually(lambda: "counting with estimate" in process.log)
    assert reason in process.log
    assert thread.turn(SAMPLES["English"])["status"] == "completed"
    assert thread("thread/get")["tokens"] >= estimate(SAMPLES["English"])
    assert reason in process.cli("doctor", "--json", check=False).stdout


def test_tool_schemas_and_images_are_counted(rpc):
    thread = rpc.thread(tools=[tool(f"tool_{number}", "word " * 100) for number in range(10)])
    thread.append(
        [user([{"type": "image_url", "image_url": {"url": "https://example.com/a"}}] * 40)]
    )
    context = thread("thread/context")
    sizes = {segment["name"]: segment["tokens"] for segment in context["segments"]}
    assert sizes["tools"] > 1000 and sizes["messages"] >= 40_000
    assert context["tokens"] == sum(sizes.values()) == thread("thread/get")["tokens"]
