"""thread redact and identity delete. Each shows what it will touch, and asks first."""

import sys
from collections.abc import Callable

import click

from sessiond.cli.options import json_option, piped_text
from sessiond.cli.render.output import counted, emit, emit_json, say
from sessiond.cli.thread.arguments import refuse_unasked_default, thread_and_message
from sessiond.cli.thread.edit import find_message
from sessiond.cli.thread.group import find_thread, thread_argument
from sessiond.client.sync import Client
from sessiond.core.errors import NotFound
from sessiond.platform.terminal import open_terminal
from sessiond.protocol.purge import Purged

_LISTED = 10
_NOUNS = {
    "messages": ("message", "messages"),
    "generations": ("generation", "generations"),
    "memories": ("memory", "memories"),
    "notes": ("recall note or correction", "recall notes or corrections"),
    "events": ("event", "events"),
    "turns": ("record of a turn", "records of turns"),
    "details": ("thread's title, metadata or tools", "threads' titles, metadata or tools"),
    "model_calls": ("usage record (kept, with no name)", "usage records (kept, with no name)"),
    "captures": ("wire capture", "wire captures"),
    "chat_history": ("entry of the chat's history", "entries of the chat's history"),
}

_yes_option = click.option("--yes", "-y", is_flag=True, help="Do not ask.")
_dry_run_option = click.option("--dry-run", is_flag=True, help="Only show what it would touch.")


@click.command()
@thread_argument
@click.argument("message_id", metavar="[MESSAGE]", required=False)
@_yes_option
@_dry_run_option
@json_option
def redact(
    thread_id: str | None, message_id: str | None, yes: bool, dry_run: bool, as_json: bool
) -> None:
    """Remove a secret, or the message with the id MESSAGE, for good.

    The secret is asked for, or read from standard input. It is removed from every thread and
    memory of THREAD's identity. With --yes, THREAD must be given.
    """
    thread_id, message_id = thread_and_message(thread_id, message_id)
    refuse_unasked_default(thread_id is not None, yes and not dry_run)
    with Client(start=True) as host:
        thread = find_thread(host, thread_id)
        secret = None if message_id else _secret()
        message_id = find_message(thread, message_id) if message_id else None

        def purge(dry_run: bool) -> Purged:
            return thread.redact(secret=secret, message_id=message_id, dry_run=dry_run)

        done = _carry_out(purge, ("redact", "Redacted"), yes, dry_run, as_json)
    if not done.counts and secret:
        raise NotFound(
            f"No thread or memory of {done.identity!r} holds that text.",
            "It must match exactly, capitals too.",
        )


@click.group()
def identity() -> None:
    """Act on all that belongs to one person."""


@identity.command()
@click.argument("name", metavar="IDENTITY")
@_yes_option
@_dry_run_option
@json_option
def delete(name: str, yes: bool, dry_run: bool, as_json: bool) -> None:
    """Remove an identity's threads and memories for good."""
    with Client(start=True) as host:

        def purge(dry_run: bool) -> Purged:
            return host.delete_identity(name, dry_run=dry_run)

        done = _carry_out(purge, ("delete", "Deleted"), yes, dry_run, as_json)
    if not done.counts:
        raise NotFound(
            f"Nothing here belongs to {name!r}.", "See `sessiond thread list --all-identities`."
        )


def _secret() -> str:
    if sys.stdin.isatty():
        return str(click.prompt("The secret (it is not shown)", hide_input=True, err=True))
    return piped_text().read()


def _carry_out(
    purge: Callable[[bool], Purged], verb: tuple[str, str], yes: bool, dry_run: bool, as_json: bool
) -> Purged:
    """Preview a purge, ask for confirmation, run it and print the result.

    With nothing to remove there is no question, and only freed space is wiped.
    """
    if not yes and not dry_run and (preview := purge(True)).counts:
        say(_described(preview, f"This will {verb[0]}"), dim=False)
        _confirm()
    done = purge(dry_run)
    if as_json:
        emit_json(done)
    elif text := _described(done, f"This would {verb[0]}" if dry_run else verb[1]):
        emit(text)
    return done


def _confirm() -> None:
    question = "It cannot be undone. Go on?"
    if sys.stdin.isatty():
        agreed = click.confirm(question, err=True)
    elif sys.stderr.isatty():  # Standard input is a pipe, which may have held the secret.
        click.echo(f"{question} [y/N]: ", nl=False, err=True)
        with open_terminal() as terminal:
            agreed = terminal.readline().strip().lower() in ("y", "yes")
    else:
        raise click.UsageError("There is no terminal to ask on. Pass --yes to go on.")
    if not agreed:
        say("Nothing was changed.")
        sys.exit(1)


def _first(items: list[str]) -> list[str]:
    more = len(items) - _LISTED
    return [*items[:_LISTED], f"and {more:,} more; --json lists all"] if more > 0 else items


def _described(purged: Purged, heading: str) -> str:
    lines = [f"{heading}, for the identity {purged.identity!r}:"] if purged.counts else []
    if ids := purged.thread_ids:
        more = f" and {len(ids) - _LISTED:,} more" if len(ids) > _LISTED else ""
        lines.append(f"  {counted(len(ids), 'thread')}: {', '.join(ids[:_LISTED])}{more}")
    for kind, count in purged.counts.items():
        lines.append(f"  {count:,} {_NOUNS.get(kind, (kind, kind))[count != 1]}")
    if purged.cancelled_turns:
        lines.append(f"  {counted(purged.cancelled_turns, 'unfinished turn')} (cancelled)")
    for title, places in (
        ("These files cannot be masked, so they go whole:", purged.removed_attachments),
        ("It stays in:", purged.remaining),
        ("These files are not text, and may show it:", _first(purged.unchecked_attachments)),
        ("These backups still hold it; delete or replace them:", purged.backups),
        ("These backups could not be read, and may hold it:", purged.unchecked_backups),
    ):
        lines += [title, *(f"  {place}" for place in places)] if places else []
    return "\n".join(lines)
