"""The skill and the plugin follow their formats, and their commands do what they say."""

import json
import re
import shlex
import sys

import pytest

from sessiond.core.version import __version__
from tests.support.daemons import ROOT
from tests.support.provider import Failure, say, use
from tests.support.samples import text_of, user

SKILL = ROOT / ".agents" / "skills" / "sessiond" / "SKILL.md"
SUBAGENT = ROOT / "agents" / "browser.md"
PLUGIN = json.loads((ROOT / ".claude-plugin" / "plugin.json").read_text())


def commands_of(page):
    return "".join(re.findall(r"```sh\n(.*?)```", page.read_text(), re.DOTALL)).splitlines()


def front_matter(page):
    start, front, _ = page.read_text().split("---\n", 2)
    assert not start
    return dict(line.split(": ") for line in front.splitlines())  # A second ": " needs quotes.


def test_the_skill_has_the_agentskills_layout():
    fields = front_matter(SKILL)
    assert fields.keys() == {"name", "description", "compatibility"}
    assert fields["name"] == SKILL.parent.name and SKILL.read_text().count("\n") < 500
    assert len(fields["description"]) <= 1024 and len(fields["compatibility"]) <= 500


def test_the_plugin_has_the_one_skill_and_the_subagent():
    assert list((ROOT / PLUGIN["skills"]).glob("*/SKILL.md")) == [SKILL]
    assert not (ROOT / "skills").exists(), "The host would load that folder as well."
    assert PLUGIN["version"] == __version__
    fields = front_matter(SUBAGENT)
    assert (fields["name"], fields["tools"]) == (SUBAGENT.stem, "Bash") and fields["description"]


async def test_the_plugins_mcp_server_answers(daemon, rpc):
    from mcp import Client, StdioServerParameters  # It is slow to import.

    rpc("memory/add", text="Keeps bees")
    (server,) = PLUGIN["mcpServers"].values()
    arguments = ["-m", server["command"], *server["args"]]
    started = StdioServerParameters(command=sys.executable, args=arguments, env=daemon.env)
    async with Client(started) as host:
        assert "Keeps bees" in str(await host.call_tool("recall", {"query": "bees"}))


@pytest.mark.parametrize("page", [SKILL, SUBAGENT], ids=["skill", "subagent"])
def test_the_browse_command_exists_as_it_is_written(sessiond, page):
    (line,) = [each for each in commands_of(page) if " browse " in each]
    assert "--goal" in sessiond(*shlex.split(line)[1:], "--help").out


def test_the_skills_commands_run(daemon, provider, sessiond, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "notes.txt").write_text("Ship on Friday")
    rpc = daemon.start(decisions={"api": "rule"})
    rpc.thread().append([user("We chose a retry policy with backoff")])
    lines = [each for each in commands_of(SKILL) if " browse " not in each]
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
    assert printed['search "retry policy"']["hits"] and "Friday" in str(provider.requests()[0])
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
