"""Each stated limit, passed by far, against one daemon whose memory and CPU time are capped.

The kernel enforces the caps, so a refusal that is slow or greedy ends the daemon and the test.
"""

import json
import resource
import tempfile
from collections import Counter
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from sessiond.config.settings import Limits
from tests.support.daemons import DaemonProcess
from tests.support.pictures import photo_part
from tests.support.provider import ScriptedProvider, say, use
from tests.support.rpc import RpcError
from tests.support.samples import text_of, tool, user

pytestmark = pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="it needs Linux")

LIMITS = Limits(max_model_calls=30)
MIB = 2**20
MORE_BYTES, MORE_CPU_S = 256 * MIB, 10
"""What each test may add to the daemon's use."""
LONG = "x" * MIB


@pytest.fixture(scope="module")
def capped():
    with (
        tempfile.TemporaryDirectory(prefix="sd-") as home,
        closing(ScriptedProvider()) as provider,
        closing(DaemonProcess(home, provider.url)) as process,
    ):
        process.provider = provider
        process.configure(
            lab={"context_window": 10**8, "input_price": 1.0, "output_price": 1.0},
            agents={
                "boss": {"subagents": ["default"]},
                "poor": {"spending": {"max_per_turn": 0.01}},
            },
            limits={"max_model_calls": LIMITS.max_model_calls},
            database={"synchronous": "normal"},
        )
        yield process


@pytest.fixture
def provider(capped):
    capped.provider.defaults.pop("big", None)
    return capped.provider


@pytest.fixture
def rpc(capped, provider):
    """A connection that must still serve a turn after the test."""
    if not capped.process or capped.process.poll() is not None:
        capped.start().thread().turn()
    pid = capped.process.pid
    ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    pages = int(Path(f"/proc/{pid}/statm").read_text().split()[5])
    for kind, cap in (
        (resource.RLIMIT_CORE, 0),
        (resource.RLIMIT_CPU, sum(map(int, ticks)) // 100 + 1 + MORE_CPU_S),
        (resource.RLIMIT_DATA, pages * resource.getpagesize() + MORE_BYTES),
    ):
        resource.prlimit(pid, kind, (cap, resource.prlimit(pid, kind)[1]))
    with closing(capped.connect()) as connection, ExitStack() as unless_well:
        unless_well.callback(capped.kill)  # The next test then gets a new one.
        yield connection
        provider.defaults.pop("big", None)
        assert connection.thread(memory=False).turn()["text"] == "ok"
        unless_well.pop_all()


def outcomes(rpc, request_ids):
    """How many were served, and how many each limit refused."""
    counted = Counter()
    for request_id in request_ids:
        try:
            rpc.result(request_id)
            counted["served"] += 1
        except RpcError as error:
            counted[error.data["limit"]] += 1
    return counted


def send(rpc, method, params):
    rpc.socket.sendall(b'{"jsonrpc":"2.0","id":0,"method":"%s","params":%s}\n' % (method, params))
    return rpc.read()["error"]


def test_every_setting_under_limits_is_tried():
    assert [name for name in Limits.model_fields if f"test_{name}" not in globals()] == []


def test_max_frame_bytes(rpc):
    rpc.socket.sendall(b'{"jsonrpc": "2.0", "id": 0, "params": "')
    for _ in range(10 * LIMITS.max_frame_bytes // MIB):
        rpc.socket.sendall(LONG.encode())
    assert outcomes(rpc, [0]) == {"max_frame_bytes": 1}
    rpc.socket.sendall(b'"}\n')


@pytest.mark.parametrize("opener", [b"[", b'{"a":'])
def test_max_json_depth(rpc, opener):
    assert send(rpc, b"initialize", opener * 4 * MIB)["data"]["limit"] == "max_json_depth"


@pytest.mark.parametrize("tiny", [b"0,", b"{},", b'"",'])
def test_max_json_values(rpc, tiny):
    many = b"[%s0]" % (tiny * (LIMITS.max_frame_bytes // 4))
    assert send(rpc, b"initialize", many)["data"]["limit"] == "max_json_values"


def test_max_requests_in_flight(rpc):
    burst = [rpc.post("thread/list", limit=1) for _ in range(LIMITS.max_requests_in_flight)]
    burst += [rpc.post("initialize") for _ in range(4 * LIMITS.max_requests_in_flight)]
    assert outcomes(rpc, burst) == {"served": len(burst)}


def test_max_unanswered_bytes(rpc, provider):
    provider.script(say(provider.gate()))
    turn_id = rpc.thread().start()
    waits = [rpc.post("turn/wait", turn_id=turn_id) for _ in range(12_000)]
    assert outcomes(rpc, [waits.pop()]) == {"max_unanswered_bytes": 1}
    assert rpc("turn/cancel", turn_id=turn_id)["status"] == "cancelled"
    assert outcomes(rpc, waits)["served"] > 10_000


def test_max_unread_bytes(rpc, capped):
    thread = rpc.thread(memory=False)
    thread.append([user(f"{number} {'word ' * 200_000}") for number in range(4)])
    with closing(capped.connect()) as deaf:
        reads = [deaf.post("thread/read", thread_id=thread.id) for _ in range(1000)]
        assert len(deaf.result(reads[0])["messages"]) == 4
        assert len(thread.messages()) == 4


def test_max_context_bytes(rpc):
    thread, photo = rpc.thread(memory=False), user([photo_part(3 * MIB)])
    for _ in range(3 * LIMITS.max_context_bytes // (4 * MIB)):
        thread.append([photo])
    assert thread.error("thread/context").data["limit"] == "max_context_bytes"
    thread("thread/delete")


def test_max_page_bytes(rpc):
    thread = rpc.thread(memory=False)
    thread.append([user([photo_part(2 * MIB, number)]) for number in range(5)])
    assert len(thread("thread/read")["messages"]) == 2


@pytest.mark.parametrize("on_busy", ["queue", "steer"])
def test_max_queued_turns(rpc, provider, on_busy):
    thread, gate, counted = rpc.thread(), provider.gate(), Counter()
    provider.script(say(gate))
    thread.start()
    gate.reached()
    given = {"thread_id": thread.id, "text": "more", "on_busy": on_busy}
    for _ in range(5):
        counted += outcomes(rpc, [rpc.post("turn/start", **given) for _ in range(100)])
    assert counted == {"served": 100, "max_queued_turns": 400}
    thread("thread/delete")


def test_max_tools(rpc):
    tools = [{"name": f"t{number}"} for number in range(5 * LIMITS.max_tools)]
    assert rpc.error("thread/create", tools=tools).data["limit"] == "max_tools"
    assert rpc.thread().error("thread/update", tools=tools).data["limit"] == "max_tools"


def test_max_model_calls(rpc, provider):
    before = len(provider.log)
    provider.defaults["big"] = lambda _: use(("missing", {"try": len(provider.log)}))
    assert rpc.thread(memory=False).turn()["error"]["limit"] == "max_model_calls"
    assert len(provider.log) - before == LIMITS.max_model_calls


def test_max_page_size(rpc):
    thread = rpc.thread(memory=False)
    thread.append([user("a")] * (LIMITS.max_page_size + 1))
    page = thread("thread/read", limit=2**31 - 1)
    assert len(page["messages"]) == LIMITS.max_page_size and page["next_cursor"]


def test_max_subscriber_backlog_bytes(rpc, capped):
    thread = rpc.thread(identity="watched")
    with closing(capped.connect()) as slow:
        slow("identity/subscribe", identity="watched")
        thread("thread/update", metadata={"a": LONG})
        for number in range(2 * LIMITS.max_subscriber_backlog_bytes // MIB):
            thread("thread/update", title=str(number))
        assert slow.event("subscription.lagged")["identity"] == "watched"
        assert len(slow.events) < 20 and slow("initialize")["protocol"] == 1


@pytest.mark.parametrize(
    ("method", "name", "limit", "others"),
    [
        ("thread/create", "identity", 256, {}),
        ("thread/create", "title", 1000, {}),
        ("turn/start", "idempotency_key", 256, {"thread_id": "t", "text": "a"}),
        ("thread/compact", "instructions", 4000, {"thread_id": "t"}),
        ("memory/add", "text", 20_000, {}),
    ],
)
def test_the_length_of_a_text(rpc, method, name, limit, others):
    said = rpc.error(method, **others, **{name: LONG * 4}).message
    assert said == f"`{name}`: String should have at most {limit} characters."


def test_the_length_of_a_transfer(rpc):
    talk, many = {"app": "a", "external_id": "e", "messages": []}, 20_000
    long_talk = talk | {"messages": [user("a", key="k")] * many}
    records = [{"type": "memory", "memory": {}}] * many
    for method, params, name in (
        ("transfer/import", {"conversations": [talk] * many}, "conversations"),
        ("transfer/import", {"conversations": [long_talk]}, "conversations.0.messages"),
        (
            "transfer/restore",
            {"header": {"version": 1, "identity": "a"}, "records": records},
            "records",
        ),
    ):
        assert rpc.error(method, **params).message.startswith(f"`{name}`: List should have at most")


@pytest.mark.parametrize(
    "params",
    [
        lambda: {"thread_id": "t", "messages": [{}] * 500_000},
        lambda: {"thread_id": "t", "messages": [{"role": "user", "content": [0] * 500_000}]},
        lambda: {"thread_id": "t", "messages": [], **dict.fromkeys(map(str, range(300_000)))},
    ],
    ids=["messages", "parts", "names"],
)
def test_a_request_that_is_wrong_many_times_over(rpc, params):
    assert send(rpc, b"thread/append", json.dumps(params()).encode())["code"] == -32602


def test_an_unknown_name_of_any_length(rpc):
    assert rpc.error(LONG * 4).kind == "method_not_found"
    assert rpc.error("thread/create", **{LONG * 4: 1}).kind == "invalid_params"


def test_search_reads_the_start_of_a_message_and_the_ends_of_a_query(rpc):
    filler = "filler " * 300_000
    rpc.thread(identity="long").append([user(f"aardvark {filler} zebra")])
    assert rpc("history/search", identity="long", query="zebra")["hits"] == []
    assert len(rpc("history/search", identity="long", query=f"{'of ' * MIB}aardvark")["hits"]) == 1


def test_max_result_bytes(rpc, provider):
    thread = rpc.thread(tools=[tool("look")], memory=False).watched()
    provider.script(use(("look", {})))
    turn_id = thread.start()
    rpc("tool/respond", call_id=rpc.event("tool.requested")["call_id"], output=LONG * 2)
    assert rpc("turn/wait", turn_id=turn_id)["status"] == "completed"
    shown = text_of(provider.last(), "tool")
    assert len(shown) < 17 * 1024 and "characters left out" in shown


def test_max_tasks(rpc, provider):
    tasks = [{"goal": f"Measure wall number {number}"} for number in range(2000)]
    provider.script(use(("delegate_task", {"tasks": tasks})))
    thread = rpc.thread(agent="boss", memory=False)
    assert thread.turn()["status"] == "completed"
    assert "at most 16 tasks" in text_of(provider.last(), "tool")
    assert rpc("thread/list", parent_id=thread.id)["threads"] == []


def test_max_per_turn(rpc):
    ended = rpc.thread(agent="poor", memory=False).turn("word " * 200_000)
    assert ended["error"]["limit"] == "max_per_turn"


def test_a_reply_without_end(rpc, provider):
    provider.script(say(*[LONG] * 24))
    assert "8,388,608 characters" in rpc.thread(memory=False).turn()["error"]["message"]
