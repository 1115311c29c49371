"""Clearing: what goes, what stays, and that it is a generation like any other."""

import json

import pytest

from tests.support.agent_work import TOOLS, file_text, is_cleared, receipts, rounds, work
from tests.support.pictures import photo_part
from tests.support.provider import use
from tests.support.samples import assistant, chatter, prose, result, text_of, user


def cleared(rpc, *earlier, **params):
    """Returns a thread whose first call found the cache cold, and the ids of its messages."""
    thread = rpc.thread(tools=TOOLS, **params)
    ids = thread.append([user("Begin"), *earlier, *rounds(16)])
    assert thread.turn("Go on")["status"] == "completed"
    return thread, ids


@pytest.mark.both_engines
def test_old_results_and_arguments_become_stubs_in_one_generation(daemon, provider, rpc):
    written = {"path": "out/a.txt", "content": file_text(99)}
    thread, ids = cleared(rpc, assistant("Saving.", ("w", "write", written)), result("w", "Saved"))
    sent = provider.last()
    assert is_cleared(sent) == [False] + [True] * 11 + [False] * 5
    assert all(
        f"Step {n}." in text_of(sent) and f"src/part{n}/main.py" in text_of(sent) for n in range(16)
    )
    assert ids[4] in sent["messages"][5]["content"] and not provider.requests("small")
    arguments = json.loads(sent["messages"][2]["tool_calls"][0]["function"]["arguments"])
    assert arguments["path"] == "out/a.txt" and len(arguments["content"]) < 100
    assert ids[1] in arguments["content"] and "src/part99/main.py" in arguments["content"]

    receipt = thread.generations()[1]["receipt"]
    assert receipts(thread) == [("cold_cache", "clear")] and receipt["folded"]["messages"] == 12
    assert receipt["tokens_after"] < receipt["tokens_before"] / 2
    assert thread("thread/get")["tokens"] == thread("thread/context")["tokens"]
    assert thread.texts()[4] == thread.texts(generation=0)[4] == file_text(0)
    assert thread.messages(generation=1)[4]["cleared"]
    before = thread.request()
    assert daemon.restart().on(thread).request() == before


def test_it_is_undone_alone_and_is_not_redone_at_once(provider, rpc):
    thread = rpc.thread(tools=TOOLS)
    thread.append(chatter(4))
    thread.compact(keep_recent_tokens=0)
    thread.append([user("Begin"), *rounds(16)])
    thread.turn()
    assert thread("thread/uncompact") == {"generation": 3}
    assert thread("thread/get")["tokens"] == thread("thread/context")["tokens"]
    thread.turn()
    assert not any(is_cleared(provider.last())) and "<summary>" in text_of(provider.last())


def test_pins_and_marked_tools_stay_and_a_later_pin_returns(daemon, provider):
    rpc = daemon.start(tools={"never_clear": ["to*"]})
    thread = rpc.thread(tools=TOOLS)
    ids = thread.append([user("Begin"), *rounds(1, "todo"), *rounds(18)])
    thread("thread/pin", message_id=ids[3])
    thread.turn()
    assert is_cleared(provider.last())[:4] == [False, False, True, True]
    thread("thread/pin", message_id=ids[6])
    thread.append(rounds(16))
    daemon.clock.skip(299.9)
    daemon.reload(lab={"cache_ttl_s": 1})
    thread.turn()
    assert is_cleared(provider.last())[:4] == [False, False, False, True]
    assert thread("thread/get")["tokens"] == thread("thread/context")["tokens"]


def test_old_images_are_cleared_and_the_words_beside_them_stay(provider, rpc):
    thread, photo = rpc.thread(), photo_part(5000)
    for number in range(20):
        thread.append(
            [user([{"type": "text", "text": f"Photo {number}"}, photo]), assistant("Nice")]
        )
    thread.turn()
    sent = text_of(provider.last())
    assert sent.count("An image was cleared") == 16 and sent.count("data:image") == 4
    assert all(f"Photo {number}" in sent for number in range(20))


def test_the_model_reads_a_cleared_result_back_and_cannot_pass_a_stub_on(provider, rpc):
    thread, ids = cleared(rpc)
    stub = provider.last()["messages"][3]["content"]
    calls = [
        ("history", {"id": ids[2]}),
        ("history", {"query": "part3"}),
        ("write", {"path": stub}),
    ]
    provider.script(use(*calls))
    thread.turn()
    read, found, refused = (each["content"] for each in provider.last()["messages"][-3:])
    assert file_text(0)[:7000] in read and ids[8] in found and "Not run" in refused


def test_a_model_that_keeps_reading_back_has_more_kept(daemon, provider):
    rpc = daemon.start(lab={"cache_ttl_s": 1})

    def kept_after(read_backs):
        thread, ids = cleared(rpc)
        provider.script(use(*(("history", {"id": ids[2 + 2 * n]}) for n in range(read_backs))))
        thread.turn()
        thread.append(rounds(24))
        daemon.clock.skip(2)
        thread.turn()
        return is_cleared(provider.last())[::-1].index(True)

    assert [kept_after(1), kept_after(2), kept_after(4)] == [5, 10, 20]


def test_without_the_history_tool_nothing_is_cleared(daemon, provider):
    thread, _ = cleared(daemon.start(agent={"builtin_tools": []}))
    assert not any(is_cleared(provider.last()))
    assert "history tool" in thread("thread/context")["before_next_call"]["reason"]


def test_a_rewind_to_before_it_undoes_it_and_a_regeneration_does_not(provider, rpc):
    thread, ids = cleared(rpc)
    copy = rpc.on(thread("thread/fork")["thread_id"])
    rpc("turn/wait", turn_id=thread("turn/regenerate")["turn_id"])
    assert provider.last() == provider.requests()[-2] and any(is_cleared(copy.request()))
    for each in (thread, copy):
        each("thread/rewind", message_id=ids[12])
        assert is_cleared(each.request()) == [False] * 6
        assert each("thread/get")["tokens"] == each("thread/context")["tokens"]


@pytest.mark.both_engines
def test_a_fork_that_rewinds_past_it_keeps_its_summary(provider, rpc):
    thread = rpc.thread(tools=TOOLS)
    thread.append(chatter(4))
    thread.compact(keep_recent_tokens=0)
    ids = thread.append([user("Begin"), *rounds(16)])
    thread.turn()
    copy = rpc.on(thread("thread/fork")["thread_id"])
    copy("thread/rewind", message_id=ids[4])
    assert is_cleared(copy.request()) == [False] * 2 and "<summary>" in text_of(copy.request())


def test_folded_messages_that_are_still_sent_stay_through_it(provider, rpc):
    thread = rpc.thread(tools=TOOLS)
    ids = thread.append([user("Begin"), *rounds(3, "todo")])
    thread("thread/pin", message_id=ids[2])
    thread.compact(keep_recent_tokens=0)
    thread("thread/pin", message_id=ids[2], pinned=False)
    thread.append(rounds(16))
    thread.turn()
    assert is_cleared(provider.last()) == [True] * 12 + [False] * 5
    assert thread("thread/get")["tokens"] == thread("thread/context")["tokens"]


@pytest.mark.parametrize("bulk", ["short listings", "many small arguments"])
def test_stubs_are_shorter_than_what_they_replace(provider, rpc, bulk):
    def listing(n):
        return "\n".join(f"src/app/components/widgets/part{n}/file{k}.tsx" for k in range(10))

    thread = rpc.thread(tools=TOOLS)
    given = {} if bulk == "short listings" else {f"k{k}": prose(15, k) for k in range(100)}
    pairs = (
        (assistant("", (f"c{n}", "write", given)), result(f"c{n}", "ok" if given else listing(n)))
        for n in range(16 if given else 150)
    )
    thread.append([user("Begin"), *(message for pair in pairs for message in pair)])
    thread.turn()
    receipt = thread.generations()[1]["receipt"]
    assert receipt["tokens_after"] < 0.7 * receipt["tokens_before"]


def test_a_summary_is_written_from_the_originals(daemon, provider):
    thread, _ = cleared(daemon.start(context={"summarizer_tool_rendering": "full"}))
    thread.compact(keep_recent_tokens=0)
    assert file_text(0) in text_of(provider.last("small"))
    assert "[Cleared" not in text_of(provider.last("small")) + text_of(thread.request())


def test_a_secret_in_a_stub_is_redacted(daemon, provider, rpc):
    thread, _ = cleared(rpc)
    assert thread("thread/redact", secret="src/part3/main.py")["remaining"] == []
    assert b"part3/" not in daemon.stored_bytes() and "part3/" not in text_of(thread.request())
    assert thread("thread/get")["tokens"] == thread("thread/context")["tokens"]


def test_an_export_keeps_the_stubs(daemon, rpc, home, sessiond):
    thread, _ = cleared(rpc)
    before, tokens = thread.request()["messages"], thread("thread/get")["tokens"]
    sessiond("export", "--output", str(home / "all.jsonl"))
    thread("thread/delete")
    sessiond("import", str(home / "all.jsonl"))
    assert thread.request()["messages"] == before and thread("thread/get")["tokens"] == tokens
    assert (
        "Cleared, and now sent like this: 11 messages" in sessiond("thread", "diff", thread.id).out
    )


@pytest.mark.parametrize("api", ["anthropic", "responses"])
def test_a_turn_goes_on_validly_after_it_is_cleared(daemon, provider, api):
    thread = daemon.start(lab={"api": api}).thread(tools=TOOLS).watched()
    work(thread, provider, 30)
    assert ("economy", "clear") in receipts(thread) and prose(750, 0) not in str(provider.last())
