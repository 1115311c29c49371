"""The `thread` group, and how its commands find a thread. It imports nothing that is slow."""

from typing import TYPE_CHECKING

import click

from sessiond.cli.lazy_group import LazyGroup
from sessiond.cli.options import full_id, is_whole_id, only_match
from sessiond.cli.render.output import gist, say
from sessiond.client import bare
from sessiond.config.paths import Paths
from sessiond.core.errors import NotFound, SessiondError
from sessiond.core.text import one_line, printable, shorten

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

    from sessiond.client.sync import Client, Thread

LAST = "last"
"""Stands for the latest thread, wherever an id may."""
_RECENT = 50

# Each command's `module:attribute` under `sessiond.cli`.
COMMANDS = {
    "archive": "thread.edit:archive",
    "captures": "thread.captures:captures",
    "compact": "thread.edit:compact",
    "context": "thread.show:context",
    "delete": "thread.edit:delete",
    "diff": "thread.diff:diff",
    "fork": "thread.edit:fork",
    "generations": "thread.show:generations",
    "list": "thread.listing:list_threads",
    "pin": "thread.edit:pin",
    "redact": "commands.purge:redact",
    "release": "thread.edit:release",
    "rename": "thread.edit:rename",
    "repair": "thread.edit:repair",
    "report": "thread.report:report",
    "rewind": "thread.edit:rewind",
    "set": "thread.edit:set_fields",
    "show": "thread.show:show",
    "switch": "thread.edit:switch",
    "tail": "thread.tail:tail",
    "tree": "thread.show:tree",
    "turns": "thread.show:turns",
    "uncompact": "thread.edit:uncompact",
}


@click.group(cls=LazyGroup, places=COMMANDS)
def thread() -> None:
    """Inspect and reshape threads. The start of an id is enough.

    With no THREAD, or with `last`, a command takes the latest thread that has messages.
    """


def find_thread(host: "Client", given: str | None) -> "Thread":
    """Find the thread whose id starts with `given` or, for None and `last`, the latest."""
    if given is None or given == LAST:
        return latest_thread(host)
    found = host.list_threads(all_identities=True, id_prefix=full_id("thr", given)[:256], limit=2)
    if not found and is_whole_id("thr", given):  # An ephemeral one is in no list.
        return host.thread(host.thread(full_id("thr", given)).get().thread_id)
    ids = [each.thread_id for each in found]
    return host.thread(only_match("thread", given, ids, "sessiond thread list"))


def latest_thread(host: "Client", archived: bool = False) -> "Thread":
    """Find the first thread in `thread list` that has messages, and say which it is.

    An empty one is passed over, since opening the chat and leaving it makes one.
    """
    recent = host.list_threads(archived=archived, subagents=False, limit=_RECENT)
    if not recent:
        raise NotFound(
            f"The default identity has no {'archived ' if archived else ''}thread.",
            "Start one with `sessiond chat`, or see `sessiond thread list --all --all-identities`.",
        )
    found = next((each for each in recent if each.message_count), recent[0])
    say(f"The latest thread is {found.thread_id}: {gist(found.title or '(untitled)', 60)}")
    return host.thread(found.thread_id)


def complete_thread(context: object, parameter: object, typed: str) -> list["CompletionItem"]:
    """Complete a thread id in the shell.

    Only a running daemon is asked, so that the Tab key never keeps anyone waiting.
    """
    from click.shell_completion import CompletionItem

    start = "thr_" if "thr_".startswith(typed) else full_id("thr", typed)
    wanted = {"all_identities": True, "id_prefix": start, "limit": 50}
    try:
        found = bare.call(Paths.from_environment().socket, "thread/list", wanted, timeout_s=2)
    except SessiondError:
        return []
    return [
        CompletionItem(
            each["thread_id"].removeprefix("" if start.startswith(typed) else "thr_"),
            help=shorten(printable(one_line(each["title"] or "")), 60),
        )
        for each in found["threads"]
    ]


thread_argument = click.argument(
    "thread_id", metavar="[THREAD]", required=False, shell_complete=complete_thread
)
Count = click.IntRange(min=0)
