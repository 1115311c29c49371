"""Promise 3 over random histories, in every format and every dialect."""

import itertools
import json
import random
import re

import pytest

from tests.support.provider import Failure, call, delta, say
from tests.support.samples import tool

ROUNDS = 3
MARK = re.compile(rb',"cache_control":\{[^}]*\}')
FACTS = ["cat", "boat", "violin", "orchard", "telescope", "kiln"]


class History:
    """Each `do_` method is one thing that can happen to a thread."""

    def __init__(self, daemon, provider, dialect, chance):
        self.daemon, self.provider, self.dialect, self.chance = daemon, provider, dialect, chance
        self.thread = daemon.connect().thread(tools=[tool("look")]).watched()
        self.facts = iter(FACTS)

    def do_talk(self):
        self.provider.script(say(delta(reasoning_content="Hm."), self.chance.choice(["Yes", " "])))
        self.thread.turn("Hello ☃", context=self.chance.choice([None, "an open file"]))

    def do_remember_and_recall(self):
        fact = next(self.facts, "cat")
        self.thread.rpc("memory/add", text=f"Owns a {fact} called Ziggurat{fact}")
        self.thread.turn(f"What is my {fact} called?")

    def do_call_tools(self):
        turn_id, call_id = self._call()
        if self.chance.random() < 0.5:
            self.thread.start("Also this", on_busy="steer")
        self.thread.rpc(
            "tool/respond", call_id=call_id, output="x" * self.chance.choice([0, 20_000])
        )
        self.thread.rpc("turn/wait", turn_id=turn_id)

    def do_cancel_a_call(self):
        self.thread.rpc("turn/cancel", turn_id=self._call()[0])

    def do_cancel_a_reply(self):
        gate = self.provider.gate()
        self.provider.script(say(*self.chance.choice([[], ["Half"]]), gate))
        turn_id = self.thread.start()
        gate.reached()
        self.thread.rpc("turn/cancel", turn_id=turn_id)

    def do_fail(self):
        self.provider.script(say("Half", finish=None), Failure(404))
        self.thread.turn()

    def do_wait(self):
        self.daemon.clock.skip(self.chance.choice([60, 86400]))

    def do_restart_during_a_call(self):
        turn_id, call_id = self._call()
        self.thread = self.daemon.restart().on(self.thread).watched()
        self.thread.rpc("tool/respond", call_id=call_id, output="late")
        self.thread.rpc("turn/wait", turn_id=turn_id)

    def _call(self):
        calls = {
            "native": [call("look", {"path": "é"}), call("missing", "{", 1, "call_2")],
            "python": ['<tool_call>look(path="é")</tool_call><tool_call>missing(+'],
            "typescript": ['<tool_call>look({path: "é"})</tool_call><tool_call>missing(+'],
        }
        self.provider.script(say(delta(reasoning_content="Hm."), "On it.", *calls[self.dialect]))
        turn_id = self.thread.start()
        return turn_id, self.thread.rpc.event("tool.requested", turn_id=turn_id)["call_id"]


class BranchingHistory(History):
    def do_regenerate(self):
        self._replace("turn/regenerate")

    def do_edit(self):
        self._replace("turn/edit", text="Rather, what is my cat called?")

    def do_rewind(self):
        self.thread(
            "thread/rewind", message_id=self.chance.choice(self.thread.messages()[-6:])["id"]
        )

    def _replace(self, method, **params):
        self.provider.script(say(delta(reasoning_content="Hm."), "Otherwise"))
        self.thread.rpc("turn/wait", turn_id=self.thread(method, **params)["turn_id"])


@pytest.mark.parametrize("api", ["openai", "anthropic", "responses"])
def test_what_a_rewind_keeps_encoded_is_what_would_be_encoded_afresh(daemon, provider, api):
    daemon.start(lab={"api": api}, context={"idle_after_s": 0})
    history = BranchingHistory(daemon, provider, "native", chance := random.Random(api))
    steps = [getattr(history, name) for name in vars(History) if name.startswith("do_")]
    steps.remove(history.do_restart_during_a_call)
    history.do_remember_and_recall()
    for _ in range(4):
        for branch in (history.do_regenerate, history.do_edit, history.do_rewind):
            for step in chance.sample(steps, 2):
                step()
            branch()
            kept, counted = history.thread("thread/context"), history.thread("thread/get")["tokens"]
            daemon.host.cache.forget(history.thread.id)
            afresh = history.thread("thread/context")
            assert kept["request"] == afresh["request"] and counted == afresh["tokens"]


@pytest.mark.parametrize("dialect", ["native", "python", "typescript"])
@pytest.mark.parametrize("api", ["openai", "anthropic", "responses"])
def test_every_request_extends_the_one_before_it(daemon, provider, api, dialect):
    daemon.start(lab={"api": api}, agent={"tool_dialect": dialect}, context={"idle_after_s": 0})
    chance = random.Random(api + dialect)
    history = History(daemon, provider, dialect, chance)
    steps = [getattr(history, name) for name in vars(History) if name.startswith("do_")]
    for step in chance.sample(steps * ROUNDS, len(steps) * ROUNDS):
        step()
    history.thread.turn()
    bodies = [MARK.sub(b"", raw) for raw in provider.raw]
    for earlier, later in itertools.pairwise(bodies):
        assert later.startswith(earlier.removesuffix(b"]}"))
    assert "<recall>" in json.dumps(provider.last()) and history.thread.reasons() == ["start"]
