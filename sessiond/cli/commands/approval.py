"""The `approval` commands."""

import click

from sessiond.cli.options import full_id, json_option, only_match
from sessiond.cli.render import describe
from sessiond.cli.render.output import emit_json, emit_table, say
from sessiond.cli.thread.group import find_thread, thread_argument
from sessiond.client.sync import Client
from sessiond.core.errors import NotFound
from sessiond.protocol.results import PendingApproval

_approval_argument = click.argument("given", metavar="APPROVAL")


@click.group()
def approval() -> None:
    """Answer the tool calls that wait for a person. The start of an id is enough."""


@approval.command("list")
@json_option
def list_approvals(as_json: bool) -> None:
    """List the pending approvals of every identity."""
    with Client() as host:
        found = host.list_approvals(all_identities=True)
    if as_json:
        return emit_json({"approvals": found})
    return emit_table(
        ("id", "thread", "expires", "call"),
        [
            (
                each.approval_id,
                each.thread_id,
                each.expires_at,
                describe.approval(each),
            )
            for each in found
        ],
    )


@approval.command()
@_approval_argument
@click.option("--always", is_flag=True, help="And that tool's later calls in the same thread.")
def allow(given: str, always: bool) -> None:
    """Let a call run."""
    chosen = _respond(given, allow=True, always=always)
    say("Allowed.")
    if always and chosen.can_always:
        say(f"{chosen.name} no longer asks in that thread; `sessiond approval revoke` undoes that.")
    elif always:
        say(describe.ONLY_ONCE)


@approval.command()
@_approval_argument
@click.option("--reason", help="The model is told this.")
def deny(given: str, reason: str | None) -> None:
    """Refuse a call. The turn goes on without it."""
    _respond(given, allow=False, reason=reason)
    say("Denied.")


@approval.command()
@thread_argument
@click.option("--tool", help="Only this one.  [default: all of them]")
def revoke(thread_id: str | None, tool: str | None) -> None:
    """Have the tools that a thread always allows ask again."""
    with Client() as host:
        thread = find_thread(host, thread_id)
        before = thread.get().allowed_tools
        if tool is not None and tool not in before:
            raise NotFound(
                f"{tool!r} is not always allowed in that thread.",
                f"These are: {', '.join(before)}." if before else "No tool is.",
            )
        left = thread.revoke_approval(tool)
    gone = [name for name in before if name not in left]
    say(f"{', '.join(gone)} will ask again." if gone else "No tool was always allowed there.")


def _respond(
    given: str, allow: bool, reason: str | None = None, always: bool = False
) -> PendingApproval:
    with Client() as host:
        pending = {each.approval_id: each for each in host.list_approvals(all_identities=True)}
        ids = [each for each in pending if each.startswith(full_id("apr", given))]
        chosen = only_match("pending approval", given, ids, "sessiond approval list")
        host.respond_approval(chosen, allow=allow, reason=reason, always=always)
    return pending[chosen]
