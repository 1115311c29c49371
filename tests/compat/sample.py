"""A kept sample: NNNN.sql is a database, and NNNN.jsonl its settings, time and RPC answers."""

import json
from pathlib import Path

from tests.compat import dumps

FOLDER = Path(__file__).with_name("samples")
EVENTS = "events"
"""Stands for a method: the durable events that subscribing replays."""


def names():
    return sorted(file.stem for file in FOLDER.glob("*.sql"))


def embed(text):
    return [1.0, 0.0] if "puppy" in text or "dog" in text else [0.0, 1.0]


def ask(rpc, method, params):
    if method != EVENTS:
        return rpc(method, **params)
    rpc.events.clear()
    last = rpc("thread/subscribe", after=0, **params)["seq"]
    while last and not any(event.get("seq") == last for event in rpc.events):
        rpc.read()
    rpc("thread/unsubscribe", **params)
    return [event for event in rpc.events if 0 < event.get("seq", 0) <= last]


def save(stem, database, setting, answers):
    lines = (json.dumps(line, separators=(",", ":")) + "\n" for line in (setting, *answers))
    stem.with_suffix(".jsonl").write_text("".join(lines))
    stem.with_suffix(".sql").write_text(dumps.dump(database), "utf-8")


def install(stem, daemon, provider):
    """Gives `daemon` the sample's database, settings and time. Returns the recorded answers."""
    setting, *answers = map(json.loads, stem.with_suffix(".jsonl").read_text().splitlines())
    dumps.load(stem.with_suffix(".sql").read_text("utf-8"), daemon.database)
    daemon.configure(**setting["config"])
    daemon.clock.set_by((setting["now"] - daemon.clock.now()) / 1000)
    provider.embed = embed
    return answers


def lost(rpc, answers):
    """Whatever was answered then and is not now. Added fields do not count."""
    return [
        problem
        for method, params, then in answers
        for problem in _differences(then, ask(rpc, method, params), f"{method} {params} ")
    ]


def _differences(then, now, where):
    if isinstance(then, dict) and isinstance(now, dict):
        for key, value in then.items():
            yield from _differences(value, now.get(key, ...), f"{where}.{key}")
    elif isinstance(then, list) and isinstance(now, list) and len(then) == len(now):
        for index, pair in enumerate(zip(then, now, strict=True)):
            yield from _differences(*pair, f"{where}[{index}]")
    elif then != now:
        yield f"{where} was {then!r}, and is {'gone' if now is ... else repr(now)}"
