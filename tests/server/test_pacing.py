"""One client can starve neither itself nor others, and leaves nothing behind when it closes."""

import asyncio
import gc
import socket
import weakref
from collections import Counter

import pytest

from sessiond import AsyncClient
from tests.decisions.test_decisions import ASK
from tests.support.provider import say, use
from tests.support.samples import chosen, prose, tool, user
from tests.support.waiting import eventually


def at_a_call(rpc, provider):
    """Returns a thread whose turn waits for the app's tool, the turn's id, and the call's."""
    thread = rpc.thread(tools=[tool("look")]).watched()
    provider.script(use(("look", {})))
    return thread, thread.start(), rpc.event("tool.requested")["call_id"]


async def test_many_asks_with_tools_on_one_client_all_finish(daemon, provider):
    daemon.start(limits={"max_requests_in_flight": 2})
    ran = Counter()

    def look(number: int) -> str:
        """Look at something."""
        ran[number] += 1
        return "seen"

    def answer(request):
        last = request["messages"][-1]
        return (
            "done"
            if last["role"] == "tool"
            else use(("look", {"number": int(last["content"].split()[-1])}))
        )

    async def ask(number):
        return (await (await host.create_thread(tools=[look])).ask(f"See {number}")).text

    provider.defaults["big"] = answer
    async with AsyncClient(daemon.socket) as host:
        assert await asyncio.gather(*map(ask, range(40))) == ["done"] * 40
    assert ran == Counter(range(40))


def test_requests_queue_for_a_slot_and_urgent_ones_go_first(daemon, provider):
    rpc = daemon.deciding().start(limits={"max_requests_in_flight": 1})
    thread, turn_id, call_id = at_a_call(rpc, provider)
    waits, gate = [rpc.post("turn/wait", turn_id=turn_id) for _ in range(5)], provider.gate()
    provider.decide = lambda state, question: gate.pass_through() or chosen("keep", question)
    rpc.post("decide", **ASK)
    gate.reached()
    queued = [rpc.post("thread/update", thread_id=thread.id, title=title) for title in "abc"]

    assert rpc("tool/claim", call_id=call_id)["claimed"]
    rpc("tool/respond", call_id=call_id, output="seen")
    assert [rpc.result(wait)["text"] for wait in waits] == ["ok"] * 5
    other = daemon.connect().on(thread)
    assert other("thread/get")["title"] is None
    gate.set()
    assert rpc.result(queued[-1])["title"] == other("thread/get")["title"] == "c"


def test_a_client_that_does_not_read_is_served_no_further_but_can_still_cancel(daemon, provider):
    rpc = daemon.start(limits={"max_unread_bytes": 1000, "max_unanswered_bytes": 2**20})
    thread, deaf = rpc.thread(), daemon.connect()
    thread.append([user(prose(100_000))])
    provider.script(say(provider.gate()))
    turn_id = thread.start()
    deaf.post("thread/read", thread_id=thread.id)
    deaf.socket.recv(1, socket.MSG_PEEK)
    deaf.post("thread/update", thread_id=thread.id, title="heard")
    deaf.post("turn/cancel", turn_id=turn_id)
    assert rpc("turn/wait", turn_id=turn_id)["status"] == "cancelled"
    deaf.socket.settimeout(0.3)
    with pytest.raises(TimeoutError):
        for _ in range(100_000):
            deaf.post("thread/read", thread_id=thread.id)
    assert thread("thread/get")["title"] is None
    deaf.close()
    eventually(lambda: thread("thread/get")["title"] == "heard")


def test_waits_that_end_together_are_all_answered_however_slowly_they_are_read(daemon, provider):
    rpc, text = daemon.start(limits={"max_unread_bytes": 1000}), prose(20_000)
    provider.script(say(gate := provider.gate(), text))
    turn_id = rpc.thread().start()
    waits = [rpc.post("turn/wait", turn_id=turn_id) for _ in range(100)]
    gate.set()
    assert {rpc.result(wait)["text"] for wait in waits} == {text}


def test_a_closed_clients_waits_are_freed_and_its_writes_take_effect(daemon, provider, rpc):
    thread, turn_id, call_id = at_a_call(rpc, provider)
    before, leaving, half = rpc("daemon/status"), daemon.connect(), daemon.connect()
    wait = half.post("turn/wait", turn_id=turn_id)
    half.socket.shutdown(socket.SHUT_WR)
    for _ in range(50):
        leaving.post("turn/wait", turn_id=turn_id)
    leaving("initialize")
    leaving.close()
    eventually(lambda: rpc("daemon/status")["connections"] == before["connections"] + 1)
    assert rpc("daemon/status")["tasks"] < before["tasks"] + 10

    (leaving := daemon.connect()).post(
        "thread/append", thread_id=thread.id, messages=[user("late")]
    )
    leaving.close()
    rpc("tool/respond", call_id=call_id, output="seen")
    assert half.result(wait)["text"] == "ok"
    eventually(lambda: thread.texts()[-1] == "late")


@pytest.mark.both_engines
@pytest.mark.parametrize("answer", ["not written", "not read"])
def test_a_claim_whose_answer_never_arrived_is_offered_again(daemon, provider, rpc, answer):
    _, _, call_id = at_a_call(rpc, provider)
    leaving = daemon.connect()
    if answer == "not written":
        leaving.socket.shutdown(socket.SHUT_RD)
    leaving.post("tool/claim", call_id=call_id)
    if answer == "not read":
        leaving.socket.recv(1, socket.MSG_PEEK)
    leaving.close()
    assert rpc.event("tool.requested")["call_id"] == call_id
    assert rpc("tool/claim", call_id=call_id)["claimed"]


def test_a_claim_that_was_heard_or_was_anothers_is_never_offered_again(daemon, provider, rpc):
    thread, _, call_id = at_a_call(rpc, provider)
    runner, rival = daemon.connect(), daemon.connect()
    assert runner("tool/claim", call_id=call_id)["claimed"]
    runner.post("initialize")
    rival.post("tool/claim", call_id=call_id)
    for each in (runner, rival):
        each.socket.recv(1, socket.MSG_PEEK)
        each.close()
    eventually(lambda: rpc("daemon/status")["connections"] == 1)
    assert thread("thread/get")["pending_calls"][0]["claimed"]


async def test_the_client_gives_back_a_claim_that_is_in_flight_as_it_closes(daemon, provider, rpc):
    ran, host = [], AsyncClient(daemon.socket)

    def look() -> None:
        """Look."""
        ran.append(True)

    provider.script(use(("look", {})))
    thread = await host.create_thread(tools=[look])
    await thread.start("Look")
    async with asyncio.timeout(20):
        while not host._session.toolbox._claiming:
            await asyncio.sleep(0)
    await host.close()
    eventually(lambda: rpc("daemon/status")["connections"] == 1)
    (call,) = rpc.on(thread)("thread/get")["pending_calls"]
    assert not ran and not call["claimed"]


async def test_the_functions_of_deleted_threads_are_freed(daemon, rpc):
    async def with_its_own_function():
        def look() -> None:
            """Look."""

        functions.add(look)
        return await host.create_thread(tools=[look])

    functions = weakref.WeakSet()
    async with AsyncClient(daemon.socket) as host:
        await (await with_its_own_function()).delete()
        gc.collect()
        assert not functions
        for _ in range(64):
            rpc.on(await with_its_own_function())("thread/delete")
        async with asyncio.timeout(20):
            while len(host._session.toolbox._by_thread) > 1:
                await asyncio.sleep(0.01)
        gc.collect()
        assert len(functions) <= 1
