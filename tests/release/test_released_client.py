"""The released Python client works with today's daemon, on both engines."""

import json
import re

import pytest

from tests.compat.released.record import APP, prepare, run_app
from tests.support.rpc import RpcError

pytestmark = pytest.mark.both_engines

FRAMES = APP.with_name("0.1.0.frames.jsonl")

ID = re.compile(r"[a-z]{3,4}_[0-9a-f]{16}")
SAME_VALUE = {
    *("type", "kind", "code", "status", "outcome", "reason", "purpose", "role", "author"),
    *("name", "title", "identity", "seq", "generation", "number", "offset"),
}
"""The fields that apps branch on. Other texts and numbers need only keep their types."""
MAY_DIFFER = ("request", "remaining")
"""A provider's request body, and what a purge leaves, which depends on the engine."""


class Replay:
    """Sends recorded requests with today's ids, and compares what comes back with the record."""

    def __init__(self, rpc):
        self.rpc, self.ids, self.posted, self.problems = rpc, {}, {}, []

    def take(self, frame):
        match frame:
            case {"method": "event", "params": event}:
                now = self.rpc.event(event["type"], thread_id=self.ids[event["thread_id"]])
                self.compare(event, now, event["type"])
            case {"method": method, "id": number}:
                self.posted[number] = method, self.rpc.post(method, **self.today(frame["params"]))
            case {"method": _}:
                self.rpc.socket.sendall(json.dumps(self.today(frame)).encode() + b"\n")
            case {"id": number}:
                method, posted = self.posted.pop(number)
                try:
                    now = {"result": self.rpc.result(posted)}
                except RpcError as error:
                    assert "error" in frame, f"{method}: {error}"
                    now = {"error": error.args[0]}
                self.compare(frame, frame | {"result": None, "error": None} | now, method)

    def today(self, value):
        return json.loads(ID.sub(lambda found: self.ids[found[0]], json.dumps(value)))

    def compare(self, then, now, where, key=None):
        if then is None or key in MAY_DIFFER:
            return
        if isinstance(then, dict) and isinstance(now, dict):
            self.problems += [f"{where}.{name} is gone" for name in then if name not in now]
            for name in then.keys() & now.keys():
                self.compare(then[name], now[name], f"{where}.{name}", name)
        elif isinstance(then, list) and isinstance(now, list) and len(then) == len(now):
            for index, pair in enumerate(zip(then, now, strict=True)):
                self.compare(*pair, f"{where}[{index}]")
        elif not self.agrees(then, now, key):
            self.problems.append(f"{where} was {then!r}, and is {now!r}")

    def agrees(self, then, now, key):
        if isinstance(then, str) and ID.fullmatch(then):
            return self.ids.setdefault(then, now) == now is not None
        if key in SAME_VALUE or isinstance(then, bool | list | dict):
            return then == now and type(then) is type(now)
        return type(now) is type(then) or (type(then), type(now)) == (float, int)


def test_its_recorded_requests_get_the_answers_and_events_that_they_got_then(daemon, provider):
    replay = Replay(prepare(daemon, provider))
    for line in FRAMES.read_text().splitlines():
        replay.take(json.loads(line))
    assert replay.problems == []


def test_an_app_on_it_runs_and_asks_what_was_recorded(daemon, provider, released_source):
    def asked(frames):
        return [frame["method"] for frame in frames if frame.get("method", "event") != "event"]

    prepare(daemon, provider)
    frames = run_app(daemon, released_source)
    assert asked(frames) == asked(map(json.loads, FRAMES.read_text().splitlines()))
