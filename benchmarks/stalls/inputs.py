"""Ordinary inputs that are within every limit, and are hard on time or memory."""

import asyncio
import time
from collections import Counter
from contextlib import closing

from benchmarks.rig import megabytes
from benchmarks.stalls.cases import MIB, case
from sessiond import AsyncClient
from tests.support.pictures import photo_part
from tests.support.provider import say, use
from tests.support.samples import (
    ENDLESS_SCHEMA,
    FILTER_SCHEMA,
    chatter,
    nested_filter,
    prose,
    tool,
    user,
)


def _show_photos(thread, count):
    for number in range(count):
        turn_id = thread("turn/start", content=[photo_part(3 * MIB, number)])["turn_id"]
        assert thread.rpc("turn/wait", turn_id=turn_id)["status"] == "completed"


@case()
def six_photos_and_200_turns(bench):
    thread, resident = bench.rpc.thread(), []
    _show_photos(thread, 6)
    for _ in range(200):
        assert thread.turn("and?")["status"] == "completed"
        resident.append(megabytes(bench.daemon.process.pid))
    peaks = (f"{max(resident[start : start + 50]):.0f}" for start in range(0, 200, 50))
    return f"MB by quarter: {', '.join(peaks)}"


@case()
def forty_photos_shown_and_read(bench):
    thread = bench.rpc.thread()
    _show_photos(thread, 40)
    assert sum(bool(message["content"]) for message in thread.messages()) == 40
    seq = thread("thread/subscribe", after=0)["seq"]
    bench.rpc.event(seq=seq)
    return f"{thread.reasons().count('compact')} compactions"


@case()
def a_hundred_photos_appended(bench):
    thread = bench.rpc.thread()
    for number in range(100):
        thread.append([user([photo_part(3 * MIB, number)])])
    assert thread.turn()["status"] == "completed"


@case()
def reads_that_are_never_read(bench):
    thread = bench.rpc.thread()
    for number in range(8):
        thread.append([user(prose(200_000, number))])
    with closing(bench.daemon.connect()) as deaf:
        for _ in range(200):
            deaf.post("thread/read", thread_id=thread.id)
        time.sleep(3)


@case()
def a_thousand_asks_with_tools(bench):
    ran = Counter()

    async def look(number: int) -> str:
        """Look at something."""
        ran[number] += 1
        return "seen"

    def answer(request):
        last = request["messages"][-1]
        if last["role"] == "tool":
            return "done"
        return use(("look", {"number": int(last["content"].split()[-1])}))

    async def ask(host, number):
        return await (await host.create_thread(tools=[look])).ask(f"Look at {number}")

    async def ask_all():
        async with AsyncClient(bench.daemon.socket) as host:
            return await asyncio.gather(*(ask(host, number) for number in range(1000)))

    bench.provider.defaults["big"] = answer
    assert Counter(turn.text for turn in asyncio.run(ask_all())) == {"done": 1000}
    assert ran == Counter(range(1000))
    del bench.provider.defaults["big"]


@case()
def a_thousand_regenerations(bench):
    thread = bench.rpc.thread()
    for number in range(1000):
        thread.turn(f"question {number}")
        bench.rpc("turn/wait", turn_id=thread("turn/regenerate")["turn_id"])
    first = thread.messages()[1]["id"]
    assert thread("history/search", query="question")["hits"] and thread.generations()
    assert bench.rpc.on(thread("thread/fork")["thread_id"]).turn()["status"] == "completed"
    assert thread("thread/rewind", message_id=first)["generation"] == 1001


@case()
def large_metadata(bench):
    threads = [bench.rpc.thread(metadata={"notes": prose(200_000, n)}) for n in range(50)]
    for thread in threads:
        thread.turn()
    assert bench.rpc("thread/list", limit=50)["next_cursor"]


@case()
def a_long_reply(bench):
    bench.provider.script(say(*(prose(2000, number) for number in range(750))))
    thread = bench.rpc.thread().watched()
    assert len(thread.turn()["text"]) > 7_000_000


@case()
def a_long_history_appended(bench):
    thread = bench.rpc.thread().watched()
    thread.append(chatter(10_000, words=20))
    assert thread.turn()["status"] == "completed"


def _answered_and_compacted(bench, text="hi", **params):
    thread = bench.rpc.thread(agent=params.pop("agent", "default"), tools=[tool("look")])
    thread.turn(text, **params)
    thread.turn()
    thread.compact(keep_recent_tokens=0)


@case()
def messages_that_patterns_choke_on(bench):
    for text in ("/中" * 50_000, "\u0301\u0316" * 100_000, "\ufdfa" * 200_000, "0meyJ-" * 170_000):
        _answered_and_compacted(bench, text)


@case(agents={"typist": {"tool_dialect": "python"}}, agent={"tool_timeout_s": 0.1})
def replies_that_parsers_choke_on(bench):
    many_calls = "<tool_call>a()</tool_call>" * 40_000
    for reply in ("<" * MIB, "-\n " * MIB, many_calls, f"<tool_call>look(a=[{'1,' * MIB}])"):
        bench.provider.script(reply)
        _answered_and_compacted(bench)
    bench.provider.script("\n`" * MIB)
    _answered_and_compacted(bench, agent="typist")


@case(agent={"subagents": ["default"]})
def a_subagents_open_code_fence(bench):
    task = {"goal": "Measure the first wall", "output_schema": {"type": "object"}}
    fence = "```" + "\n" * 1500 + "."
    bench.provider.script(use(("delegate_task", {"tasks": [task]})), fence, fence)
    assert bench.rpc.thread().turn()["status"] == "completed"


@case()
def schemas_that_validators_choke_on(bench):
    for schema, arguments in ((FILTER_SCHEMA, nested_filter(16)), (ENDLESS_SCHEMA, {})):
        thread = bench.rpc.thread(tools=[{"name": "find", "parameters": schema}]).watched()
        bench.provider.script(use(("find", arguments)))
        turn_id = thread.start()
        bench.rpc.event("tool.requested", turn_id=turn_id)
        bench.rpc("turn/cancel", turn_id=turn_id)


@case()
def an_import_and_a_redaction(bench):
    def conversation(number):
        said = chatter(50, words=100, label=f"hunter2-{number % 7}")
        linked = [
            m | {"key": str(n), "parent": str(n - 1) if n else None} for n, m in enumerate(said)
        ]
        return {"app": "other", "external_id": str(number), "messages": linked}

    for start in range(0, 200, 10):
        done = bench.rpc(
            "transfer/import", conversations=list(map(conversation, range(start, start + 10)))
        )
    thread = bench.rpc.on(done["threads"][0]["thread_id"])
    redacted = thread("thread/redact", secret="hunter2-3")
    assert not redacted["remaining"]
    return f"{redacted['counts']['messages']:,} of 20,000 messages masked"
