"""No command breaks a word in a terminal of 80 columns."""

import re
import shlex
from contextlib import closing

import click
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len

from sessiond.cli import root
from sessiond.cli.render.tables import lay_out
from tests.support.console import run
from tests.support.provider import say, use
from tests.support.samples import assistant, billed, chatter, result, tool, user
from tests.support.terminal import Terminal, broken_words, shown_lines

LONG = "The well-known harbourmaster recommended unquestionably old-fashioned ferries. " * 3
MODEL = "a-vendor-with-a-long-name/and-a-model-with-a-longer-one-70b"
PROGRESS_BAR = re.compile(r"\x1b\[\?25[hl]|\x1b\[[12][AK]")

# These print data for a program, which is never wrapped.
DATA = {"acp", "mcp", "completion", "schema", "export", "memory export", "decide", "stdio"}
# These need a process or a service manager of their own.
ELSEWHERE = {"chat", "restart", "serve", "service uninstall", "stop"}

READING = """
agent list; agent prompt; agent lint; approval list; config check; config show; keys list; models
token list
memory list; memory search ferries; memory recall ferries; memory why {memory}; search ferries
thread list --all --all-identities; thread show {thread} --full; thread tail {thread}
thread generations {thread}; thread turns {thread}; thread context {thread}; thread tree {thread}
tool search {thread} ferries; tool servers; db check
usage --by model; usage --by thread; usage --calls; service install --dry-run
"""
# The number of "!" is the exit status.
OTHERS = """
thread diff {thread} --full
status; doctor; thread diff {thread}; ask {long}; config reload; !config init
!approval allow {long}; !approval deny {long}; !approval revoke {long}
!!agent define a {long} --app a
!agent delete nobody --app a; !eval {long}; !import {long}; !!memory import {long}
memory add {long} again; memory edit {memory} --text {long}; memory pin {memory}
!memory review {memory} approve; memory extract {thread}; memory forget {other}
memory supersede {memory} Other ferries; !keys set {long}; keys remove openai
thread report {thread} -o {home}/report.html; thread pin {thread} {message}
!thread release {thread} {message}; thread uncompact {thread}
thread compact {thread} --keep-recent-tokens 0 --dry-run; thread repair {thread} {message}
!attachment att_0 -o {home}/saved; thread switch {thread} {message}
thread set {thread} --scope work; thread captures {thread}
thread rewind {thread} {message}; thread fork {thread}; thread rename {thread} {long}
thread archive {thread}; thread redact {thread} {message} --dry-run; thread delete {thread} --yes
identity delete default --dry-run; db backup; !db vacuum; !db reindex; !db copy
!!browse --goal {long} {long}
token create {long} --admin; !token revoke {long}; !wrap --app {long}{long} true
!!db restore {long}; setup --provider lab --model big --summarizer small
"""


def commands(command=root, path=()):
    yield path, command
    if isinstance(command, click.Group):
        context = click.Context(command)
        for name in command.list_commands(context):
            yield from commands(command.get_command(context, name), (*path, name))


def lines_of(script):
    return [line.strip() for line in script.strip().replace("\n", ";").split(";")]


def screen(*arguments, columns=80, **how):
    done = run(*arguments, columns=columns, **how)
    written = PROGRESS_BAR.sub("", done.out + done.err)
    assert broken_words(written, columns) == [], arguments
    return " ".join(shown_lines(written))


def test_help_and_usage_errors():
    for path, _ in commands():
        assert "Usage:" in screen(*path, "--help")
        assert "old-fashioned" in screen(*path, f"--{LONG}", status=2)


def test_every_command_is_tried():
    tried = [line.lstrip("!") + " " for line in lines_of(READING) + lines_of(OTHERS)]
    names = {" ".join(path) for path, each in commands() if not isinstance(each, click.Group)}
    untried = {name for name in names if not any(line.startswith(f"{name} ") for line in tried)}
    assert untried == DATA | ELSEWHERE


def test_results_tables_and_errors(daemon, provider, home, monkeypatch):
    monkeypatch.setenv("HOME", str(home))
    provider.models = [{"id": "big"}, {"id": MODEL}]
    provider.defaults |= {"big": LONG, "small": LONG, MODEL: say(LONG, usage=billed(123_456))}
    rpc = daemon.start(
        agent={"instructions": LONG},
        lab={"input_price": 3.0, "output_price": 15.0},
        tools={"permissions": {"wipe": "ask"}},
    )
    memory, other = (rpc("memory/add", text=text)["memory_id"] for text in (LONG, "Has a cat"))
    rpc("token/create", app=LONG, identity="someone-with-a-rather-long-name@example.com")
    rpc.thread(title=LONG, identity="someone-with-a-rather-long-name@example.com")
    thread = rpc.thread(title=LONG, tools=[tool("ferries", LONG)], model=f"lab/{MODEL}")
    ids = thread.append([user(LONG), assistant(LONG, ("c", "ferries", LONG)), result("c", LONG)])
    thread.append(chatter(4))
    thread.compact(keep_recent_tokens=0)
    thread.turn(LONG)
    thread("thread/fork", title=LONG)
    provider.script(use(("wipe", {"why": LONG})))
    rpc.thread(title=LONG, tools=[tool("wipe")]).watched().start()
    rpc.event("approval.requested")
    values = {"thread": thread.id, "message": ids[0], "memory": memory, "other": other}
    values |= {"long": shlex.quote(LONG), "home": home}

    for line in lines_of(READING):
        arguments = shlex.split(line.format(**values))
        narrow, wide = (set(screen(*arguments, columns=n).split()) for n in (80, 9999))
        narrow, wide = ({word.rstrip(":") for word in words} for words in (narrow, wide))
        assert {word for word in narrow - wide if not word.isdigit()} == set(), line
    for line in lines_of(OTHERS):
        assert screen(*shlex.split(line.lstrip("!").format(**values)), status=line.count("!"))


def test_the_log_of_a_daemon_in_a_terminal(process):
    process.configure()
    with closing(Terminal(process.env, "serve")) as terminal:
        terminal.expect("sessiond.sock")
        assert broken_words(terminal.screen.decode(), 80) == []


CELLS = st.lists(st.sampled_from(["a", "ferry", "東京", "x" * 28]), max_size=4).map(" ".join)


@given(st.lists(st.lists(CELLS, min_size=4, max_size=4), max_size=3), st.integers(30, 90))
def test_any_table_fits_with_its_words_whole(rows, width):
    lines = lay_out(("one", "two", "three", "four"), rows, width)
    assert max(map(cell_len, lines)) <= width
    for word in ("ferry", "x" * 28):
        assert " ".join(lines).split().count(word) == str(rows).count(word)
