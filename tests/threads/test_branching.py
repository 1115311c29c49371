"""Undo, rewind, fork, regenerate and edit, and the history tool."""

import re
from contextlib import suppress

import sqlalchemy as sa
from hypothesis import given
from hypothesis import strategies as st

from sessiond.core.branches import Branch, Strand
from tests.support.provider import SUMMARY, say, use
from tests.support.rpc import RpcError
from tests.support.samples import assistant, chatter, prose, result, text_of, tool, user


def stored_messages(daemon):
    return daemon.sql("SELECT count(*) FROM messages")[0][0]


def test_uncompact_restores_each_earlier_context_and_keeps_later_messages(provider, rpc):
    thread = rpc.thread()
    assert thread.error("thread/uncompact").kind == "conflict"
    for label in ("first", "second"):
        thread.append(chatter(5, label=label))
        provider.script(f"Summary to {label}.", model="small")
        thread.compact(keep_recent_tokens=0)
    thread.turn("later")

    assert thread("thread/uncompact") == {"generation": 3}
    sent = text_of(thread.request())
    assert all(text in sent for text in ("Summary to first.", "second 0 answered", "later"))
    assert "first 0 answered" not in sent
    thread("thread/uncompact")
    assert thread.texts(generation=4) == thread.texts()
    assert thread("thread/get")["tokens"] == thread("thread/context")["tokens"]
    assert thread.error("thread/uncompact").kind == "conflict"


def test_rewinding_erases_nothing_and_can_itself_be_undone(provider, rpc):
    thread = rpc.thread()
    ids = thread.append([user("a"), assistant("b"), user("c"), assistant("d")])
    thread("thread/pin", message_id=ids[2])
    thread("thread/rewind", message_id=ids[1])
    thread.turn("e")
    assert thread.texts() == ["a", "b", "e", "ok"] and thread.messages()[2]["parent_id"] == ids[1]
    assert thread.texts(generation=0) == ["a", "b", "c", "d"]
    assert thread("thread/get")["pinned"] == []
    thread("thread/rewind", message_id=ids[3])
    thread.turn("f")
    assert thread.texts() == ["a", "b", "c", "d", "f", "ok"]
    assert thread.texts(generation=1) == ["a", "b", "e", "ok"]
    assert rpc.thread().error("thread/rewind", message_id=ids[0]).kind == "not_found"


def test_no_summary_of_the_future_survives_a_rewind_or_a_fork(rpc):
    thread = rpc.thread()
    ids = thread.append(chatter(10))
    thread.compact(keep_recent_tokens=200)
    late, early = (rpc.on(thread("thread/fork", message_id=ids[i])["thread_id"]) for i in (-2, 3))
    assert SUMMARY in text_of(late.request())
    thread("thread/rewind", message_id=ids[3])
    for each in (early, thread):
        assert SUMMARY not in text_of(each.request()) and "topic 0 asked" in text_of(each.request())
        assert each.turn()["status"] == "completed"
    late("thread/uncompact")
    assert late.texts(generation=1) == late.texts()


def test_a_fork_copies_no_message_and_outlives_its_source(daemon, rpc):
    thread = rpc.thread(tools=[tool("look")], title="Source")
    ids = thread.append(chatter(5000, 1))
    fork = rpc.on(thread("thread/fork", message_id=ids[5999])["thread_id"])
    assert stored_messages(daemon) == 10_000
    fork.turn("in the fork")
    grandchild = rpc.on(fork("thread/fork", message_id=ids[99])["thread_id"])
    assert (fork("thread/get")["forked_from"], fork("thread/get")["tools"]) == (
        thread.id,
        [tool("look")],
    )

    thread("thread/delete")
    assert [m["id"] for m in fork.messages(limit=2000)][:-2] == ids[:6000]
    assert stored_messages(daemon) == 6002
    assert rpc("history/search", query="2999 asked")["hits"][0]["thread_id"] == fork.id
    fork("thread/delete")
    assert len(grandchild.messages()) == stored_messages(daemon) == 100
    grandchild("thread/delete")
    assert stored_messages(daemon) == 0


def test_regenerate_and_edit_replace_the_last_turn_by_reference(daemon, provider, rpc):
    thread = rpc.thread()
    assert thread.error("turn/regenerate").kind == "conflict"
    provider.script("one", "two", "three", say(provider.gate()))
    first = thread("turn/start", text="question")
    rpc("turn/wait", turn_id=first["turn_id"])
    thread.compact(keep_recent_tokens=0)

    again = thread("turn/regenerate", idempotency_key="k")
    rpc("turn/wait", turn_id=again["turn_id"])
    assert again["message_id"] == first["message_id"]
    assert thread("turn/regenerate", idempotency_key="k") == again
    assert provider.requests()[0] == provider.requests()[1]
    rpc("turn/wait", turn_id=thread("turn/edit", text="better question")["turn_id"])
    assert thread.texts() == ["better question", "three"]
    assert [thread.texts(generation=n) for n in (0, 2)] == [
        ["question", "one"],
        ["question", "two"],
    ]
    assert stored_messages(daemon) == 5

    thread.start()
    assert (
        thread.error("turn/regenerate").kind == thread.error("turn/edit", text="x").kind == "busy"
    )


def test_the_model_can_search_and_read_what_was_folded(provider, rpc):
    def read_the_hit(request):
        found = re.search(r'id="(\w+)".*offset="(\d+)"', request["messages"][-1]["content"])
        return use(("history", {"id": found[1], "offset": int(found[2]), "length": 600}))

    stranger = rpc.thread()
    (foreign,) = stranger.append([user("The walrus password is elsewhere.")])
    thread = rpc.thread().watched()
    long_output = f"{prose(3000)}. The walrus lives under the pier. {prose(3000)}"
    thread.append(
        [user("Go"), assistant(None, ("c", "look", {})), result("c", long_output), *chatter(2)]
    )
    thread.compact(keep_recent_tokens=0)
    assert "history tool" in text_of(thread.request())

    mistakes = use(("history", {"id": foreign}), ("history", {}))
    provider.script(use(("history", {"query": "walrus"})), read_the_hit, mistakes)
    assert thread.turn("Where does it live?")["status"] == "completed"
    hit, passage, *refusals = (m for m in thread.messages() if m["name"] == "history")
    assert (
        "under the pier" in hit["text"]
        and len(hit["text"]) < 500
        and "elsewhere" not in hit["text"]
    )
    assert "under the pier" in passage["text"] and "read on from offset" in passage["text"]
    assert [message["is_error"] for message in refusals] == [True, True]
    assert "tool.requested" not in [event["type"] for event in rpc.events]


def test_the_history_tool_can_be_turned_off_or_replaced_by_the_apps_own(daemon, provider):
    thread = daemon.start().thread(tools=[tool("history")]).watched()
    provider.script(use(("history", {})))
    thread.start()
    assert thread.rpc.event("tool.requested")["name"] == "history"

    thread = daemon.restart(agent={"builtin_tools": []}).thread()
    thread.append(chatter(2))
    thread.compact(keep_recent_tokens=0)
    assert "tools" not in thread.request() and "history" not in text_of(thread.request())


def test_search_finds_any_script_and_no_query_is_an_error(rpc):
    thread = rpc.thread()
    texts = [
        "我明天去北京开会",
        "Send a follow-up about C++",
        "Un café à Montréal",
        "She was running",
    ]
    thread.append([user(text) for text in texts])
    for query, found in zip(["北京", "follow-up", "montreal", "runs"], texts, strict=True):
        assert [hit["text"] for hit in rpc("history/search", query=query)["hits"]] == [found]
    for query in ("", '"', "what's next?", "AND OR NOT (*", "\0"):
        assert rpc("history/search", query=query, thread_id=thread.id)["hits"] == []


def test_a_pin_that_races_a_rewind_never_lands_on_another_message(rpc):
    for _ in range(10):
        thread = rpc.thread()
        ids = thread.append(chatter(3, 1))
        rewinding = rpc.post("thread/rewind", thread_id=thread.id, message_id=ids[1])
        pinning = rpc.post("thread/pin", thread_id=thread.id, message_id=ids[4])
        rpc.result(rewinding)
        with suppress(RpcError):
            rpc.result(pinning)
        thread.append(chatter(3, 1))
        assert thread("thread/get")["pinned"] == []


def test_a_turn_runs_no_more_statements_after_many_regenerations(rpc):
    def statements(thread):
        """Those that read messages, in a turn and its regeneration."""
        seen = []
        note = lambda connection, cursor, sql, *rest: seen.append(sql)  # noqa: E731
        sa.event.listen(sa.Engine, "before_cursor_execute", note)
        try:
            thread.turn("Is the zebra well?")
            rpc("turn/wait", turn_id=thread("turn/regenerate")["turn_id"])
        finally:
            sa.event.remove(sa.Engine, "before_cursor_execute", note)
        return sum("messages.strand = " in sql for sql in seen)

    rpc.thread().turn("I keep a zebra")
    thread = rpc.thread()
    counts = [statements(thread) for _ in range(25)]
    assert 0 < counts[-1] <= counts[2]


@given(
    st.lists(st.integers(0, 12), max_size=8), st.lists(st.integers(0, 12), max_size=8), st.data()
)
def test_a_branch_answers_as_the_list_of_its_messages_would(first, second, data):
    def grown(branch, owners, starts, pk):
        for number, start in enumerate(starts, 1):
            strand = Strand(pk, number, start)
            branch, owners = branch.diverge(strand), owners[:start] + [strand] * (15 - start)
        return branch, owners

    one, mine = grown(Branch((Strand(1, 0, 0),)), [Strand(1, 0, 0)] * 15, first, 1)
    other, theirs = grown(one, mine, second, 2)
    depths = range(*sorted(data.draw(st.tuples(st.integers(0, 15), st.integers(0, 15)))))
    located = list(other.locate(depths))
    assert [(at, s) for s, share in located for at in share] == [(at, theirs[at]) for at in depths]
    assert list(other.locate(depths, newest_first=True)) == located[::-1]
    alike = [mine[at] == theirs[at] for at in range(15)]
    assert [other.holds(*mine[at][:2], at) for at in range(15)] == alike
    assert one.shared_length(other, depths.stop) == min(sum(alike), depths.stop)
