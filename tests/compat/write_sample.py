"""Has a real daemon write a database that uses every table, and keeps it as a sample."""

import argparse
import json
import os
import sys
import tempfile
from contextlib import closing

from sessiond.store import schema
from tests.compat import dumps, sample
from tests.support.daemons import DaemonThread
from tests.support.provider import SUMMARY, ScriptedProvider, say, use
from tests.support.samples import PNG, assistant, billed, chatter, tool, user
from tests.support.waiting import eventually
from tests.support.web import Web

_BEGINS_S = 1_735_732_800
_CONFIG = {
    "providers": {"lab": {"input_price": 1.0, "output_price": 2.0}},
    "agents": {"default": {"instructions": "Be brief."}},
    "context": {"idle_after_s": 3000, "idle_min_tokens": 400, "keep_recent_tokens": 20},
    "memory": {"embedder": "lab/vectors"},
    "tools": {"permissions": {"wipe": "ask"}},
}


def write(stem):
    with (
        tempfile.TemporaryDirectory(prefix="sd-") as home,
        closing(ScriptedProvider()) as provider,
        closing(DaemonThread(home, provider.url)) as daemon,
    ):
        provider.embed, provider.defaults["big"] = sample.embed, say("ok", usage=billed(2000))
        daemon.clock.set_by(_BEGINS_S - daemon.clock.now() / 1000)
        rpc = daemon.start(**_CONFIG)
        _hold_a_summary(daemon, rpc, provider)
        for step in (_remember, _reshape, _delegate, _chat_over_http, _leave_a_turn_waiting):
            step(rpc, provider)
        pending = ("pending_index", "pending_embeddings")
        eventually(lambda: not any(map(rpc("daemon/status").get, pending)))
        reader = daemon.connect()
        answers = [(*asked, sample.ask(reader, *asked)) for asked in _questions(rpc)]
        daemon.stop()
        if empty := dumps.empty_tables(daemon.database):
            sys.exit(f"Nothing was written to {', '.join(empty)}. Add a step to write_sample.py.")
        assert home not in dumps.dump(daemon.database) + json.dumps(answers)
        sample.save(stem, daemon.database, {"now": daemon.clock.now(), "config": _CONFIG}, answers)


def _hold_a_summary(daemon, rpc, provider):
    thread, gate = rpc.thread(title="held", identity="bo").watched(), provider.gate()
    thread.append(chatter(2, words=120))
    thread.turn()
    provider.script(say(gate, SUMMARY), model="small")
    daemon.clock.skip(3001)
    gate.reached()
    thread.turn("I am back")
    gate.set()
    rpc.event("compaction.finished", outcome="held")


def _remember(rpc, provider):
    def added(text, **more):
        return rpc("memory/add", text=text, **more)["memory_id"]

    rpc("memory/supersede", memory_id=added("Lives in Oslo"), text="Lives in Lima")
    rpc("memory/forget", memory_id=added("Owns a tuba"))
    added("Drinks tea", tags=["food"], pinned=True)
    thread = rpc.thread(title="extracted")
    thread.append([user("We adopted a puppy in 東京"), assistant("Lovely")], idempotency_key="k")
    provider.script("Was in 東京", model="small")
    thread("memory/extract")
    rpc.thread(title="recalled", capture=True).turn(
        "When did we adopt the puppy?", context="an open file"
    )


def _reshape(rpc, provider):
    thread = rpc.thread(title="reshaped", app="desk", external_id="7", metadata={"colour": "red"})
    picture = user([{"type": "image_url", "image_url": {"url": PNG}}])
    ids = thread.append([picture, assistant("A dot"), *chatter(2, words=60)])
    thread("thread/pin", message_id=ids[1])
    thread.compact(keep_recent_tokens=0)
    thread.turn("A wrong turning")
    thread("thread/rewind", message_id=ids[-1])
    thread("thread/repair", message_id=ids[0])
    gone = rpc.thread()
    gone.append([user("Kept by a fork")])
    gone("thread/fork", title="fork")
    gone("thread/delete")


def _delegate(rpc, provider):
    rpc("agent/define", app="desk", name="reader", definition={"description": "Reads."})
    rpc("agent/define", app="desk", name="editor", definition={"subagents": ["reader"]})
    provider.script(use(("delegate_task", {"goal": "Read the first report"})), "Read", "Done")
    rpc.thread(title="parent", app="desk", agent="editor", memory=False).turn("Compare them")


def _chat_over_http(rpc, provider):
    rpc("daemon/listen")
    Web(rpc).chat().talk("Plan a picnic", "For six")


def _leave_a_turn_waiting(rpc, provider):
    thread = rpc.thread(title="waiting", tools=[tool("look"), tool("wipe")]).watched()
    provider.script(use(("look", {"path": "a"}), ("wipe", {"path": "b"})))
    thread.start("Tidy up")
    rpc("tool/claim", call_id=rpc.event("tool.requested")["call_id"])
    rpc.event("approval.requested")
    thread.start("Gently", on_busy="steer")
    thread.start("Then rest")


def _questions(rpc):
    for method in ("thread/list", "approval/list", "usage/calls"):
        yield method, {"all_identities": True}
    yield "memory/export", {}
    yield "token/list", {}
    yield "memory/search", {"query": "tea"}
    yield "history/search", {"query": "東京"}
    yield "agent/list", {"app": "desk"}
    for listed in rpc("thread/list", all_identities=True)["threads"]:
        of_thread = {"thread_id": listed["thread_id"]}
        for noun in ("get", "read", "generations", "turns"):
            yield f"thread/{noun}", of_thread
        yield sample.EVENTS, of_thread
        for generation in rpc("thread/generations", **of_thread)["generations"][:-1]:
            yield "thread/read", of_thread | {"generation": generation["number"]}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--overwrite", action="store_true", help="for a schema not yet released")
    if not parser.parse_args().overwrite and schema.LATEST in sample.names():
        sys.exit(f"Sample {schema.LATEST} exists. If it was never released, run `make baseline`.")
    for name in [name for name in os.environ if name.startswith(("SESSIOND_", "TIKTOKEN_"))]:
        del os.environ[name]
    os.environ["SESSIOND_OFFLINE"] = "1"
    write(sample.FOLDER / schema.LATEST)
    print(f"Wrote sample {schema.LATEST}.")


if __name__ == "__main__":
    main()
