"""Projects, versions and temporary chats, from the command line."""

import re

from tests.support.learning import block
from tests.support.provider import use
from tests.support.samples import text_of


def test_a_chat_in_a_project_keeps_its_memories_there_and_an_admin_sees_them(daemon, rpc, provider):
    daemon.cli("chat", "--scope", "novel", input="/remember Ada is the heroine\n/new\nA kayak\n")
    assert "Ada" in block(provider.last())
    daemon.cli("ask", "--instructions", "Rhyme.", "hi")
    assert not block(provider.last()) and "Rhyme." in text_of(provider.last(), "system")
    assert "[novel] Ada" in daemon.cli("memory", "list").stdout
    assert "Ada" not in daemon.cli("memory", "list", "--scope", "work").stdout
    assert "kayak" in daemon.cli("search", "kayak").stdout
    assert "kayak" not in daemon.cli("search", "kayak", "--scope", "work").stdout
    daemon.cli("thread", "set", "--scope", "novel", "--isolated", "--instructions", "")
    daemon.cli("ask", "--resume", "last", "again")
    assert "Ada" in block(provider.last()) and "Rhyme." not in str(provider.last())
    assert daemon.cli("thread", "list", "--scope", "novel").stdout.count("[novel]") == 3
    refused = daemon.cli("ask", "--resume", "last", "--scope", "x", "hi", check=False)
    assert refused.returncode == 2 and "thread set" in refused.stderr


def test_versions_are_shown_and_switched(daemon, rpc, provider):
    provider.script("First", "Second")
    daemon.cli("chat", input="hi\n/retry\n")
    assert "version 2/2" in daemon.cli("thread", "show").stdout
    reply = rpc.on(rpc("thread/list")["threads"][0]["thread_id"]).messages()[1]["id"]
    assert (
        "2 versions" in daemon.cli("thread", "switch", reply, "--version", "3", check=False).stderr
    )
    daemon.cli("thread", "switch", reply, "--version", "1")
    assert "First" in daemon.cli("thread", "show").stdout


def test_a_temporary_chat_leaves_nothing(daemon, rpc):
    daemon.cli("chat", "--ephemeral", input="quokka\n/fork\nquokka\n/new\nquokka\n")
    daemon.cli("ask", "--ephemeral", "quokka")
    assert b"quokka" not in daemon.stored_bytes()
    thread = rpc.thread(ephemeral=True)
    thread.turn("wombat")
    assert "wombat" in daemon.cli("thread", "show", thread.id).stdout


def test_a_file_is_named_in_a_thread_and_can_be_saved(daemon, rpc, home):
    (home / "lease.txt").write_text("The rent is 900.")
    daemon.cli("ask", "--attach", str(home / "lease.txt"), "Read it")
    shown = re.search(r"\[lease.txt, 16 bytes: (\S+)]", daemon.cli("thread", "show").stdout)
    daemon.cli("attachment", shown[1], "-o", str(home / "copy.txt"))
    assert (home / "copy.txt").read_text() == "The rent is 900."


def test_the_chat_can_allow_a_tool_always(daemon, provider):
    daemon.start(tools={"permissions": {"history": "ask"}})
    provider.script(*[use(("history", {"query": word})) for word in ("one", "two")])
    assert daemon.cli("chat", input="hi\na\n").stderr.count("wants to use") == 1
    assert text_of(provider.last(), "tool").count("Nothing has been folded") == 2
