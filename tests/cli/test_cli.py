"""The command line, run as a user runs it."""

import json
import signal
from contextlib import closing

from tests.support.provider import Failure, say
from tests.support.samples import assistant, chatter, text_of, user
from tests.support.terminal import Terminal


def test_chat_starts_the_daemon_and_takes_piped_lines(process, provider):
    process.configure()
    assert process.cli("status", check=False).returncode == 1
    provider.script("Hello there", "Second")
    lines = [
        "/remember Has a cat",
        "",
        "hi " * 50,
        "/compact",
        "/new",
        "/etc/hosts is mine",
        "/context",
    ]
    try:
        done = process.cli("chat", input="\r\n".join(lines).encode("utf-8-sig"))
        assert done.stdout.startswith("Hello there\nCompacted") and "Second\n" in done.stdout
        assert "- Has a cat\n</memory>" in done.stdout
        assert "Has a cat" in text_of(provider.last(), "system")

        done = process.cli(
            "chat", "--resume", input="/comapct\nagain\n/edit once more\n/retry\n", check=False
        )
        assert done.returncode == 1 and "Try /compact" in done.stderr
        assert "/etc/hosts is mine" in text_of(provider.last()) and "again" not in text_of(
            provider.last(), "user"
        )
        assert json.loads(process.cli("status", "--json").stdout)["threads"] == 2
    finally:
        process.cli("stop")
    assert not process.socket.exists()
    assert "No daemon" in process.cli("stop").stderr


def test_chat_reports_a_daemon_that_cannot_start(process):
    (process.home / "config.toml").write_text("[contxt]")
    done = process.cli("chat", check=False)
    assert done.returncode == 1 and "Did you mean 'context'?" in done.stderr


def test_ask_prints_only_the_answer(daemon, provider, rpc):
    provider.script(say("broken", finish=None), "forty-two", "piped", Failure(404))
    assert daemon.cli("ask", "what", "is", "it?").stdout == "forty-two\n"
    answer = json.loads(
        daemon.cli("ask", "--json", "--resume", "--model", "lab/big", input="a\nb").stdout
    )
    assert answer["text"] == "piped" and rpc.on(answer["thread_id"]).texts()[2] == "a\nb"
    failed = daemon.cli("ask", "hi", check=False)
    assert (failed.returncode, failed.stdout) == (1, "") and "404" in failed.stderr
    assert daemon.cli("ask", check=False).returncode == 2


def test_resuming_says_that_it_does_not_change_the_agent(daemon):
    thread = daemon.start(agents={"terse": {}}).thread()
    answered = daemon.cli("ask", "--resume", thread.id, "--agent", "terse", "hi")
    assert answered.stdout == "ok\n" and "keeps 'default'" in answered.stderr


def test_thread_commands(daemon, rpc):
    thread = rpc.thread(title="Trip \x1b]0;owned\x07[bold]")
    ids = thread.append([user("Look \x1b[2J here"), assistant("Done"), *chatter(5)])
    short = thread.id[4:10]

    def run(*arguments):
        return daemon.cli("thread", *arguments).stdout

    assert thread.id in run("list") and "\x1b" not in run("list") + run("show", short)
    assert "Would fold 12 messages" in run("compact", short, "--keep-recent-tokens=0", "--dry-run")
    run("pin", short, ids[0])
    assert "Compacted 12 messages by summary" in run("compact", short, "--keep-recent-tokens=0")
    assert "request: 12 messages by summary, lab/small" in run("generations", short)
    shown = json.loads(run("show", short, "--generation=1", "--json"))["messages"]
    assert [message["author"] for message in shown] == ["daemon", "human"]
    assert "generation 2" in run("uncompact", short)
    assert len(rpc.on(run("fork", short, ids[3]).strip()).messages()) == 4
    run("rewind", short, ids[1])
    run("repair", short, ids[0])
    assert "Look" not in run("context", short, "--json") and len(thread.messages()) == 2
    assert "No thread" in daemon.cli("thread", "show", "zzz", check=False).stderr


def test_memory_commands(daemon, rpc):
    memory_id = daemon.cli("memory", "add", "Test", "first", "--kind=learning").stdout.strip()
    assert f"{memory_id}\tlearning" in daemon.cli("memory", "list").stdout
    daemon.cli("memory", "forget", memory_id[:9])
    assert json.loads(daemon.cli("memory", "list", "--json").stdout) == {"memories": []}


def test_in_a_terminal_ctrl_c_cancels_the_turn_and_history_is_kept(daemon, provider, rpc):
    provider.script(say("streaming now", provider.gate()), "second answer")
    with closing(Terminal(daemon.env, "chat")) as chat:
        chat.answer("you>", "my question")
        chat.expect("streaming now")
        chat.process.send_signal(signal.SIGINT)
        chat.expect("(cancelled)")
        chat.expect("you>")
        chat.type("\x1b[A")
        chat.answer("my question", "")
        chat.expect("second answer")
        chat.expect("you>")
        chat.type("\x04")
        chat.expect("--resume")
        assert chat.process.wait(20) == 0
