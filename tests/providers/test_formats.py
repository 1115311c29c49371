"""The Messages format beside chat completions, presets, reasoning and attachments."""

import base64
import json
import sqlite3
from contextlib import closing

import pytest

from sessiond.config.presets import PRESETS
from sessiond.providers import errors
from sessiond.providers.formats.anthropic_stream import MessagesReader
from sessiond.providers.types import Listener
from tests.support.pictures import file_part
from tests.support.provider import Failure, call, delta, say, use
from tests.support.samples import PNG, billed, chatter, data_folder, prose, text_of

THINK = delta(reasoning_content="Let me think.")
LOOK_UP = call("history", {"query": "x"})
PDF = b"%PDF-1.4\n" + b"/Type /Page\n" * 3 + b"%%EOF"


def copies(daemon, text):
    with closing(sqlite3.connect(daemon.database)) as db:
        dump = "".join(db.iterdump())
    return dump.count(text) + dump.count(text.encode().hex().upper())


def send(thread, *content):
    return thread.rpc("turn/wait", turn_id=thread("turn/start", content=content)["turn_id"])


def test_the_official_sdks_read_the_scripted_provider(provider):
    import anthropic  # Here, or every worker would spend seconds on them.
    import openai

    reply = say(
        "Hel", "lo", call("look", {"path": "a"}), finish="tool_calls", usage=billed(9, 2, 4)
    )
    provider.script(reply, say(THINK, *reply.items, finish=reply.finish, usage=reply.usage))
    request = {"model": "big", "messages": [{"role": "user", "content": "hi"}]}
    with (
        openai.OpenAI(base_url=provider.url, api_key="none") as client,
        client.chat.completions.stream(**request) as stream,
    ):
        done = stream.get_final_completion()
    message = done.choices[0].message
    assert (message.content, message.tool_calls[0].function.arguments) == ("Hello", '{"path": "a"}')
    assert done.usage.prompt_tokens_details.cached_tokens == 4

    with (
        anthropic.Anthropic(base_url=provider.url.removesuffix("/v1"), api_key="none") as client,
        client.messages.stream(**request, max_tokens=10) as stream,
    ):
        done = stream.get_final_message()
    thought, text, used = done.content
    assert thought.signature and (text.text, used.input) == ("Hello", {"path": "a"})
    assert (done.usage.input_tokens, done.usage.cache_read_input_tokens) == (5, 4)


def test_messages_format_marks_each_tier_and_adds_up_the_usage(daemon, provider, monkeypatch):
    monkeypatch.setenv("LAB_KEY", "made-up")
    lab = {"api": "anthropic", "api_key_env": "LAB_KEY", "cache_ttl_s": 3600}
    lab |= {"input_price": 1.0, "cached_price": 0.1, "output_price": 5.0, "max_output_tokens": 99}
    tiers = {"stable": "S", "context": "C", "volatile": "V"}
    rpc = daemon.start(lab=lab, agent={"instructions": tiers, "guidance": False})
    rpc("memory/add", text="Has a cat")
    provider.script(say("Hi", usage=billed(1000, 10, cached=700, written=200)))
    usage = rpc.thread().turn()["usage"]
    assert (usage["input_tokens"], usage["cached_tokens"]) == (1000, 700)
    assert usage["cost"] == pytest.approx((100 + 70 + 2 * 200 + 50) / 1e6)
    body, mark = provider.last(), {"type": "ephemeral", "ttl": "1h"}
    assert [block["text"][:8] for block in body["system"]] == ["S", "C", "V", "<memory>"]
    marked = [*body["system"][:3], body["messages"][-1]["content"][-1]]
    assert [block["cache_control"] for block in marked] == [mark] * 4
    assert (provider.headers[0]["x-api-key"], body["max_tokens"]) == ("made-up", 99)


def test_many_calls_do_not_hide_the_cache_entry_before_them(daemon, provider):
    provider.script(use(*[("history", {"query": str(n)}) for n in range(12)]))
    daemon.start(lab={"api": "anthropic"}).thread().turn()
    marks = ["cache_control" in m["content"][-1] for m in provider.last()["messages"]]
    assert marks == [True, False, True]


@pytest.mark.parametrize("broken", [{"error": {"type": "overloaded_error"}}, None])
def test_a_messages_stream_that_breaks_is_retried(daemon, provider, broken):
    provider.script(say("half", broken) if broken else say("half", finish=None), "whole")
    assert daemon.start(lab={"api": "anthropic"}).thread().turn()["text"] == "whole"


def test_signed_thinking_goes_back_only_while_all_before_it_stands(daemon, provider):
    def signed():
        return json.dumps(provider.last()).count('"signature"')

    thread = daemon.start(lab={"api": "anthropic"}).thread()
    thread.append(chatter(5))
    provider.script(say(THINK, "Looking.", LOOK_UP), say(THINK, "Done"))
    thread.turn()
    thread = daemon.restart().on(thread)
    provider.script(say(THINK, "Again"))
    thread.turn()
    assert signed() == 2 and thread.messages()[-1]["reasoning"] == "Let me think."
    assert thread.compact(keep_recent_tokens=100)["outcome"] == "compacted"
    provider.script(say(THINK, "Anew"))
    thread.turn()
    assert signed() == 0 and "Again" in json.dumps(provider.last())

    refusal = {"error": {"message": "messages.3: Invalid `signature` in `thinking` block"}}
    provider.script(Failure(400, refusal))
    assert thread.turn()["status"] == "completed"
    assert signed() == 0 and thread.reasons() == ["start", "compact", "repair"]


def test_opaque_reasoning_is_replayed_exactly_and_to_its_own_provider_only(daemon, provider):
    pieces = [{"type": "reasoning.text", "index": 0, "text": text} for text in ("a", "b")]
    sealed = {"type": "reasoning.encrypted", "index": 1, "data": "opaque"}
    extra = {"google": {"thought_signature": "signed"}}
    details = [delta(reasoning_details=[each]) for each in (*pieces, sealed)]
    provider.script(say(*details, call("history", {"query": "x"}, extra_content=extra)))
    other = {"base_url": provider.url, "api": "anthropic", "context_window": 9000}
    thread = daemon.start(providers={"other": other}).thread()
    thread.turn()
    thread = daemon.restart().on(thread)
    thread.turn()
    called = provider.last()["messages"][2]
    assert called["reasoning_details"] == [pieces[0] | {"text": "ab"}, sealed]
    assert called["tool_calls"][0]["extra_content"] == extra
    for model in ("other/big", "lab/another"):
        thread("thread/update", model=model)
        assert thread.turn()["status"] == "completed"
        assert b"opaque" not in provider.raw[-1] and b"signed" not in provider.raw[-1]


@pytest.mark.parametrize(("rule", "times"), [("never", 0), ("with_calls", 1), ("always", 2)])
def test_reasoning_text_is_replayed_by_the_profiles_rule(daemon, provider, rule, times):
    provider.script(say(THINK, LOOK_UP), say(THINK, "Done"))
    thread = daemon.start(lab={"reasoning_replay": rule}).thread()
    thread.turn()
    assert json.dumps(thread.request()).count("Let me think.") == times


def test_a_providers_table_sets_the_quirks_that_presets_set(daemon, provider):
    quirks = {"assistant_defaults": {"name": "bot"}, "call_defaults": {"index": 0}}
    provider.script(say(THINK, LOOK_UP))
    thread = daemon.start(lab=quirks).thread()
    thread.turn()
    called = provider.last()["messages"][2]
    assert (called["name"], called["tool_calls"][0]["index"]) == ("bot", 0)
    assert "cache_control" not in thread.request() and "reasoning_content" in called

    request = (
        daemon.restart(lab={"cache_marks": True, "signed_reasoning": True}).on(thread).request()
    )
    assert "cache_control" in request and "reasoning_content" not in request["messages"][2]


def test_each_preset_sends_what_its_provider_wants(daemon, provider):
    provider.several_system_messages = True
    provider.more_fields = {"prompt_cache_key", "session_id", "provider", "cache_control", "seed"}
    here = {"base_url": provider.url, "api_key_env": "", "max_output_tokens": 7}
    tables = {name: here for name in PRESETS if name != "local"}
    tables["openrouter"] = here | {"sort": "latency", "extra_body": {"provider": {"zdr": True}}}
    tables["openai"] = here | {"api": "responses", "max_output_tokens": 70}
    tables["mine"] = here | {"preset": "openai", "headers": {"x-team": "docs"}}
    rpc, sent, ids = daemon.start(providers=tables), {}, {}
    for name in [*(f"{each}/big" for each in tables), "openrouter/anthropic/claude"]:
        thread, model = rpc.thread(model=name), name.partition("/")[2]
        provider.script(say(LOOK_UP), model=model)
        assert thread.turn()["status"] == "completed", name
        sent[name], ids[name] = provider.last(model) | {"headers": provider.headers[-1]}, thread.id

    for name in ("openai/big", "azure/big", "mine/big"):
        assert sent[name]["prompt_cache_key"] == ids[name]
    assert (sent["openai/big"]["max_output_tokens"], sent["azure/big"]["store"]) == (70, False)
    assert sent["mine/big"]["max_completion_tokens"] == 7
    assert sent["mine/big"]["headers"]["x-team"] == "docs"
    assert sent["openrouter/big"]["session_id"] == ids["openrouter/big"]
    assert sent["openrouter/big"]["provider"] == {"zdr": True, "sort": "latency"}
    marked = [name for name, body in sent.items() if "cache_control" in json.dumps(body)]
    assert marked == ["anthropic/big", "openrouter/anthropic/claude"]
    thread = rpc.on(ids["deepseek/big"])
    replies = [m for m in thread.request()["messages"] if m["role"] == "assistant"]
    assert [reply["reasoning_content"] for reply in replies] == ["", ""]
    assert "thought_signature" in json.dumps(sent["gemini/big"]["messages"][2]["tool_calls"])
    plain = {"model", "stream", "stream_options", "max_tokens", "tools", "messages", "headers"}
    assert all(set(sent[f"{name}/big"]) == plain for name in ("ollama", "llamacpp", "vllm"))


def test_a_window_comes_from_the_config_the_server_or_the_default(daemon, provider):
    def window(model):
        thread = rpc.thread(model=model)
        thread.turn()
        return thread("thread/context")["context_window"]

    prices = {"prompt": "0.000001", "completion": "0.000002"}
    provider.models = [{"id": "a", "meta": {"n_ctx": 5000}}, {"id": "big", "pricing": prices}]
    asked = {"base_url": provider.url, "default_context_window": 7000}
    rpc = daemon.start(providers={"asked": asked, "quiet": asked | {"list_models": False}})
    assert (window("lab/a"), window("quiet/a"), provider.listings) == (1_000_000, 7000, 0)
    assert (window("asked/a"), window("asked/big"), provider.listings) == (5000, 7000, 1)
    provider.script(say("ok", usage=billed(1000, 100)))
    assert rpc.thread(model="asked/big").turn()["usage"]["cost"] == pytest.approx(0.0012)


def test_a_server_that_truncates_is_noticed_and_its_summary_refused(provider, rpc):
    thread = rpc.thread()
    thread.append(chatter(40))
    provider.script(say("ok", usage=billed(500)))
    assert "seems to truncate" in thread.turn()["warnings"][0]
    provider.script(say("## Goal\nOnly the end.", usage=billed(500)), model="small")
    assert thread.compact(keep_recent_tokens=0)["method"] == "trim"


@pytest.mark.parametrize("api", ["openai", "anthropic", "responses"])
def test_attachments_are_stored_once_budgeted_and_sent_in_the_formats_way(daemon, provider, api):
    rpc = daemon.start(lab={"api": api, "pdfs": True})
    image = {"type": "image_url", "image_url": {"url": PNG}}
    parts = (image, file_part("a.pdf", PDF), file_part("a.txt", prose(400).encode("utf-16")))
    threads = [rpc.thread(), rpc.thread()]
    for thread in threads:
        assert send(thread, *parts)["status"] == "completed"
    sent = provider.last()["input" if api == "responses" else "messages"][-1]["content"]
    kinds = {"openai": ["image_url", "file", "text"], "anthropic": ["image", "document", "text"]}
    kinds["responses"] = ["input_image", "input_file", "input_text"]
    assert [part["type"] for part in sent[1:4]] == kinds[api] and prose(400) in sent[3]["text"]
    stored = daemon.restart().on(threads[0]).messages()[0]
    assert stored["content"] == list(parts) and 5800 < stored["tokens"] < 6200
    assert copies(daemon, PNG.partition(",")[2]) == 1


@pytest.mark.parametrize("profile", [{"images": False}, {"max_attachment_bytes": 20}])
def test_what_a_model_cannot_take_is_named_in_its_place(daemon, provider, profile):
    thread = daemon.start(lab=profile).thread()
    send(thread, {"type": "image_url", "image_url": {"url": PNG}}, file_part("a.pdf", PDF))
    assert text_of(provider.last(), "user").count("(an attachment that") == 2


def test_ask_attaches_files(daemon, provider, rpc, home):
    (home / "a.png").write_bytes(base64.b64decode(PNG.partition(",")[2]))
    (home / "a.txt").write_text("Grüße", encoding="utf-8-sig")
    (home / "a.bin").write_bytes(b"\0\1")
    daemon.cli("ask", "What is this?", f"--attach={home}/a.png", f"--attach={home}/a.txt")
    assert PNG in text_of(provider.last()) and "a.txt\\nGrüße" in text_of(provider.last())
    assert (
        "not a whole image" in daemon.cli("ask", "x", f"--attach={home}/a.bin", check=False).stderr
    )


def test_messages_streams_captured_from_llama_cpp_are_understood():
    folder, replies = data_folder("streams"), []
    for name in ("messages_text.sse", "messages_tool_call.sse"):
        reader = MessagesReader(Listener())
        for line in (folder / name).read_text().splitlines():
            if line.startswith("data: "):
                reader.feed(line.removeprefix("data: "))
        replies.append(reader.reply())
    assert replies[0].text and replies[0].usage.input_tokens
    assert "city" in replies[1].calls[0].parsed_arguments()
    overflow = errors.from_response(400, (folder / "overflow_messages.json").read_text(), None, 0)
    assert overflow.kind == "context_overflow"
