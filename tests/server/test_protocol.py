"""The socket's manners: right errors, stated limits, and a connection that outlives both."""

import json
import socket
from unittest import mock

from hypothesis import given
from hypothesis import strategies as st

from sessiond.core import jsontext
from sessiond.protocol import framing
from tests.support.samples import chatter, tool


def send_raw(rpc, line):
    rpc.socket.sendall(line + b"\n")
    return rpc.read()


def test_bad_lines_get_the_right_error_and_the_connection_lives_on(rpc):
    for line, code in [
        (b"{not json", -32700),
        (b"\xff\xfe", -32700),
        (b'{"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": {"client": NaN}}', -32700),
        (b'{"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": {"x": 1e999}}', -32700),
        (b"[]", -32600),
        (b"42", -32600),
        (b'{"jsonrpc": "2.0", "id": 0}', -32600),
        (b'{"jsonrpc": "2.0", "id": {}, "method": "initialize"}', -32600),
        (b'{"jsonrpc": "1.0", "id": 0, "method": "initialize"}', -32600),
        (b'{"jsonrpc": "2.0", "id": 0, "method": "no/such"}', -32601),
        (b'{"jsonrpc": "2.0", "id": 0, "method": "thread/get", "params": ["x"]}', -32602),
    ]:
        error = send_raw(rpc, line)["error"]
        assert error["code"] == code, line
        assert error["data"]["hint"] and error["data"]["retryable"] is False
    assert send_raw(rpc, b'{"method": 3, "jsonrpc": "2.0", "id": "mine"}')["id"] == "mine"
    assert rpc("initialize", client="tests")["protocol"] == 1


def test_wrong_parameters_are_named_with_the_nearest_right_one(rpc):
    thread = rpc.thread()
    assert "`title`" in rpc.error("thread/create", titel="x").data["hint"]
    assert "thread/list" in rpc.error("thread/lst").data["hint"]
    for method, params, named in [
        ("turn/start", {"text": 5}, "text"),
        ("turn/start", {}, "either `text` or `content`"),
        ("turn/start", {"text": ""}, "empty"),
        ("thread/read", {"limit": "10"}, "limit"),
        ("thread/read", {"limit": True}, "limit"),
        ("thread/read", {"generation": 2**70}, "generation"),
        ("thread/read", {"cursor": "nonsense"}, "cursor"),
        ("thread/subscribe", {"after": 99}, "after"),
        ("thread/append", {"messages": [{"role": "wizard"}]}, "messages.0.role"),
        ("thread/append", {"messages": [{"role": "user", "created_at": "soon"}]}, "created_at"),
        ("thread/update", {"tools": [tool("a"), tool("a")]}, "two tools"),
        ("thread/update", {"model": "nowhere/x"}, "nowhere"),
    ]:
        error = thread.error(method, **params)
        assert (error.kind, error.code) == ("invalid_params", -32602)
        assert named in error.message
    assert thread.messages() == []


def test_unknown_ids_are_not_found(rpc):
    for method in ("get", "read", "delete", "compact", "context", "generations", "subscribe"):
        assert rpc.error(f"thread/{method}", thread_id="thr_0").kind == "not_found"
    for method, params in [
        ("turn/start", {"thread_id": "\0", "text": "x"}),
        ("turn/wait", {"turn_id": "x"}),
        ("turn/cancel", {"turn_id": "x"}),
        ("tool/claim", {"call_id": "x"}),
        ("tool/respond", {"call_id": "x", "output": ""}),
        ("memory/forget", {"memory_id": "x"}),
        ("thread/create", {"agent": "x"}),
        ("thread/read", {"thread_id": rpc.thread().id, "generation": 1}),
    ]:
        assert rpc.error(method, **params).kind == "not_found"


def test_notifications_blank_lines_and_crlf_get_no_answer(rpc):
    rpc.socket.sendall(b'\r\n  \n{"jsonrpc": "2.0", "method": "no/such"}\r\n')
    assert send_raw(rpc, b'{"jsonrpc": "2.0", "id": "x", "method": "initialize"}\r')["id"] == "x"


def test_a_client_that_stops_sending_still_gets_its_answer(rpc):
    rpc.socket.sendall(b'{"jsonrpc": "2.0", "id": 7, "method": "thread/create"}')
    rpc.socket.shutdown(socket.SHUT_WR)
    assert rpc.result(7)["thread_id"]


def test_an_oversized_frame_is_refused_before_it_ends(daemon):
    rpc = daemon.start(limits={"max_frame_bytes": 1000})
    rpc.socket.sendall(b'{"jsonrpc": "2.0", "id": 77, "params": "' + b"x" * 2000)
    refusal = rpc.read()
    assert refusal["id"] == 77
    assert refusal["error"]["data"]["limit"] == "max_frame_bytes"
    rpc.socket.sendall(b"x" * 500_000 + b'"}\n')
    assert rpc("initialize")["protocol"] == 1


def test_nesting_is_limited(daemon):
    def nested(depth):
        return json.loads('{"a":' * depth + "1" + "}" * depth)

    rpc = daemon.start()
    assert rpc.thread(metadata=nested(126))("thread/get")["metadata"] == nested(126)
    assert rpc.error("thread/create", metadata=nested(127)).data["limit"] == "max_json_depth"
    assert send_raw(rpc, b"[" * 1_000_000)["error"]["data"]["limit"] == "max_json_depth"
    rpc = daemon.restart(limits={"max_json_depth": 10})
    assert rpc.error("thread/create", metadata=nested(9)).kind == "limit_exceeded"


def test_a_burst_of_quick_requests_is_served_whole(rpc):
    burst = [rpc.post("initialize") for _ in range(600)]
    assert {rpc.result(request)["protocol"] for request in burst} == {1}


def test_tools_and_pages_are_limited(daemon):
    rpc = daemon.start(limits={"max_tools": 1, "max_page_size": 3})
    assert rpc.error("thread/create", tools=[tool("a"), tool("b")]).data["limit"] == "max_tools"
    thread = rpc.thread(tools=[tool("a")])
    thread.append(chatter(4))
    assert len(thread("thread/read", limit=100)["messages"]) == 3
    assert len(thread.messages(limit=100)) == 8


@given(st.lists(st.binary(max_size=30)), st.integers(1, 40))
def test_frames_do_not_depend_on_how_the_bytes_arrive(lines, step):
    data = b"".join(line + b"\n" for line in lines)
    framer = framing.Framer(20)
    frames = [f for at in range(0, len(data), step) for f in framer.feed(data[at : at + step])]
    expected = [
        None if len(line) > 20 else line
        for line in data.split(b"\n")
        if line.strip() or len(line) > 20
    ]
    assert [frame if isinstance(frame, bytes) else None for frame in frames] == expected


@given(st.text(st.characters() | st.sampled_from("\0\ud83d\ude00\u2028\x85\n")))
def test_any_text_is_one_line_on_the_wire_and_storable_after_it(text):
    line = framing.encode({"text": text}).decode()
    assert len(line.splitlines()) == 1
    arrived = jsontext.loads(line)["text"]
    assert b"\0" not in arrived.encode()
    assert arrived == text or any(c == "\0" or "\ud800" <= c <= "\udfff" for c in text)


JSON = st.recursive(
    st.none() | st.integers() | st.text('a,[]{}"\\ é'),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(',"\\]'), inner),
)


@given(JSON, st.sampled_from([None, 1]), st.integers(1, 9))
def test_values_are_counted_without_parsing(value, indent, step):
    def counted(value):
        inner = value.values() if isinstance(value, dict) else value
        return 1 + sum(map(counted, inner)) if isinstance(value, list | dict) else 1

    text = json.dumps(value, indent=indent).encode()
    assert jsontext.count_values(text, 10**6) == counted(value)
    with mock.patch.object(jsontext, "_SLICE", step):  # Only an empty container can then be missed.
        empty = text.count(b"[]") + text.count(b"{}")
        assert 0 <= jsontext.count_values(text, 10**6) - counted(value) <= empty
    assert framing.encode_in_pieces(value) == framing.encode(value)
