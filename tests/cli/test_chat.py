"""The chat's prompt, pickers and commands."""

import base64
import io
import shlex
import zipfile
from contextlib import closing

import anyio
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sessiond.cli.chat.attachments import dropped_paths, paths_in, read_file
from sessiond.cli.chat.turn_display import show_turn
from sessiond.client.aio import AsyncClient
from sessiond.core.errors import InvalidParams
from sessiond.core.suggestions import near_names
from sessiond.protocol import events
from tests.support.provider import delta, say, use
from tests.support.samples import billed, chatter, text_of, typed
from tests.support.terminal import Terminal


@pytest.fixture
def chat(daemon, provider):
    provider.models = [{"id": name} for name in ("big", "small", "vendor/huge")]
    daemon.start(agent={"builtin_tools": ["request_plan_review"]})
    with closing(Terminal(daemon.env, "chat")) as terminal:
        terminal.expect("you>")
        yield terminal


def press(chat, keys, then):
    chat.type(keys)
    chat.expect(then)


def enter(chat, keys, then):
    """Type at a prompt, and wait for an answer and the next prompt."""
    press(chat, keys, then)
    chat.expect("you>")


def test_messages_of_several_lines_and_what_is_typed_during_a_reply(chat, provider):
    provider.defaults["big"] = lambda _: f"Reply{len(provider.log)}"
    for number, (keys, sent) in enumerate(
        [
            ("one\x1b\rtwo\r", "one\ntwo"),
            ("one\\\rtwo\n", "one\ntwo"),
            ('"""\rone\r\r/quit\r"""\r', "one\n\n/quit"),
            ("\x1b[200~  if a:\r\n\tb\r\x1b[201~\r", "  if a:\n\tb"),
        ],
        1,
    ):
        enter(chat, keys, f"Reply{number}")
        assert typed(provider.last()) == sent

    first, second = provider.gate(), provider.gate()
    thought = delta(reasoning_content="Hmm \x1b[2J so")
    provider.script(say(thought, "**Bold** start\n", first, "alpha beta gamma delta ", second))
    press(chat, "go\r", "\x1b[2mHmm \ufffd[2J")
    chat.expect("\x1b[1mBold\x1b[0m start")
    chat.resize(18)
    chat.type("ahead")
    first.set()
    chat.expect("alpha beta gamma\r\ndelta")
    assert b"ahead" not in chat.screen
    chat.resize(80)
    enter(chat, "\x03", "(cancelled)")
    enter(chat, "\r", "Reply6")
    assert typed(provider.last()) == "ahead"

    provider.script(use(("request_plan_review", {"plan": "Look"})), "Approved")
    press(chat, "plan\r", "Allow it?")
    enter(chat, "y\r", "Approved")
    assert "approved the plan" in text_of(provider.last(), "tool")


def test_pickers_and_completion(chat, daemon, provider, home):
    rpc = daemon.connect()
    lisbon, oslo = rpc.thread(title="Lisbon \x1b[2J trip"), rpc.thread(title="Oslo")
    for thread in (lisbon, oslo):
        thread.append(chatter(1))
    press(chat, "/resume\r", "1 of 2")
    enter(chat, "lisb\r", f"Thread {lisbon.id}")
    assert b"\x1b[2J" not in chat.screen
    press(chat, "/res\tosl\t", oslo.id[4:12])
    enter(chat, "\r", f"Thread {oslo.id}")
    enter(chat, "/resume nowhere\r", "No thread's id or title matches")

    press(chat, "/model\r", "1 of 3")
    enter(chat, "\x1b[B\x1b[B\r", "The model is now lab/vendor/huge.")
    press(chat, "/model lab/smal\r", "use it as typed")
    enter(chat, "\x03", "The model is still lab/vendor/huge.")
    press(chat, "/model lab/smal\r", "use it as typed")
    enter(chat, "\x1b[B\r", "The model is now lab/smal.")
    press(chat, "/model lba/big\r", "use it as typed")
    enter(chat, "\r", "The model is now lab/big.")
    assert oslo("thread/get")["model"] == "lab/big"

    for name in ("my notes.txt", "it's here.txt", "third one.txt"):
        (home / name).write_text(f"Inside {name}")
    enter(chat, f"/att\t{home}/my n\t '{home}/thi\t\r", "third one.txt (20 bytes)")
    enter(chat, "/detach third one.txt\r", "Took back")
    dropped = shlex.quote(str(home / "it's here.txt"))
    press(chat, f"\x1b[200~{dropped} \x1b[201~\r", "[2 files] you>")
    provider.script("Read them")
    enter(chat, "look\r", "Read them")
    sent = text_of(provider.last())
    assert "Inside my notes" in sent and "Inside it's here" in sent and "third" not in sent


def test_piped_commands_and_replies_are_plain(daemon, provider, home):
    provider.models = [{"id": "big"}, {"id": "small"}]
    rpc = daemon.start(lab={"input_price": 10.0, "output_price": 10.0})
    (home / "a.txt").write_text("From the file")
    reply = "# Title\n\n**" + "word " * 40 + "end**"
    provider.script(say(delta(reasoning_content="Hmm"), reply, usage=billed(990)))
    lines = ["/usage", f"/attach {home}/a.txt", "hi", "/usage", "/edit again", "more"]
    lines += [
        "/model lab/smal",
        "/model lab/other",
        "/model small",
        f"/attach {home}/a.txt",
        "/zzz",
    ]
    done = daemon.cli("chat", input="\n".join(lines), check=False)
    assert done.stdout.startswith(f"{reply}\nmodel\t") and "Hmm" not in done.stderr
    assert "lab/big\t1\t990\t0%\t10\t$0.0100" in done.stdout
    assert "Last turn: 990 in, 0 cached, 10 out, $0.0100" in done.stdout
    assert [text_of(each).count("From the file") for each in provider.requests()] == [1, 1, 1]
    for said in (
        "No model has been called",
        "lab does not list 'smal'. Did you mean lab/small?",
        "lab does not list 'other'. It may work",
        "'small' is not a model name. Did you mean lab/small?",
        "Try /help",
        "not sent: a.txt",
    ):
        assert said in done.stderr
    assert rpc("thread/list")["threads"][0]["model"] == "lab/other"


def test_a_reply_that_is_retried_starts_afresh(rpc, provider, sessiond):
    provider.script(say("```\nbroken", finish=None), "**whole**")
    done = sessiond("ask", "hi", columns=80)
    assert "\x1b[1mwhole" in done.out and "that reply was dropped" in done.err


def test_unknown_kinds_of_event_print_nothing(daemon, rpc, provider, capsys, monkeypatch):
    provider.script(say("one ", "two"))
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)

    async def with_strangers(turn):
        async for event in turn:
            yield events.read_event({"type": "later.kind", "turn_id": event.turn_id, "text": "?"})
            yield event

    async def run():
        async with AsyncClient(daemon.socket) as host:
            await show_turn(host, with_strangers((await host.create_thread()).send("hi")), None)

    anyio.run(run)
    assert tuple(capsys.readouterr()) == ("one two\n", "")


@given(name=st.text("a '\"\\#%é(", min_size=1, max_size=6).map("f{}.txt".format))
def test_a_path_is_read_however_a_terminal_writes_it(tmp_path, name):
    (path := tmp_path / name).touch()
    escaped = "".join(c if c.isalnum() or c == "/" else f"\\{c}" for c in str(path))
    for form in (str(path), shlex.quote(str(path)), escaped, path.as_uri()):
        assert paths_in(form) == dropped_paths(form) == [path]
    assert paths_in(f"{escaped} {path.as_uri()}") == [path, path]
    assert paths_in(f"{path.as_uri()} {escaped}") == [path, path]
    assert dropped_paths(f"{escaped} is mine") == []


def test_a_home_path_and_paths_that_are_no_files(home, monkeypatch):
    monkeypatch.setenv("HOME", str(home))
    (home / "a b").touch()
    assert paths_in("~/a b") == paths_in('"~/a b"') == [home / "a b"]
    for wrong, named in (("~/a c", "a c"), ("~/a\\ b gone", "gone"), ("~", "folder"), ("\0", "no")):
        with pytest.raises(InvalidParams, match=named):
            paths_in(wrong)


def test_documents_are_file_parts(home):
    for name, member in (("a.docx", "word/document.xml"), ("a.zip", "other.xml")):
        with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
            archive.writestr(member, "<document/>")
        (home / name).write_bytes(buffer.getvalue())
    (home / "a.pdf").write_bytes(b"%PDF-1.4\n%%EOF")
    for name, kind in (("a.docx", "wordprocessingml.document"), ("a.pdf", "application/pdf")):
        part, data = read_file(home / name).part, base64.b64encode((home / name).read_bytes())
        assert (part["type"], part["file"]["filename"]) == ("file", name)
        assert part["file"]["file_data"].endswith(f"{kind};base64,{data.decode()}")
    with pytest.raises(InvalidParams, match="Word document"):
        read_file(home / "a.zip")


def test_only_near_names_are_suggested(sessiond):
    names = ["big", "compact", "context", "help"]
    for slip, meant in (("bgi", "big"), ("bug", "big"), ("comapct", "compact"), ("HELP", "help")):
        assert near_names(slip, names) == [meant]
    assert near_names("connect", names) == near_names("zzz", names) == near_names("", names) == []
    assert "Did you mean 'list'" in sessiond("thread", "lst", status=2).err
    assert "Did you mean 'context'" in sessiond("config", "show", "contxt", status=1).err
    assert "mean" not in sessiond("config", "show", "zebra", status=1).err
    assert "mean" not in sessiond("--verbose", status=2).err
