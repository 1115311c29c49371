"""thread …"""

import click

from sessiond.cli import describe
from sessiond.cli.common import full_id, identity_option, json_option, only_match
from sessiond.cli.output import emit, emit_json, emit_table, say
from sessiond.client.aio import CompactOptions
from sessiond.client.sync import Client, Thread

thread_argument = click.argument("thread_id", metavar="THREAD")
message_argument = click.argument("message_id", metavar="MESSAGE")
Count = click.IntRange(min=0)


def find_thread(host: Client, given: str) -> Thread:
    found = host.list_threads(all_identities=True, id_prefix=full_id("thr", given), limit=2)
    ids = [each.thread_id for each in found]
    return host.thread(only_match("thread", given, ids, "sessiond thread list"))


@click.group()
def thread() -> None:
    """Inspect and reshape threads. The start of a thread's id is enough."""


@thread.command("list")
@identity_option
@click.option("--all-identities", is_flag=True)
@click.option("--app", help="Only this app's threads.")
@click.option("--limit", type=click.IntRange(min=1), default=100, show_default=True)
@json_option
def list_threads(
    identity: str, all_identities: bool, app: str | None, limit: int, as_json: bool
) -> None:
    """List threads, the most recently used first."""
    with Client() as host:
        found = host.list_threads(
            identity=identity, all_identities=all_identities, app=app, limit=limit + 1
        )
    if len(found) > limit:
        found.pop()
        say(f"There are more than {limit}; raise --limit to see them.")
    if as_json:
        return emit_json({"threads": found})
    owner = slice(None) if all_identities else slice(0)
    return emit_table(
        ("id", *["identity"][owner], "updated", "messages", "tokens", "title"),
        [
            (t.thread_id, *[t.identity][owner], t.updated_at, t.message_count, t.tokens, t.title)
            for t in found
        ],
    )


@thread.command()
@thread_argument
@click.option("--generation", type=Count, help="What the model saw in this generation.")
@click.option("--full", is_flag=True, help="Do not shorten tool calls and their results.")
@json_option
def show(thread_id: str, generation: int | None, full: bool, as_json: bool) -> None:
    """Print a thread's messages."""
    with Client() as host:
        messages = find_thread(host, thread_id).read(generation=generation)
    if as_json:
        emit_json({"messages": messages})
    else:
        describe.emit_messages(messages, full)


@thread.command()
@thread_argument
@json_option
def generations(thread_id: str, as_json: bool) -> None:
    """List a thread's generations, with a receipt for each compaction."""
    with Client() as host:
        found = find_thread(host, thread_id).generations()
    if as_json:
        emit_json({"generations": found})
    else:
        describe.emit_generations(found)


@thread.command()
@thread_argument
@json_option
def turns(thread_id: str, as_json: bool) -> None:
    """List a thread's turns, with what each recalled and how long that took."""
    with Client() as host:
        found = find_thread(host, thread_id).turns()
    if as_json:
        emit_json({"turns": found})
    else:
        describe.emit_turns(found)


@thread.command()
@thread_argument
@json_option
def context(thread_id: str, as_json: bool) -> None:
    """Show the size of the next request. --json includes the request itself."""
    with Client() as host:
        found = find_thread(host, thread_id).context()
    (emit_json if as_json else describe.emit_context)(found)


@thread.command()
@thread_argument
@click.option("--min-tokens", type=Count, default=0, help="Skip a thread smaller than this.")
@click.option("--keep-recent-tokens", type=Count, help="Keep about this much verbatim.")
@click.option("--instructions", help="What the summary should dwell on.")
@click.option("--dry-run", is_flag=True, help="Show the plan. Calls no model, changes nothing.")
@json_option
def compact(
    thread_id: str,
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
    with Client(start=not dry_run) as host:
        result = host.compact_thread(find_thread(host, thread_id).id, options)
    if as_json:
        emit_json(result)
    else:
        emit(describe.compaction(result))


@thread.command()
@thread_argument
@json_option
def uncompact(thread_id: str, as_json: bool) -> None:
    """Undo the last compaction. Later messages stay."""
    with Client(start=True) as host:
        _opened(find_thread(host, thread_id).uncompact(), "The compaction is undone", as_json)


@thread.command()
@thread_argument
@message_argument
@json_option
def rewind(thread_id: str, message_id: str, as_json: bool) -> None:
    """Make MESSAGE the newest. Later ones stay readable in the sealed generation."""
    with Client(start=True) as host:
        _opened(find_thread(host, thread_id).rewind(message_id), "Rewound", as_json)


@thread.command()
@thread_argument
@click.argument("message_id", metavar="[MESSAGE]", required=False)
@json_option
def repair(thread_id: str, message_id: str | None, as_json: bool) -> None:
    """Stop sending what the provider refuses. It stays in the transcript.

    With no MESSAGE, a few short model calls find it.
    """
    with Client(start=True) as host:
        done = find_thread(host, thread_id).repair(message_id)
    if as_json:
        emit_json(done)
    elif done.message_ids:
        _opened(done.generation, f"Set aside {', '.join(done.message_ids)}", as_json)
    else:
        emit("The provider takes the thread, with no message set aside.")


@thread.command()
@thread_argument
@click.argument("message_id", metavar="[MESSAGE]", required=False)
@click.option("--title")
@json_option
def fork(thread_id: str, message_id: str | None, title: str | None, as_json: bool) -> None:
    """Start a new thread from this one, up to MESSAGE, and print its id."""
    with Client(start=True) as host:
        made = find_thread(host, thread_id).fork(message_id, title=title)
    if as_json:
        emit_json({"thread_id": made.id})
    else:
        emit(made.id)


@thread.command()
@thread_argument
@message_argument
@click.option("--remove", is_flag=True, help="Unpin it.")
def pin(thread_id: str, message_id: str, remove: bool) -> None:
    """Keep a message verbatim through every later compaction."""
    with Client(start=True) as host:
        find_thread(host, thread_id).pin(message_id, pinned=not remove)
    say("Unpinned." if remove else "Pinned.")


def _opened(generation: int, what: str, as_json: bool) -> None:
    if as_json:
        emit_json({"generation": generation})
    else:
        emit(f"{what}; the head is now generation {generation}.")
