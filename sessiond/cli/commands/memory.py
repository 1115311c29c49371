"""The `memory` commands."""

import json
from collections.abc import Sequence
from functools import partial
from typing import Any, BinaryIO, Literal

import click

from sessiond.cli.files.memory_file import read_memories
from sessiond.cli.options import (
    full_id,
    identity_option,
    inspecting,
    is_whole_id,
    json_option,
    only_match,
    scope_filter_option,
)
from sessiond.cli.render import describe
from sessiond.cli.render.output import counted, emit, emit_fields, emit_json, emit_table, say
from sessiond.cli.thread.group import find_thread, thread_argument
from sessiond.client.memory_calls import MemoryStatus
from sessiond.client.sync import Client
from sessiond.protocol.results import Extracted, MemoryInfo

_STATUSES: tuple[MemoryStatus, ...] = ("active", "pending", "superseded")
_IMPORT_BATCH = 200

_memory_argument = click.argument("memory_id", metavar="MEMORY")
_text_argument = click.argument(
    "text", nargs=-1, required=True, callback=lambda _, __, v: " ".join(v)
)
Kind = click.Choice(["belief", "learning"])


def emit_memories(found: Sequence[MemoryInfo], as_json: bool = False) -> None:
    if as_json:
        return emit_json({"memories": found})
    rows = [
        (
            each.memory_id,
            f"{each.kind} (pinned)" if each.pinned else each.kind,
            f"{each.confidence:.2f}",
            describe.scoped(each.text, each.scope),
        )
        for each in found
    ]
    return emit_table(("id", "kind", "confidence", "text"), rows)


def memory_among(known: Sequence[MemoryInfo], given: str) -> str:
    matching = [m.memory_id for m in known if m.memory_id.startswith(full_id("mem", given))]
    return only_match("memory", given, matching, "sessiond memory list")


def _find(host: Client, given: str, identity: str) -> str:
    if is_whole_id("mem", given):
        return full_id("mem", given)
    known = [
        m
        for status in _STATUSES
        for m in host.list_memories(identity=identity, status=status, all_scopes=True)
    ]
    return memory_among(known, given)


def _emit_id(memory_id: str, as_json: bool) -> None:
    if as_json:
        emit_json({"memory_id": memory_id})
    else:
        emit(memory_id)


@click.group()
def memory() -> None:
    """Manage what is remembered about an identity. The start of a memory's id is enough."""


@memory.command()
@_text_argument
@identity_option
@click.option("--kind", type=Kind, default="belief")
@click.option("--confidence", type=click.FloatRange(0, 1))
@click.option("--tag", "tags", multiple=True)
@click.option(
    "--inferable", is_flag=True, help="An agent could work it out: keep it from the block."
)
@click.option("--pin", "pinned", is_flag=True, help="Put it first in the block.")
@click.option("--scope", help="Only threads of this project see it.")
@json_option
def add(text: str, kind: Literal["belief", "learning"], as_json: bool, **more: Any) -> None:
    """Remember a belief (about the user) or a learning (about how to work), and print its id."""
    with Client(start=True) as host:
        _emit_id(host.add_memory(text, kind=kind, **more), as_json)


@memory.command("list")
@identity_option
@click.option("--status", type=click.Choice(_STATUSES), default="active", show_default=True)
@scope_filter_option
@json_option
def list_memories(identity: str, status: MemoryStatus, scope: str | None, as_json: bool) -> None:
    """List memories, oldest first."""
    with inspecting() as host:
        listed = partial(host.list_memories, identity=identity, scope=scope, all_scopes=not scope)
        emit_memories(listed(status=status), as_json)
        if status == "active" and (waiting := listed(status="pending")):
            say(f"{len(waiting)} more await review; see --status pending.")


@memory.command()
@_text_argument
@identity_option
@scope_filter_option
@json_option
def search(text: str, identity: str, scope: str | None, as_json: bool) -> None:
    """Find memories by their words."""
    with inspecting() as host:
        found = host.search_memories(text, identity=identity, scope=scope, all_scopes=not scope)
    emit_memories(found, as_json)


@memory.command()
@_text_argument
@identity_option
@click.option("--limit", type=click.IntRange(min=1), default=10, show_default=True)
@click.option("--scope", help="As in a thread of this project.")
@json_option
def recall(text: str, identity: str, limit: int, scope: str | None, as_json: bool) -> None:
    """Rank memories and past messages as a turn would. * marks those good enough for a note."""
    with inspecting() as host:
        hits = host.recall(text, identity=identity, limit=limit, scope=scope)
    if as_json:
        return emit_json({"hits": hits})
    rows = [
        (hit.id, f"{hit.score:.2f}" + ("*" if hit.relevant else ""), hit.date, hit.text)
        for hit in hits
    ]
    return emit_table(("id", "score", "date", "text"), rows)


@memory.command()
@_memory_argument
@identity_option
@json_option
def why(memory_id: str, identity: str, as_json: bool) -> None:
    """Show who wrote a memory, how it has changed, and the messages that it came from."""
    with inspecting() as host:
        origin = host.explain_memory(_find(host, memory_id, identity))
    if as_json:
        return emit_json(origin)
    fields = origin.memory.model_dump(exclude={"sources", "revisions"}, exclude_none=True)
    emit_fields({name.replace("_", " "): value for name, value in fields.items()})
    emit()
    rows = [
        (r.at, r.action, r.author, f"{r.confidence:.2f}", r.text) for r in origin.memory.revisions
    ]
    emit_table(("when", "change", "by", "confidence", "text"), rows)
    messages = {message.id: message for message in origin.messages}
    for source in origin.memory.sources:
        deleted = "" if source.message_id in messages else ", since deleted."
        emit(f"\nFrom thread {source.thread_id}{deleted}")
        describe.emit_messages(
            [messages[source.message_id]] if source.message_id in messages else []
        )
    return None


@memory.command()
@_memory_argument
@identity_option
@click.option("--text")
@click.option("--kind", type=Kind)
@click.option("--confidence", type=click.FloatRange(0, 1))
@click.option("--tag", "tags", multiple=True, help="Replaces its tags.")
@click.option("--inferable/--non-inferable", default=None)
def edit(memory_id: str, identity: str, **changes: Any) -> None:
    """Correct a memory that was wrong. Running threads hear of it with their next message."""
    changes["tags"] = changes["tags"] or None
    if all(value is None for value in changes.values()):
        raise click.UsageError("Say what to change, such as --text.")
    with Client(start=True) as host:
        host.edit_memory(_find(host, memory_id, identity), **changes)
    say("Edited.")


@memory.command()
@_memory_argument
@_text_argument
@identity_option
@json_option
def supersede(memory_id: str, text: str, identity: str, as_json: bool) -> None:
    """Replace a fact that has changed, keeping the old one as history, and print the new id."""
    with Client(start=True) as host:
        _emit_id(host.supersede_memory(_find(host, memory_id, identity), text), as_json)


@memory.command()
@_memory_argument
@identity_option
@click.option("--remove", is_flag=True, help="Unpin it.")
def pin(memory_id: str, identity: str, remove: bool) -> None:
    """Put a memory first in every new block. Running threads get it with their next message."""
    with Client(start=True) as host:
        host.pin_memory(_find(host, memory_id, identity), pinned=not remove)
    say("Unpinned." if remove else "Pinned.")


@memory.command()
@_memory_argument
@click.argument("verdict", type=click.Choice(["approve", "reject"]))
@identity_option
def review(memory_id: str, verdict: str, identity: str) -> None:
    """Approve or reject a pending memory. A rejected one is not learned again."""
    with Client(start=True) as host:
        host.review_memory(_find(host, memory_id, identity), approve=verdict == "approve")
    say("Approved." if verdict == "approve" else "Rejected.")


@memory.command()
@_memory_argument
@identity_option
def forget(memory_id: str, identity: str) -> None:
    """Forget a memory."""
    with Client(start=True) as host:
        say(f"Forgotten. {host.forget_memory(_find(host, memory_id, identity))}")


@memory.command()
@thread_argument
@click.option("--again", is_flag=True, help="Read the whole thread anew.")
@json_option
def extract(thread_id: str | None, again: bool, as_json: bool) -> None:
    """Learn from a thread's new messages now. This calls the summarizer's model."""
    with Client(start=True) as host:
        of_thread = find_thread(host, thread_id).id
        done = Extracted.model_validate(
            host.call("memory/extract", thread_id=of_thread, again=again)
        )
        emit_memories([host.explain_memory(each).memory for each in done.memory_ids], as_json)
    if done.unusable:
        say(f"The model gave no usable answer for {' '.join(done.unusable)}. --again retries.")


@memory.command()
@identity_option
def export(identity: str) -> None:
    """Print memories as JSON lines, with their history. Forgotten ones are left out."""
    with inspecting() as host:
        for record in host.export_memories(identity=identity):
            print(json.dumps(record))


@memory.command("import")
@click.argument("file", type=click.File("rb"))
@click.option("--identity", help="Give them all to this identity, and not each to its own.")
@json_option
def import_memories(file: BinaryIO, identity: str | None, as_json: bool) -> None:
    """Read an export, or any JSON lines that each have a "text". Known memories are passed over."""
    records, added = read_memories(file.read(), file.name), 0
    with Client(start=True) as host:
        for start in range(0, len(records), _IMPORT_BATCH):
            batch = records[start : start + _IMPORT_BATCH]
            added += host.import_memories(batch, identity=identity).added
    if as_json:
        emit_json({"added": added, "known": len(records) - added})
    else:
        emit(f"Added {counted(added, 'record')}; {len(records) - added:,} known already.")
