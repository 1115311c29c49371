"""Plain functions as app tools."""

import asyncio
import threading
from dataclasses import dataclass
from datetime import date
from functools import partial
from typing import Annotated, Literal

import anyio
import pytest
from pydantic import Field

from sessiond import AsyncClient, Client, InvalidParams
from tests.support.provider import use
from tests.support.samples import tool
from tests.support.waiting import eventually


@dataclass
class Fare:
    day: date
    euros: int


def fare(
    day: date,
    seat: Annotated[Literal["first", "second"], Field(description="The class.")] = "second",
) -> Fare:
    """The price of a ticket."""
    if day.year < 2000:
        raise ValueError("too long ago")
    return Fare(day, 90 if seat == "first" else 40)


def results_of(provider):
    return [each["content"] for each in provider.last()["messages"] if each["role"] == "tool"]


def test_functions_are_described_run_and_answered(provider, rpc, caplog):
    both = threading.Barrier(2, timeout=20)

    def meet(json: int) -> str:
        both.wait()
        return f"{json} in {len(host.list_threads())}"

    async def stuck() -> None:
        host.list_threads()

    async def unsendable() -> float:
        return float("nan")

    def opaque() -> object:
        return object()

    async def let_down() -> None:
        (awaited := asyncio.Future()).cancel()
        await awaited

    days = [("fare", {"day": day}) for day in ("2031-05-04", "1900-01-01", "soon")]
    others = [("meet", {"json": 1}), ("meet", {"json": 2}), ("stuck", {}), ("unsendable", {})]
    others += [("opaque", {}), ("let_down", {})]
    provider.script(use(*days, *others, ("look", {})), "done")
    with Client() as host:
        functions = [fare, meet, stuck, unsendable, opaque, let_down]
        thread = host.create_thread(tools=[*functions, tool("look")])
        for event in thread.send("hi"):
            if event.type == "tool.requested" and event.name == "look":
                assert host.claim_tool(event.call_id)
                host.respond_tool(event.call_id, "by hand")
        schema = thread.get().tools[0]["function"]
    assert schema["description"] == "The price of a ticket."
    assert schema["parameters"]["required"] == ["day"]
    assert schema["parameters"]["properties"]["seat"] == {
        "default": "second",
        "description": "The class.",
        "enum": ["first", "second"],
        "type": "string",
    }
    expected = ['{"day":"2031-05-04","euros":40}', "ValueError: too long ago", "do not fit. day:"]
    expected += ["1 in 1", "2 in 1", "plain `def`", "could not be sent"]
    expected += ["ran, but its result could not be sent. Its object", "CancelledError", "by hand"]
    for wanted, given in zip(expected, results_of(provider), strict=True):
        assert wanted in given
    assert "Tool fare raised ValueError" in caplog.text


async def test_a_call_runs_once_among_windows_and_across_a_restart(daemon, provider, rpc):
    ran, restarted = [], anyio.Event()

    async def clock() -> str:
        ran.append(True)
        await restarted.wait()
        return "10:15"

    provider.script(use(("clock", {})), "done")
    waiting = rpc.thread(app="a", external_id="x", tools=[tool("clock")]).watched()
    turn_id = waiting.start()
    rpc.event("tool.requested")
    async with AsyncClient() as one, AsyncClient() as other:
        for host in (one, other):
            thread = await host.create_thread(app="a", external_id="x", tools=[clock, fare])
        await anyio.to_thread.run_sync(eventually, lambda: ran)
        await anyio.to_thread.run_sync(daemon.restart)
        restarted.set()
        assert (await other.wait_turn(turn_id)).text == "done"
        assert ran == [True] and results_of(provider) == ["10:15"]

        provider.script(use(("fare", {"day": "2031-05-04", "seat": "first"})))
        await (await thread.fork()).ask("And first class?")
        assert '"euros":90' in results_of(provider)[-1]


def test_a_function_is_given_up_when_its_turn_is_cancelled_or_its_client_closes(provider, rpc):
    began, ended = threading.Semaphore(0), threading.Semaphore(0)

    async def forever() -> None:
        began.release()
        try:
            await anyio.sleep_forever()
        finally:
            ended.release()

    provider.script(use(("forever", {})), use(("forever", {})))
    with Client() as host:
        thread = host.create_thread(tools=[forever])
        turn_id = thread.start("one").turn_id
        assert began.acquire(timeout=20) and host.cancel_turn(turn_id) == "cancelled"
        assert ended.acquire(timeout=20)
        turn_id = thread.start("two").turn_id
        assert began.acquire(timeout=20)
    assert rpc("turn/wait", turn_id=turn_id)["status"] == "completed"
    assert "The app closed" in results_of(provider)[-1] and ended.acquire(timeout=20)


def test_what_cannot_be_a_tool_is_refused_by_name():
    def unhinted(city): ...
    def starred(*cities: str): ...
    def opaque(lock: threading.Thread): ...
    def unknown(city: "Nowhere"): ...  # noqa: F821
    def yielding():
        yield

    with pytest.raises(InvalidParams, match="single tool in a list"):
        Client().create_thread(tools=fare)
    for wrong, said in (
        (lambda: 1, "named function"),
        (partial(fare, seat="first"), "named function"),
        ("fare", "named function"),
        (unhinted, "`city` of tool `unhinted`"),
        (starred, "`cities` of tool `starred`"),
        (opaque, "`opaque` give no JSON Schema.*Thread"),
        (unknown, "Nowhere"),
        (yielding, "is a generator"),
    ):
        with pytest.raises(InvalidParams, match=said):
            Client().create_thread(tools=[wrong])
