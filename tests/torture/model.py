"""A scripted model that needs no script: the newest request says what it does."""

import itertools
import json
import random
import re
import time

from tests.support.learning import asked, is_comparison, is_extraction
from tests.support.provider import SUMMARY, Failure, Stream, say, use
from tests.support.samples import typed, without_riders

_ORDER = re.compile(r"\b(talk|look|approve|delegate|child)#(\w+)")
_TOKEN = re.compile(r"(c\d+)x\d+([abu])")
_BASE64 = re.compile(r";base64,[\w+/=]*")
"""A photo is long enough to spell a token by chance."""
_IN_SIGHT = {"a": "au", "b": "b", "u": "u"}


def leaks(body):
    """Each token names its identity and scope. A request may hold only those in its own sight."""
    said = (m["content"] for m in body["messages"][::-1] if m["role"] == "user")
    orders = (_ORDER.match(without_riders(each)) for each in said if isinstance(each, str))
    if order := next(filter(None, orders), None):
        identity, scope = _TOKEN.match(order[2]).groups()
        for seen in _TOKEN.finditer(_BASE64.sub("", json.dumps(body))):
            if seen[1] != identity or seen[2] not in _IN_SIGHT[scope]:
                yield f"{seen[0]} leaked to {order[0]}"


def play(provider, fault_rate=0.0):
    """With a `fault_rate`, that share of calls fails, breaks off or stalls."""
    chance, numbers = random.Random(0), itertools.count()

    def slowly(*pieces):
        for piece in pieces:
            time.sleep(chance.random() * 0.01)
            yield piece

    def stall():
        yield "stalling"
        time.sleep(3)

    def answer(body):
        provider.refusals += leaks(body)
        last = body["messages"][-1]
        is_typed = last["role"] == "user" and isinstance(last["content"], str)
        order = _ORDER.match(typed(body)) if is_typed else None
        kind, token = order.groups() if order else ("talk", "")
        mark = {"path": f"run{next(numbers)}"}
        if kind == "delegate":
            tasks = [{"goal": f"child#{token}_{n} does its part"} for n in range(2)]
            return use(("delegate_task", {"tasks": tasks}))
        if kind == "look" or (kind == "child" and token.endswith("0")):
            return use(("look", mark), ("history", {"query": "harbour"}))
        if kind == "approve":
            return use(("pay", mark))
        return Stream(slowly("reply ", "number ", f"{next(numbers)}, seed {body.get('seed')}."))

    def work_in_background(body):
        if is_comparison(body):
            return "both"
        if not is_extraction(body):
            return SUMMARY
        kept = re.search(r"I keep (bee\w+)", asked(body))
        return f"Keeps {kept[1]}" if kept else "None"

    def unreliable(respond):
        def step(body):
            if chance.random() >= fault_rate:
                return respond(body)
            faults = [Failure(500), Failure(429), Failure(400), say("half", finish=None)]
            return chance.choice([*faults, say(b"data: junk\n\n"), Stream(stall())])

        return step

    provider.keeps_requests = False
    provider.defaults.update(
        big=unreliable(answer), wide=unreliable(answer), small=unreliable(work_in_background)
    )
