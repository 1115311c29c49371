"""The `thread` commands that change one."""

import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import click

from sessiond.cli.options import full_id, inspecting, is_whole_id, json_option, only_match
from sessiond.cli.render import describe
from sessiond.cli.render.output import counted, emit, emit_json, say
from sessiond.cli.thread.arguments import (
    refuse_unasked_default,
    thread_and_message,
    thread_and_needed_message,
    thread_and_words,
)
from sessiond.cli.thread.group import (
    Count,
    complete_thread,
    find_thread,
    latest_thread,
    thread_argument,
)
from sessiond.client.aio import CompactOptions
from sessiond.client.sync import Client, Thread
from sessiond.core.errors import NotFound
from sessiond.core.text import one_line

_message_argument = click.argument("message_id", metavar="MESSAGE", required=False)
_threads_argument = click.argument(
    "thread_ids", metavar="[THREAD]...", nargs=-1, shell_complete=complete_thread
)


@click.command()
@thread_argument
@click.option("--min-tokens", type=Count, default=0, help="Skip a thread smaller than this.")
@click.option("--keep-recent-tokens", type=Count, help="Keep about this much verbatim.")
@click.option("--instructions", help="What the summary should dwell on.")
@click.option("--dry-run", is_flag=True, help="Show the plan. Calls no model, changes nothing.")
@json_option
def compact(
    thread_id: str | None,
    min_tokens: int,
    keep_recent_tokens: int | None,
    instructions: str | None,
    dry_run: bool,
    as_json: bool,
) -> None:
    """Compact a thread now."""
    options = CompactOptions(
        min_tokens=min_tokens,
        keep_recent_tokens=keep_recent_tokens,
        instructions=instructions,
        dry_run=dry_run,
    )
    with inspecting() if dry_run else Client(start=True) as host:
        result = host.compact_thread(find_thread(host, thread_id).id, options)
    if as_json:
        emit_json(result)
    else:
        emit(describe.compaction(result))


@click.command()
@thread_argument
@json_option
def uncompact(thread_id: str | None, as_json: bool) -> None:
    """Undo the last compaction. Later messages stay."""
    with Client(start=True) as host:
        _opened(find_thread(host, thread_id).uncompact(), "The compaction is undone", as_json)


@click.command()
@thread_argument
@_message_argument
@json_option
def release(thread_id: str | None, message_id: str | None, as_json: bool) -> None:
    """Let the model see a tool result that the guard withheld."""
    thread_id, message_id = thread_and_needed_message(thread_id, message_id)
    with Client(start=True) as host:
        thread = find_thread(host, thread_id)
        _opened(thread.release(find_message(thread, message_id)), "Released", as_json)


@click.command()
@thread_argument
@_message_argument
@json_option
def rewind(thread_id: str | None, message_id: str | None, as_json: bool) -> None:
    """Make MESSAGE the newest. Later ones stay readable in the sealed generation."""
    thread_id, message_id = thread_and_needed_message(thread_id, message_id)
    with Client(start=True) as host:
        thread = find_thread(host, thread_id)
        _opened(thread.rewind(find_message(thread, message_id)), "Rewound", as_json)


@click.command()
@thread_argument
@_message_argument
@click.option("--version", type=click.IntRange(min=1), help="That version of MESSAGE, from 1.")
@json_option
def switch(
    thread_id: str | None, message_id: str | None, version: int | None, as_json: bool
) -> None:
    """Go to the branch through MESSAGE, or through another version of it."""
    thread_id, message_id = thread_and_needed_message(thread_id, message_id)
    with Client(start=True) as host:
        thread = find_thread(host, thread_id)
        message_id = find_message(thread, message_id)
        if version:
            ids = thread.message(message_id).sibling_ids
            if version > len(ids):
                raise NotFound(
                    f"That message has {counted(len(ids), 'version')}.",
                    "See `sessiond thread show`.",
                )
            message_id = ids[version - 1]
        _opened(thread.switch(message_id), "Switched", as_json)


@click.command("set")
@thread_argument
@click.option("--scope", help="Move it to this project. Empty: to none.")
@click.option("--isolated/--not-isolated", default=None, help="Whether it sees only its scope.")
@click.option("--agent")
@click.option("--instructions", help="Sent after the agent's. Empty: none.")
@click.option("--memory/--no-memory", default=None)
@click.option("--learn/--no-learn", default=None, help="Whether memories are learned from it.")
@click.option("--auto-title/--no-auto-title", default=None)
@click.option(
    "--capture/--no-capture", default=None, help="Keep its last requests and raw replies."
)
def set_fields(thread_id: str | None, **given: Any) -> None:
    """Change a thread's project, agent, instructions or memory, from its next turn."""
    changes = {
        name: None if value == "" else value for name, value in given.items() if value is not None
    }
    if not changes:
        raise click.UsageError("Say what to change, such as --scope.")
    with Client(start=True) as host:
        find_thread(host, thread_id).update(**changes)
    say("Changed.")


@click.command()
@thread_argument
@click.argument("message_id", metavar="[MESSAGE]", required=False)
@json_option
def repair(thread_id: str | None, message_id: str | None, as_json: bool) -> None:
    """Stop sending what the provider refuses. It stays in the transcript.

    With no MESSAGE, a few short model calls find it.
    """
    thread_id, message_id = thread_and_message(thread_id, message_id)
    with Client(start=True) as host:
        thread = find_thread(host, thread_id)
        done = thread.repair(message_id and find_message(thread, message_id))
    if as_json:
        emit_json(done)
    elif done.message_ids:
        _opened(done.generation, f"Set aside {', '.join(done.message_ids)}", as_json)
    else:
        emit("The provider takes the thread, with no message set aside.")


@click.command()
@thread_argument
@click.argument("message_id", metavar="[MESSAGE]", required=False)
@click.option("--title")
@json_option
def fork(thread_id: str | None, message_id: str | None, title: str | None, as_json: bool) -> None:
    """Start a new thread from this one, up to MESSAGE, and print its id."""
    thread_id, message_id = thread_and_message(thread_id, message_id)
    with Client(start=True) as host:
        thread = find_thread(host, thread_id)
        made = thread.fork(message_id and find_message(thread, message_id), title=title)
    if as_json:
        emit_json({"thread_id": made.id})
    else:
        emit(made.id)


@click.command()
@thread_argument
@_message_argument
@click.option("--remove", is_flag=True, help="Unpin it.")
def pin(thread_id: str | None, message_id: str | None, remove: bool) -> None:
    """Keep a message verbatim through every later compaction."""
    thread_id, message_id = thread_and_needed_message(thread_id, message_id)
    with Client(start=True) as host:
        thread = find_thread(host, thread_id)
        thread.pin(find_message(thread, message_id), pinned=not remove)
    say("Unpinned." if remove else "Pinned.")


@click.command()
@thread_argument
@click.argument("title", metavar="TITLE...", nargs=-1)
def rename(thread_id: str | None, title: Sequence[str]) -> None:
    """Give a thread a title. An empty one removes it. With no THREAD, put TITLE in quotes."""
    thread_id, text = thread_and_words(thread_id, title, "TITLE")
    with Client(start=True) as host:
        find_thread(host, thread_id).update(title=text.strip() or None)
    say("Renamed.")


@click.command()
@_threads_argument
@click.option("--remove", is_flag=True, help="Take them out of the archive.")
def archive(thread_ids: Sequence[str], remove: bool) -> None:
    """Leave threads out of `thread list`. They can still be read, searched and continued."""
    with Client(start=True) as host:
        threads = _find_all(host, thread_ids) or [latest_thread(host, archived=remove)]
        for thread in threads:
            thread.update(archived=not remove)
    say(f"{'Unarchived' if remove else 'Archived'} {counted(len(threads), 'thread')}.")


@click.command()
@_threads_argument
@click.option("--yes", "-y", is_flag=True, help="Do not ask.")
def delete(thread_ids: Sequence[str], yes: bool) -> None:
    """Delete threads and their sub-agents for good. Forks and memories stay.

    With --yes, THREAD must be given.
    """
    refuse_unasked_default(bool(thread_ids), yes)
    with Client(start=True) as host:
        threads = _find_all(host, thread_ids) or [latest_thread(host)]
        for found in (thread.get() for thread in threads):
            size = counted(found.message_count, "message")
            say(f"{found.thread_id}  {one_line(found.title or '(untitled)')}  ({size})")
        what = counted(len(threads), "thread")
        if not yes and not sys.stdin.isatty():
            raise click.UsageError("Nothing was deleted. With no terminal to ask in, give --yes.")
        if not yes:
            click.confirm(f"Delete {what} for good?", abort=True, err=True)
        for thread in threads:
            with suppress(NotFound):  # A sub-agent has gone with its parent.
                thread.delete()
    say(f"Deleted {what}.")


def _find_all(host: Client, given: Sequence[str]) -> list[Thread]:
    """Find all the threads first, so that every id is checked before anything is changed."""
    return list({(found := find_thread(host, each)).id: found for each in given}.values())


def find_message(thread: Thread, given: str) -> str:
    """Find a message's full id, on the current branch or else on one that a rewind left."""
    start = full_id("msg", given)
    if is_whole_id("msg", given):
        return start
    left = [each.number - 1 for each in thread.generations() if each.reason == "rewind"]
    for generation in (None, *reversed(left)):
        if ids := [m.id for m in thread.read(generation=generation) if m.id.startswith(start)]:
            break
    return only_match("message", given, ids, f"sessiond thread show {thread.id}")


def _opened(generation: int, what: str, as_json: bool) -> None:
    if as_json:
        emit_json({"generation": generation})
    else:
        emit(f"{what}; the head is now generation {generation}.")
