"""thread list. It is run often, so it uses the bare client and imports nothing that is slow."""

from datetime import datetime
from typing import Any

import click

from sessiond.cli.options import identity_option, json_option, moment, socket_for_reading
from sessiond.cli.render.output import amount, emit_json, emit_table, say, short_id
from sessiond.client import bare

_STATUSES = {"running": "(running) ", "needs_approval": "(needs approval) ", "failed": "(failed) "}


@click.command("list")
@identity_option
@click.option("--all-identities", is_flag=True)
@click.option("--app", help="Only this app's threads.")
@click.option("--agent", help="Only this agent's threads.")
@click.option("--scope", help="Only this project's threads.")
@click.option("--title", "title_contains", metavar="TEXT", help="Only titles that hold this.")
@click.option("--since", type=moment, metavar="WHEN", help="Only those written to since: 7d.")
@click.option("--archived", is_flag=True, help="Only archived threads.")
@click.option("--all", "everything", is_flag=True, help="Archived threads and sub-agents too.")
@click.option(
    "--sort",
    type=click.Choice(["updated", "created", "tokens", "messages"]),
    default="updated",
    show_default=True,
    help="The newest or largest first.",
)
@click.option("--limit", type=click.IntRange(min=1), default=100, show_default=True)
@json_option
def list_threads(
    since: datetime | None,
    archived: bool,
    everything: bool,
    limit: int,
    as_json: bool,
    **wanted: Any,
) -> None:
    """List threads, the most recently used first."""
    wanted |= {
        "since": since and since.isoformat(),
        "archived": archived or (None if everything else False),
        "subagents": everything,
    }
    wanted = {name: value for name, value in wanted.items() if value is not None}
    found: list[dict[str, Any]] = []
    with socket_for_reading() as socket:
        while len(found) < limit:
            size = min(limit - len(found), 1000)
            page = bare.call(socket, "thread/list", wanted | {"limit": size})
            found += page["threads"]
            wanted["cursor"] = page["next_cursor"]
            if not wanted["cursor"]:
                break
    if as_json:
        emit_json({"threads": found})
    else:
        when = "created" if wanted["sort"] == "created" else "updated"
        _emit_threads(found, when, wanted["all_identities"])
    if wanted["cursor"]:
        say(f"There are more than {limit:,}; raise --limit to see them.")
    elif not found and not as_json:
        say("No threads match. --all and --all-identities look further.")


def _emit_threads(found: list[dict[str, Any]], when: str, with_identity: bool) -> None:
    rows = [
        (
            short_id(each["thread_id"]),
            *([each["identity"]] if with_identity else []),
            datetime.fromisoformat(each[f"{when}_at"]),
            amount(each["message_count"]),
            amount(each["tokens"]),
            ("(archived) " if each["archived"] else "")
            + ("(sub-agent) " if each["parent_id"] else "")
            + _STATUSES.get(each.get("status", ""), "")
            + (f"[{each['scope']}] " if each.get("scope") else "")
            + (each["title"] or "-"),
        )
        for each in found
    ]
    identity = ["identity"] if with_identity else []
    emit_table(("id", *identity, when, "messages", "tokens", "title"), rows)
