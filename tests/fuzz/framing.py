"""Bytes from a client: however they arrive, each line is bound to a method or refused by kind."""

import json

from sessiond.core.errors import SessiondError
from sessiond.protocol import framing, rpc
from sessiond.server.handlers import METHODS
from tests.fuzz.common import assert_storable, json_lines, pieces
from tests.support.samples import PNG, assistant, result, tool, user

_MAX_BYTES, _MAX_DEPTH, _MAX_VALUES = 2000, 12, 200
_KINDS = {"parse_error", "invalid_request", "method_not_found", "invalid_params", "limit_exceeded"}
_AT = "2024-03-01T10:00:00Z"

WORDS = [
    *METHODS,
    *sorted({name for method in METHODS.values() for name in method.params.model_fields}),
    *("id", "type", "function", "role", "[", '{"a":', "\n", "\r", "\ufeff", "\\u0000", "\\ud800"),
]


def seeds():
    said = [user("a", created_at=_AT), assistant(None, ("c", "f", {})), result("c", "b")]
    image = {"type": "image_url", "image_url": {"url": PNG}}
    talk = {"app": "a", "external_id": "e", "messages": [user("a", key="k")]}
    record = {"type": "message", "thread_id": "thr_1", "number": 0, "message": {}}
    requests = {
        "initialize": {"client": {"name": "a"}},
        "thread/create": {"title": "a", "tools": [tool("f")], "metadata": {"a": [1.5]}},
        "thread/append": {"thread_id": "t", "messages": said},
        "turn/start": {"thread_id": "t", "content": [{"type": "text", "text": "a"}, image]},
        "memory/import": {"memories": [{"text": "a", "noted_on": "2024-03-01", "said_at": _AT}]},
        "memory/recall": {"query": "a", "now": _AT, "limit": 3},
        "transfer/import": {"conversations": [talk]},
        "transfer/restore": {"header": {"version": 1, "identity": "a"}, "records": [record]},
    }
    for method, params in requests.items():
        yield json_lines({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
    yield b'{"id": "a", "params": ' + b"[" * 20 + b"]" * 20 + b"}\n \r\n{}"
    yield b'{"jsonrpc": "2.0", "id": 7, "method": "' + b"a" * _MAX_BYTES + b'"}\n[]'


def check(data):
    framer = framing.Framer(_MAX_BYTES)
    frames = [frame for piece in pieces(data + b"\n", data) for frame in framer.feed(piece)]
    lines = [line for line in data.split(b"\n") if line.strip() or len(line) > _MAX_BYTES]
    for frame, line in zip(frames, lines, strict=True):
        if len(line) > _MAX_BYTES:
            assert line.startswith(frame.start)
            _check_refusal(frame.start, rpc.limit_exceeded("max_frame_bytes", _MAX_BYTES, "Long"))
        else:
            assert frame == line
            _check_request(frame)


def _check_request(frame):
    try:
        request = rpc.read_request(frame, _MAX_DEPTH, _MAX_VALUES)
        assert_storable(request)
        assert _depth(request.params) < _MAX_DEPTH
        assert _sent(list(request)) == list(request)
        _, params = METHODS.bind(request.method, request.params)
    except SessiondError as error:
        _check_refusal(frame, error)
    else:
        again = _sent(params.model_dump(mode="json", exclude_unset=True))
        assert METHODS.bind(request.method, again)[1] == params


def _check_refusal(frame, error):
    response = _sent(rpc.error_response(rpc.id_of_refused(frame, error), error))
    assert response["error"]["data"]["kind"] in _KINDS
    assert not isinstance(response["id"], bool | list | dict)
    assert error.hint and 0 < len(error.message) < 1500


def _sent(value):
    """What a client reads, even one that takes every Unicode line break for the end of a line."""
    (line,) = framing.encode(value).decode().splitlines()
    return json.loads(line)


def _depth(value):
    if not isinstance(value, dict | list):
        return 0
    return 1 + max(map(_depth, value.values() if isinstance(value, dict) else value), default=0)
