"""The commands that look at threads, and at what the daemon is doing."""

import json
import re
import signal
import subprocess
import sys

from hypothesis import given, settings
from hypothesis import strategies as st
from rich.cells import cell_len

import sessiond
from sessiond import cli
from sessiond.cli.render.wrapping import wrapped
from sessiond.cli.thread import group as thread_group
from tests.support.console import run
from tests.support.provider import SUMMARY, Failure, say, use
from tests.support.samples import assistant, chatter, result, tool, user
from tests.support.waiting import eventually

OUR_STYLES = re.compile(r"\x1b\[(?:0|1|2|4|31)m")


def titles(*flags):
    return [each["title"] for each in run("thread", "list", "--json", *flags).json["threads"]]


def test_list_filters_sorts_and_follows_pages(daemon):
    rpc = daemon.start(agents={"coder": {}}, limits={"max_page_size": 2})
    old = rpc.thread(title="Old trip", app="mail")
    old.append(chatter(3, words=5))
    daemon.clock.skip(1)
    rpc.thread(title="100% large", agent="coder").append(chatter(1, words=900))
    daemon.clock.skip(1)
    rpc.thread(title="New TRIP")
    rpc.thread(title="Theirs", identity="bo")
    rpc.thread(title="Done")("thread/update", archived=True)
    daemon.clock.skip(3600)
    old.append([user("again")])

    assert titles() == ["Old trip", "New TRIP", "100% large"]
    assert titles("--sort=created") == ["New TRIP", "100% large", "Old trip"]
    assert titles("--sort=tokens") == ["100% large", "Old trip", "New TRIP"]
    assert titles("--sort=messages") == ["Old trip", "100% large", "New TRIP"]
    assert titles("--title=trip") == ["Old trip", "New TRIP"]
    assert titles("--title=%") == titles("--agent=coder") == ["100% large"]
    written = old("thread/get")["updated_at"]
    assert titles("--app=mail") == titles("--since", written) == ["Old trip"]
    assert titles("--archived") == ["Done"] and titles("--identity=bo") == ["Theirs"]
    assert len(titles("--all", "--all-identities", "--since=1d")) == 5
    cut = run("thread", "list", "--limit=1")
    assert [(row["id"], row["messages"]) for row in cut.rows] == [(old.id, "7")]
    assert "raise --limit" in cut.err and not run("thread", "list", "--limit=3").err
    assert "'soon' is not a time" in run("thread", "list", "--since=soon", status=2).err


def test_list_loads_nothing_that_is_slow_to_import(daemon, rpc):
    thread = rpc.thread()
    command = [sys.executable, "-X", "importtime", "-m", "sessiond", "thread", "list"]
    done = subprocess.run(command, env=daemon.env, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert thread.id in done.stdout and "click" in loaded
    assert not loaded & {"pydantic", "asyncio", "anyio", "sqlalchemy", "rich", "jinja2"}


def test_every_lazy_name_loads():
    assert all(getattr(sessiond, name) for name in sessiond.__all__)
    assert set(sessiond.__all__) <= set(dir(sessiond)) and not hasattr(sessiond, "Nothing")
    for group, names in (((), cli.COMMANDS), (("thread",), thread_group.COMMANDS)):
        listed = re.findall(r"(?m)^  (\w+)  ", run(*group, "--help").out)
        assert listed == sorted(names)
    assert "No such command 'lst'" in run("thread", "lst", status=2).err


def test_stored_escape_sequences_never_reach_a_terminal(daemon, provider, rpc):
    nasty = "harbour \x1b]0;owned\x07 \x1b[2J \x9b1m \u202e [bold]x[/bold]"
    thread = rpc.thread(title=nasty)
    thread.append([user(nasty), assistant(nasty, ("c", "t", nasty)), result("c", nasty)])
    thread.append(chatter(3))
    provider.script(nasty, model="small")
    thread.compact(keep_recent_tokens=0)
    thread.turn()
    about_it = [("thread", verb, thread.id) for verb in ("show", "diff", "tree")]
    others = [("thread", "tail", thread.id, "-n99"), ("thread", "list"), ("search", "harbour")]
    for command in (*about_it, *others, ("usage", "--by=thread")):
        for flags, columns in (((), 140), ((), None), (("--json",), 140)):
            shown = run(*command, *flags, columns=columns).out
            assert "owned" in shown, command
            assert not re.search("[\x07\x1b\x9b\u202e]", OUR_STYLES.sub("", shown)), command
    assert "[bold]x[/bold]" in run("thread", "list", columns=140).out


def test_a_table_fits_the_terminal_and_loses_nothing(rpc):
    title = "東京の旅 " * 9 + "x" * 70
    thread = rpc.thread(title=title)
    thread.append(chatter(1, words=900))
    for columns in (56, 80, 250):
        lines = OUR_STYLES.sub("", run("thread", "list", columns=columns).out).splitlines()
        assert max(map(cell_len, lines)) <= columns
        assert "".join("".join(lines).split()).endswith("".join(title.split()))
        assert re.match(rf"{thread.id[:12]} .* 2 +2,\d\d\d", lines[1])


@settings(max_examples=40)
@given(st.text("ab 東"), st.integers(2, 9))
def test_wrapping_keeps_every_character(text, width):
    lines = wrapped(text, width)
    assert "".join("".join(lines).split()) == "".join(text.split())
    assert max(map(cell_len, lines)) <= width


def test_diff_puts_what_was_folded_after_its_summary(provider, rpc):
    thread = rpc.thread()
    ids = thread.append(chatter(4))
    assert "has not been compacted" in run("thread", "diff", thread.id, status=1).err
    thread("thread/pin", message_id=ids[0])
    rpc("memory/add", text="Has a cat")
    thread.compact(keep_recent_tokens=0)
    later = thread.append(chatter(4, label="later"))
    provider.script("## Goal\nThe second summary.", model="small")
    thread.compact(keep_recent_tokens=0)
    thread("thread/rewind", message_id=thread.append(chatter(1))[0])

    first = run("thread", "diff", thread.id, 1, "--json").json
    assert [message["id"] for message in first["removed"]] == ids[1:]
    assert SUMMARY in first["summary"] and first["memory_added"] == ["Has a cat"]
    latest = run("thread", "diff", thread.id, "--json").json
    assert SUMMARY in latest["removed"][0]["text"] and "second summary" in latest["summary"]
    assert [message["id"] for message in latest["removed"][1:]] == later
    rewound = run("thread", "diff", thread.id, 3, "--json").json
    assert (len(rewound["removed"]), rewound["summary"]) == (1, None)

    wide = run("thread", "diff", thread.id, 1, columns=120).out
    assert re.search(r"Summary that is now sent +│ No longer sent: 7 messages", wide)
    assert re.search(r"A scripted summary. +│ +\w", wide) and "+ Has a cat" in wide
    piped = run("thread", "diff", thread.id, 1).out
    assert piped.index("A scripted summary") < piped.index("topic 3 answered")
    narrow = OUR_STYLES.sub("", run("thread", "diff", thread.id, 2, columns=80).out)
    assert narrow.splitlines()[4:6] == ["   ## Goal", "   The second summary."]
    assert "3 more; --full" in narrow and "<user_words>" not in narrow
    whole = run("thread", "diff", thread.id, 2, "--full", columns=80).out
    assert "<user_words>" in whole and all(each in whole for each in later)
    assert "no generation 9" in run("thread", "diff", thread.id, 9, status=1).err
    assert "none before it" in run("thread", "diff", thread.id, 0, status=1).err


def test_tree_shows_forks_and_sub_agents_from_any_member(daemon, provider):
    rpc = daemon.start(agent={"subagents": ["worker"]}, agents={"worker": {"model": "lab/child"}})
    root = rpc.thread(title="Root")
    provider.script(use(("delegate_task", {"tasks": [{"goal": "Dig the garden"}]})))
    root.turn()
    daemon.clock.skip(1)
    fork = rpc.on(root("thread/fork", title="Fork")["thread_id"])
    leaf = fork("thread/fork", title="Leaf")["thread_id"]
    daemon.clock.skip(1)
    root("thread/fork", title="Last")

    def drawn():
        return re.sub(r"thr_\w+  |\d+ messages", "", run("thread", "tree", leaf).out).splitlines()

    assert drawn() == [
        "Root  ()",
        "├─ Dig the garden  (sub-agent, )",
        "├─ Fork  (fork, )",
        "│  └─ Leaf  (fork, )  <",
        "└─ Last  (fork, )",
    ]
    assert "Dig the garden" in titles("--all") and "Dig the garden" not in titles()
    root("thread/delete")
    assert drawn() == ["Fork  (fork, )", "└─ Leaf  (fork, )  <"]


def test_rename_archive_and_delete(rpc):
    one, two = rpc.thread(), rpc.thread(title="Two")
    run("thread", "rename", one.id[4:11], "A", "name")
    run("thread", "archive", one.id, two.id)
    run("thread", "archive", "--remove", one.id)
    assert (titles(), titles("--archived")) == (["A name"], ["Two"])

    assert "--yes" in run("thread", "delete", one.id, status=2).err
    assert "A name" in run("thread", "delete", one.id, columns=80, typed="n\n", status=1).err
    assert "No thread" in run("thread", "delete", "--yes", one.id, "zzz", status=1).err
    assert "Several" in run("thread", "delete", "--yes", "thr_", status=1).err
    assert len(titles("--all")) == 2
    run("thread", "delete", one.id, columns=80, typed="y\n")
    run("thread", "delete", "--yes", two.id, two.id[:10])
    assert titles("--all") == []


def test_the_start_of_a_message_id_is_enough_even_on_an_abandoned_branch(rpc):
    thread = rpc.thread()
    ids = thread.append(chatter(2))
    run("thread", "rewind", thread.id, ids[0][4:12])
    assert len(thread.messages()) == 1
    run("thread", "rewind", thread.id, ids[2][:12])
    assert [message["id"] for message in thread.messages()] == ids[:3]
    assert "No message" in run("thread", "pin", thread.id, "zz", status=1).err


def test_search_marks_the_words_as_the_index_sees_them(rpc):
    thread, other = rpc.thread(title="Trip"), rpc.thread(identity="bo")
    (found, *_) = thread.append([user("We ran to the Cafés. 我们去东京旅行"), *chatter(4)])
    other.append([user("running")])
    thread.compact(keep_recent_tokens=0)
    shown = run("search", "running", "the", "cafe", "东京", columns=100).out
    assert re.findall(r"\x1b\[31m\x1b\[1m(.*?)\x1b", shown) == ["ran", "Cafés", "东", "京"]
    (row,) = run("search", "running").rows
    assert (row["thread"], row["message"], row["title"]) == (thread.id, found, "Trip")
    assert run("search", "running", "--thread", other.id).rows[0]["passage"] == "running"
    assert "raise --limit" in run("search", "topic", "--limit=2").err
    assert "not indexed" in run("search", "the", "?").err
    assert "No messages match" in run("search", "zebra").err


def test_status_says_what_is_stuck_and_what_comes_next(daemon, provider):
    rpc = daemon.start(tools={"permissions": {"wipe": "ask"}}, context={"idle_min_tokens": 100})
    idle, failed, slow = (rpc.thread(title=title) for title in ("Idle", "Failed", "Slow"))
    idle.turn()
    provider.script(Failure(503), Failure(503), model="small")
    failed.append(chatter(4))
    failed.compact(keep_recent_tokens=0)
    stuck = rpc.thread(title="Stuck", tools=[tool("wipe")], identity="bo").watched()
    provider.script(use(("wipe", {"path": "/"})))
    turn_id = stuck.start()
    approval_id = rpc.event("approval.requested")["approval_id"]
    stuck.start("and then")
    slow.append(chatter(4))
    provider.script(say(gate := provider.gate(), SUMMARY), model="small")
    assert run("status", "--json").json["open_breakers"] == ["lab/small"]
    assert re.search(r"lab/small\t1\topen for \d+ s more", run("status").out)
    daemon.clock.skip(61)
    rpc.post("thread/compact", thread_id=slow.id, keep_recent_tokens=0)
    gate.reached()

    found = run("status", "--json").json
    locks = {each["title"]: (each["holder"], each["waiting"]) for each in found["locks"]}
    assert locks == {"Stuck": (turn_id, 1), "Slow": ("compact", 0)}
    assert found["breakers"] == [{"name": "lab/small", "failures": 1, "open_until": None}]
    assert [(job["title"], job["work"]) for job in found["idle_jobs"]] == [("Idle", ["compaction"])]
    shown = run("status").out
    assert re.search(rf"{stuck.id}\t{turn_id}\t\d+ s\t1\tapproval\tStuck", shown)
    assert re.search(rf'{approval_id}\t{stuck.id}\t10 min\twipe {{"path": "/"}}', shown)
    assert f"{idle.id}\tin 5 min\tcompaction\tIdle" in shown
    rpc("approval/respond", approval_id=approval_id, allow=True)
    assert "\t1\twipe\tStuck" in run("status").out
    gate.set()


def test_tail_follows_across_a_restart_and_repeats_nothing(daemon, provider, rpc, home):
    thread = rpc.thread()
    thread.append([user("too old"), assistant("last word")])
    lines = run("thread", "tail", thread.id, "--json").out.splitlines()
    assert [json.loads(line)["message"]["text"] for line in lines] == ["too old", "last word"]
    assert run("thread", "tail", thread.id, "-n0").out == ""

    screen = home / "screen"
    command = [sys.executable, "-m", "sessiond", "thread", "tail", "-f", "-n1", thread.id]
    with screen.open("w") as out:
        tail = subprocess.Popen(command, env=daemon.env, stdout=out, stderr=out)

    def expect(text):
        eventually(lambda: text in screen.read_text())

    try:
        expect("last word")
        provider.script(say("Half \x1b[2J", gate := provider.gate(), "and\nwhole"))
        turn_id = thread.start("question")
        expect("Half")
        gate.set()
        rpc("turn/wait", turn_id=turn_id)
        expect("whole")
        daemon.stop()
        expect("waiting for the daemon")
        daemon.start().on(thread).append([user("after the restart")])
        expect("after the restart")
        tail.send_signal(signal.SIGINT)
        assert tail.wait(20) == 0
    finally:
        tail.kill()
    said = [line[3:] for line in screen.read_text().splitlines() if line.startswith("   ")]
    assert said == ["last word", "question", "Half \ufffd[2Jand", "whole", "after the restart"]


def test_the_shell_completes_commands_and_thread_ids(daemon, rpc, monkeypatch):
    thread = rpc.thread(title="Trip")
    assert "_SESSIOND_COMPLETE=zsh_complete" in run("completion", "zsh").out

    def offered(line):
        monkeypatch.setenv("_SESSIOND_COMPLETE", "bash_complete")
        monkeypatch.setenv("COMP_WORDS", f"sessiond {line}")
        monkeypatch.setenv("COMP_CWORD", str(len(line.split(" "))))
        return [each.removeprefix("plain,") for each in run().out.split()]

    assert offered("thread t") == ["tail", "tree", "turns"]
    assert offered("thread show ") == offered("usage --thread th") == [thread.id]
    assert offered(f"thread show {thread.id[4:7]}") == [thread.id[4:]]
    daemon.stop()
    assert offered("thread show ") == []
