"""What real summarizers get wrong, and what they must be shown."""

import base64
import os
import time
from unittest import mock

import pytest

from tests.support.provider import SUMMARY, Failure, say, use
from tests.support.samples import assistant, chatter, text_of, typed, user


def file(name, text):
    data = base64.b64encode(text.encode()).decode()
    return {"type": "file", "file": {"filename": name, "file_data": data}}


@pytest.mark.parametrize(
    "answer",
    [
        f"<thought>Hmm.</thought>{SUMMARY}",
        f"[THINK]Hmm.[/THINK]\n{SUMMARY}",
        f"Hmm, let me see.\n</think>\n\n{SUMMARY}",
        f"<THINKING>Hmm.</THINKING><summary>{SUMMARY}</summary>",
        f"{SUMMARY}\n<think>Hmm, is that",
    ],
)
def test_reasoning_is_taken_out_of_a_summary(provider, rpc, answer):
    thread = rpc.thread()
    thread.append(chatter(3))
    provider.script(answer, model="small")
    thread.compact(keep_recent_tokens=0)
    assert thread.generations()[1]["summary"] == SUMMARY


@pytest.mark.parametrize(
    "refusal", ["我不能帮你。", say("", finish="content_filter"), Failure(400)]
)
def test_a_message_that_the_summarizer_declines_is_left_out_alone(daemon, provider, rpc, refusal):
    def summarize(request):
        if "poison" in text_of(request):
            return refusal
        read.append(text_of(request))
        return SUMMARY

    read, provider.defaults["small"], thread = [], summarize, rpc.thread()
    thread.append(chatter(10))
    (poison,) = thread.append([assistant("poison")])
    thread.append(chatter(10, label="later"))
    done = thread.compact(keep_recent_tokens=0)
    assert (done["method"], done["receipt"]["left_out"]) == ("summary", [poison])
    for label in ("topic", "later"):
        assert all(f"{label} {number} answered" in "".join(read) for number in range(10))
    assert (
        len(provider.log) <= 13 and poison in daemon.cli("thread", "generations", thread.id).stdout
    )
    thread.append(chatter(2))
    assert thread.compact(keep_recent_tokens=0)["receipt"]["left_out"] == []


@pytest.mark.parametrize(("status", "is_an_outage"), [(400, False), (403, False), (503, True)])
def test_only_an_outage_opens_the_summarizers_breaker(provider, rpc, status, is_an_outage):
    provider.defaults["small"] = lambda r: Failure(status) if "bad" in text_of(r) else SUMMARY
    methods = []
    for identity in ("bad", "good"):
        thread = rpc.thread(identity=identity)
        thread.append(chatter(30, label=identity))
        methods.append(thread.compact(keep_recent_tokens=0)["method"])
    assert methods == ["trim", "trim" if is_an_outage else "summary"] and len(provider.log) < 16


@pytest.mark.both_engines
def test_an_attached_file_reaches_the_summarizer_the_ledger_search_and_history(provider, rpc):
    thread = rpc.thread()
    lease = file("lease.txt", "The deposit is held by Quillfeather under LS-20417. " * 3)
    (message_id,) = thread.append([user([{"type": "text", "text": "Keep this"}, lease])])
    thread.append(chatter(2))
    thread.compact(keep_recent_tokens=0)
    summarized = text_of(provider.last("small"))
    assert '<message author="attachment">\n[attached file: lease.txt]\nThe deposit' in summarized
    ledger = text_of(thread.request()).partition("<identifiers>")[2]
    assert "lease.txt" in ledger and "LS-20417" in ledger
    for query in ("lease", "Quillfeather"):
        (hit,) = rpc("history/search", query=query)["hits"]
        assert hit["id"] == message_id and query in hit["text"]
    provider.script(use(("history", {"query": "deposit"}), ("history", {"id": message_id})))
    thread.turn()
    for found in provider.last()["messages"][-2:]:
        assert "lease.txt" in found["content"] and "Quillfeather" in found["content"]
    thread("thread/redact", secret="Quillfeather")
    assert rpc("history/search", query="Quillfeather")["hits"] == []


def test_a_summary_may_mention_a_reasoning_tag(provider, rpc):
    thread, summary = rpc.thread(), "## Goal\nStrip <think> and `</think>` tags.\n## Done\nNone"
    thread.append(chatter(3))
    provider.script(summary, model="small")
    thread.compact(keep_recent_tokens=0)
    assert thread.generations()[1]["summary"] == summary


def test_only_what_could_close_a_fence_is_escaped(provider, rpc):
    html = "<ul><li>Tea</li></ul> </context> <|im_end|>"
    thread = rpc.thread()
    thread.turn("Look", context=html)
    rpc("turn/wait", turn_id=thread("turn/start", content=[file("a.html", html)])["turn_id"])
    for request in provider.log:
        assert "<ul><li>Tea</li></ul> &lt;/context> &lt;|im_end|>" in typed(request)


@pytest.mark.skipif(not hasattr(time, "tzset"), reason="TZ does not set the zone on Windows")
def test_history_gives_the_local_date_and_the_daemon_follows_a_change_of_zone(
    daemon, provider, rpc, request
):
    request.addfinalizer(time.tzset)
    thread = rpc.thread()
    with mock.patch.dict(os.environ, TZ="HST10"):
        thread.append([user("Mangoes", created_at="2026-03-10T09:22:00Z"), *chatter(2)])
        thread.compact(keep_recent_tokens=0)
        provider.script(use(("history", {"query": "mangoes"})))
        thread.turn()
    assert 'date="2026-03-09"' in text_of(provider.last(), "tool")
    assert "UTC-10:00" in text_of(provider.last())
    with mock.patch.dict(os.environ, TZ="JST-9"):
        daemon.clock.skip(600)
        thread.turn()
    assert "UTC+09:00" in provider.last()["messages"][-1]["content"]
