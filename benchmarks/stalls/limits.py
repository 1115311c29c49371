"""Each setting under [limits], at its default, met and then passed by far."""

import json
import time
from contextlib import closing, suppress

from benchmarks.stalls.cases import MIB, case
from sessiond.config.settings import Limits
from tests.support.pictures import photo_part
from tests.support.provider import say, use
from tests.support.rpc import RpcError
from tests.support.samples import prose, tool, user
from tests.support.waiting import eventually

LIMITS = Limits()


def _refused_by(rpc, params):
    rpc.socket.sendall(b'{"jsonrpc":"2.0","id":0,"method":"thread/create","params":%s}\n' % params)
    return rpc.read()["error"]["data"]["limit"]


@case()
def max_frame_bytes_passed(bench):
    assert (
        _refused_by(bench.rpc, b'"%s"' % (b"x" * 10 * LIMITS.max_frame_bytes)) == "max_frame_bytes"
    )


@case(parses_a_large_frame=True)
def max_frame_bytes_met(bench):
    thread, text = bench.rpc.thread(), prose(6_500_000)[: LIMITS.max_frame_bytes - 1000]
    thread.append([user(text)])
    assert thread.texts() == [text]


@case()
def max_json_depth(bench):
    assert _refused_by(bench.rpc, b"[" * 500_000) == "max_json_depth"


@case()
def max_json_values_passed(bench):
    for tiny in (b"0,", b"{},", b'"",', b'"\\\\",'):
        many = tiny * (LIMITS.max_frame_bytes // len(tiny) - 100)
        assert _refused_by(bench.rpc, b"[%s0]" % many) == "max_json_values"


@case(parses_a_large_frame=True)
def max_json_values_met(bench):
    bench.rpc.thread(metadata={"tiny": [{}] * (LIMITS.max_json_values - 100)}).turn()


@case(parses_a_large_frame=True)
def max_json_values_met_by_messages(bench):
    bench.rpc.thread().append([user("hello")] * (LIMITS.max_json_values // 3 - 100))


@case()
def max_requests_in_flight(bench):
    for request in [bench.rpc.post("thread/create") for _ in range(5000)]:
        bench.rpc.result(request)


@case()
def max_unanswered_bytes(bench):
    bench.provider.script(say(gate := bench.provider.gate(), "late"))
    turn_id, served = bench.rpc.thread().start(), 0
    with closing(bench.daemon.connect()) as rpc:
        waits = [rpc.post("turn/wait", turn_id=turn_id) for _ in range(20_000)]
        with suppress(RpcError):
            rpc.result(waits.pop())
        with closing(bench.daemon.connect()) as leaving:
            for _ in range(10_000):
                leaving.post("turn/wait", turn_id=turn_id)
            leaving("initialize")
        eventually(lambda: bench.rpc("daemon/status")["tasks"] < len(waits))
        gate.set()
        for wait in waits:
            with suppress(RpcError):
                served += rpc.result(wait)["text"] == "late"
    assert 0 < served < len(waits)
    return f"{served:,} waits were held"


@case()
def max_unread_bytes(bench):
    bench.provider.script(say(prose(200_000)))
    turn_id = bench.rpc.thread().turn()["turn_id"]
    with closing(bench.daemon.connect()) as deaf:
        for _ in range(5000):
            deaf.post("turn/wait", turn_id=turn_id)
        time.sleep(3)


@case()
def max_queued_turns(bench):
    thread, gate = bench.rpc.thread(), bench.provider.gate()
    bench.provider.script(say(gate))
    thread.start()
    for _ in range(LIMITS.max_queued_turns):
        thread.start(prose(2000))
    assert thread.error("turn/start", text="more").data["limit"] == "max_queued_turns"
    thread("thread/delete")


@case()
def max_tools(bench):
    tools = [tool(f"t{n}", prose(40, n)) for n in range(5 * LIMITS.max_tools)]
    assert bench.rpc.error("thread/create", tools=tools).data["limit"] == "max_tools"
    thread = bench.rpc.thread(tools=tools[: LIMITS.max_tools])
    assert thread.turn()["status"] == "completed" and thread("tool/search", query="harbour")


@case()
def max_model_calls(bench):
    bench.provider.script(*(use(("missing", {"try": n})) for n in range(LIMITS.max_model_calls)))
    assert bench.rpc.thread().turn()["error"]["limit"] == "max_model_calls"


@case()
def max_context_bytes(bench):
    thread = bench.rpc.thread()
    for number in range(LIMITS.max_context_bytes // (4 * MIB) - 1):
        thread.append([user([photo_part(3 * MIB, number)])])
    assert thread.turn()["status"] == "completed" and thread.reasons() == ["start"]
    return f"its request has {len(json.dumps(thread.request())) / 1e6:.0f} MB"


@case()
def max_page_size_and_bytes(bench):
    thread = bench.rpc.thread()
    for _ in range(10):
        thread.append([user(prose(800, number)) for number in range(500)])
    assert len(thread.messages(limit=2**31 - 1)) == 5000


@case()
def max_subscriber_backlog_bytes(bench):
    thread = bench.rpc.thread(metadata={"notes": "x" * MIB})
    with closing(bench.daemon.connect()) as slow:
        slow("identity/subscribe")
        for number in range(100):
            thread("thread/update", title=str(number))
        slow.event("subscription.lagged")
