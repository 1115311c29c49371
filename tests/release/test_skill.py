"""The skill follows its format, and its commands do what it says."""

import json
import re
import shlex

from tests.support.daemons import ROOT
from tests.support.provider import Failure, say, use
from tests.support.samples import text_of, user

SKILL = ROOT / "skills" / "sessiond" / "SKILL.md"


def test_the_skill_has_the_agentskills_layout():
    start, front, body = SKILL.read_text().split("---\n", 2)
    fields = dict(line.split(": ") for line in front.splitlines())  # A second ": " needs quotes.
    assert not start and fields.keys() == {"name", "description", "compatibility"}
    assert fields["name"] == SKILL.parent.name and body.count("\n") < 500
    assert len(fields["description"]) <= 1024 and len(fields["compatibility"]) <= 500


def test_the_skills_commands_run(daemon, provider, sessiond):
    rpc = daemon.start(decisions={"api": "rule"})
    rpc.thread().append([user("We chose a retry policy with backoff")])
    lines = "".join(re.findall(r"```sh\n(.*?)```", SKILL.read_text(), re.DOTALL)).splitlines()
    known, printed = {}, {}
    for line in lines:
        piped, _, command = line.rpartition(" | ")
        program, *words = (known.get(word, word) for word in shlex.split(command))
        assert program == "sessiond"
        if words[0] == "ask":  # It takes signals and a real standard input.
            out = daemon.cli(*words, input=" ".join(shlex.split(piped)[1:])).stdout
        else:
            out = sessiond(*words).out
        printed[" ".join(words[:2])] = json.loads(out) if {"--json", "decide"} & {*words} else out
        for name in ("thread", "memory"):
            if found := re.search(rf'"{name}_id": "(\w+)"', out):
                known[f"${name.upper()}"] = found[1]
    assert "backoff" in printed["search retry backoff"]["hits"][0]["text"] in printed["thread tail"]
    assert printed["memory recall"]["hits"][0]["relevant"]
    assert printed["memory search"]["memories"] and not rpc("memory/list")["memories"]
    assert printed["ask --json"]["status"] == "completed" and "a - b" in text_of(provider.last())
    assert printed["decide --state"]["choice"] == "bug"


def test_ask_prints_one_object_and_its_progress_apart(daemon, provider, rpc):
    provider.script(say("Bro", finish=None), use(("history", {"query": "x"})), "Yes", Failure(404))
    done = daemon.cli("ask", "--json", "Well?")
    answer, progress = json.loads(done.stdout), done.stderr.splitlines()
    assert (answer["status"], answer["text"]) == ("completed", "Yes")
    assert answer["thread_id"] in progress[0] and "trying again" in progress[1]
    assert progress[2:] == ["(using history)"]
    for flags, words in [((), "404"), (("--agent", "nobody"), "no agent")]:
        done = daemon.cli("ask", "--json", *flags, "Well?", check=False)
        answer = json.loads(done.stdout)
        assert (done.returncode, answer["status"]) == (1, "failed")
        assert words in answer["error"]["message"] and not answer["error"]["retryable"]
