"""Tells what a command's arguments are, since THREAD may be left out before them.

A first argument that could be a thread is one, so that leaving it out changes no command line that
names it.
"""

import re
from collections.abc import Sequence

import click

from sessiond.cli.options import full_id
from sessiond.cli.render.output import say
from sessiond.cli.thread.group import LAST
from sessiond.client.sync import Client
from sessiond.core.errors import NotFound

_THREAD = re.compile(rf"{LAST}|thr_\w*|[0-9a-f]{{8,16}}")
_ANY_START = re.compile(rf"{LAST}|thr_\w*|[0-9a-f]*")
_GENERATION = re.compile(r"[0-9]{1,3}")


def thread_and_message(first: str | None, second: str | None) -> tuple[str | None, str | None]:
    """Read `[THREAD] [MESSAGE]`. One argument is a message only if it starts with `msg_`."""
    if second is None and first and first.startswith("msg_"):
        return None, first
    return first, second


def thread_and_needed_message(first: str | None, second: str | None) -> tuple[str | None, str]:
    """Read `[THREAD] MESSAGE`."""
    if second is not None:
        return first, second
    if not first or first == LAST or first.startswith("thr_"):
        raise click.UsageError("Missing argument 'MESSAGE'.")
    return None, first


def thread_and_words(first: str | None, rest: Sequence[str], name: str) -> tuple[str | None, str]:
    """Read `[THREAD] WORDS...`. One argument is the words, unless it is plainly a thread's id."""
    if first is None or (not rest and _THREAD.fullmatch(first)):
        raise click.UsageError(f"Missing argument '{name}...'.")
    if not rest:
        return None, first
    if not _ANY_START.fullmatch(first):
        raise NotFound(
            f"No thread has an id that starts with {first!r}.",
            f"For the latest thread, put {name} in quotes.",
        )
    return first, " ".join(rest)


def thread_and_generation(
    host: Client, first: str | None, second: int | None
) -> tuple[str | None, int | None]:
    """Read `[THREAD] [GENERATION]`. A small number is a generation, unless it names one thread."""
    if second is not None or not first or not _GENERATION.fullmatch(first):
        return first, second
    found = host.list_threads(all_identities=True, id_prefix=full_id("thr", first), limit=2)
    if len(found) != 1:
        return None, int(first)
    say(
        f"Taking {first} as the start of {found[0].thread_id}. For a generation of the latest "
        f"thread, write `{LAST} {first}`."
    )
    return first, None


def refuse_unasked_default(is_named: bool, yes: bool) -> None:
    """Keep a script whose variable is empty from destroying whichever thread is the latest."""
    if yes and not is_named:
        raise click.UsageError(f"With --yes, name the thread, or write `{LAST}` for the latest.")
