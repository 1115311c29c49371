"""Files, sources and standing approvals, as the command line shows them."""

import re

from tests.support.documents import pdf
from tests.support.provider import delta, say, use
from tests.support.samples import PNG, text_of


def cited(title, end):
    source = {"url": "https://example.com/a", "title": title, "start_index": 0, "end_index": end}
    return {"type": "url_citation", "url_citation": source}


def test_attach_takes_the_documents_that_the_daemon_does(daemon, rpc, provider, home):
    (home / "padded.pdf").write_bytes(pdf("The rent is 900") + b"\0" * 4096)
    (home / "old.doc").write_bytes(b"\xd0\xcf\x11\xe0" + b"\0" * 100)
    done = daemon.cli("chat", input=f"/attach {home}/padded.pdf {home}/old.doc\nRead\n")
    assert "The rent is 900" in text_of(provider.last(), "user")
    assert "Save it as .docx" in done.stderr


def test_sources_and_files_are_named_wherever_a_reply_is_shown(daemon, rpc, provider):
    sources = delta(annotations=[cited("Guide", 4), cited("<b>Map", 4), cited("Guide", 7)])
    drawn = delta(images=[{"type": "image_url", "image_url": {"url": PNG}}])
    provider.script(say("Lima is dry.", sources, drawn))
    told = daemon.cli("ask", "hi").stderr
    thread_id = rpc("thread/list")["threads"][0]["thread_id"]
    markdown = daemon.cli("export", thread_id, "--format", "markdown").stdout
    for shown in (told, markdown, daemon.cli("thread", "report", "-o", "-").stdout):
        assert "[1, 3] Guide https://example.com/a" in shown and "image/png" in shown
        assert shown is told or "<b>Map" not in shown
    assert re.search(r"sessiond attachment att_\w+ -o", told)


def test_always_asks_no_more_about_the_calls_that_wait_until_it_is_revoked(daemon, provider):
    daemon.start(tools={"permissions": {"history": "ask"}})
    provider.script(use(*[("history", {"query": word}) for word in ("one", "two", "three")]))
    assert daemon.cli("chat", input="hi\na\nAnd then?\n").stderr.count("wants to use") == 1
    assert "And then?" in text_of(provider.last(), "user")
    wrong = daemon.cli("approval", "revoke", "--tool", "histroy", check=False)
    assert wrong.returncode == 1 and "These are: history" in wrong.stderr
    assert "history will ask again" in daemon.cli("approval", "revoke").stderr
    provider.script(use(("history", {"query": "four"})))
    assert "wants to use" in daemon.cli("chat", "--resume", input="hi\nn\n").stderr
