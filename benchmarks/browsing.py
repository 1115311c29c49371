"""Runs the shop's ten tasks through `sessiond eval`, with only the deciding model swapped.

python -m benchmarks.browsing [--model MODEL] [--seed N] [--save FOLDER] [RUN ...]
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path
from statistics import mean

from examples.shop.site import Shop, serving
from examples.shop.tasks import as_cases, tasks_of
from sessiond.config.settings import DEFAULT_MODEL
from sessiond.prompt.tokens import estimate
from tests.support.daemons import DaemonProcess
from tests.support.oracle import Oracle
from tests.support.provider import ScriptedProvider, say

RUNS = ("oracle", "oracle+writer", "random", "rule", "model")
LIMITS = {"max_steps": 15, "max_options": 26}


class CountingOracle(ScriptedProvider):
    """Serves the oracle, and bills what it is sent by the estimate that the daemon uses."""

    def __init__(self, tasks):
        super().__init__()
        self._oracle = Oracle(tasks)
        self.decide, self.defaults["big"] = self._oracle.decide, self._write

    def decision(self, body, headers):
        reply = super().decision(body, headers)
        sent = json.dumps([body["state"], body["questions"]], separators=(",", ":"))
        reply.body["usage"]["input_tokens"] = estimate(sent)
        return reply

    def _write(self, body):
        text = self._oracle.write(body)
        sent = sum(estimate(message["content"]) for message in body["messages"])
        return say(text, usage={"prompt_tokens": sent, "completion_tokens": estimate(text)})


def evaluate(daemon, cases, run, model):
    """Only the plain oracle has a scripted writer. Every other run has the real model write."""
    daemon.reload(browser=LIMITS | {"writer": "lab/big" if run == "oracle" else model})
    named = {"random": "random", "rule": "rule", "model": f"chat/{model}"}.get(run, "default")
    command = [sys.executable, "-m", "sessiond", "eval", cases, f"--model=decision/{named}"]
    done = subprocess.run([*command, "--json"], env=daemon.env, capture_output=True, text=True)
    assert done.stdout, done.stderr
    return json.loads(done.stdout)["goals"]


def report(run, goals):
    def average(key):
        """Both counts of tokens are of the same tasks, so that they can be compared."""
        known = [g[key] for g in goals if "tokens" not in key or g["tokens"] is not None]
        return f"{mean(known):,.1f}" + " (some unknown)" * (len(known) < len(goals))

    for goal in goals:
        print(f"  {goal['name']}: {goal['error'] or ', '.join(goal['failures']) or 'passed'}")
    counts = (f"{key} {sum(goal[key] for goal in goals)}" for key in ("passed", "arrived"))
    means = (f"{key} {average(key)}" for key in ("steps", "seconds", "tokens", "chat_tokens"))
    load = f"{os.getloadavg()[1]:.1f}" if hasattr(os, "getloadavg") else "unknown"
    print(f"{run}: {', '.join(counts)}; means: {', '.join(means)}; load {load}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="*", default=RUNS, help=", ".join(RUNS))
    parser.add_argument("--model", default=DEFAULT_MODEL, help="The real chat model.")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--save", type=Path, help="A folder for each run's paths and answers.")
    given = parser.parse_args()
    if unknown := set(given.runs) - set(RUNS):
        parser.error(f"There is no run {min(unknown)!r}.")
    tasks = tasks_of(shop := Shop(given.seed))
    with (
        tempfile.TemporaryDirectory() as home,
        serving(shop.page) as url,
        closing(CountingOracle(tasks)) as provider,
        closing(DaemonProcess(home, provider.url)) as daemon,
    ):
        (cases := Path(home, "cases.jsonl")).write_text(as_cases(tasks, url), encoding="utf-8")
        del daemon.env["SESSIOND_OFFLINE"]
        rpc = daemon.deciding(deadline_ms=3_000_000, seed=given.seed).start()
        if set(given.runs) != {"oracle"}:  # Loading the model is not part of any task's time.
            rpc.socket.settimeout(3000)
            rpc("decide", state="Up.", question="It is up.", model=f"decision/chat/{given.model}")
        for run in given.runs:
            report(run, goals := evaluate(daemon, cases, run, given.model))
            if given.save:
                (given.save / f"{run}.json").write_text(json.dumps(goals, indent=2))
            assert run != "oracle" or all(goal["passed"] for goal in goals), "The oracle failed."


if __name__ == "__main__":
    main()
