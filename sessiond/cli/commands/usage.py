"""The `usage` command."""

import sys
from collections.abc import Sequence
from typing import Any, Literal

import click

from sessiond.cli.options import full_id, identity_option, inspecting, json_option, moment
from sessiond.cli.render.describe import MISSES, saving
from sessiond.cli.render.output import (
    amount,
    counted,
    dollars,
    duration,
    emit_json,
    emit_table,
    gist,
    percent,
    say,
    short_id,
)
from sessiond.cli.thread.group import complete_thread, find_thread
from sessiond.client.sync import Client
from sessiond.core.errors import NotFound
from sessiond.protocol.results import ModelCall, UsageTotal


@click.command()
@click.option(
    "--by", type=click.Choice(["day", "model", "thread", "purpose"]), help="[default: day]"
)
@click.option("--calls", is_flag=True, help="List the calls themselves, the newest first.")
@click.option(
    "--thread",
    metavar="THREAD",
    shell_complete=complete_thread,
    help="Only this thread and its sub-agents.",
)
@click.option("--since", type=moment, metavar="WHEN", help="A date, a time, or an age such as 7d.")
@click.option("--until", type=moment, metavar="WHEN", help="Up to, and not including.")
@identity_option
@click.option("--all-identities", is_flag=True, help="Everyone's, and the embedder's calls.")
@click.option("--limit", type=click.IntRange(1, 2**30), default=50, show_default=True)
@json_option
def usage(
    by: Literal["day", "model", "thread", "purpose"] | None,
    calls: bool,
    thread: str | None,
    limit: int,
    as_json: bool,
    **scope: Any,
) -> None:
    """Show what model calls cost, how much was cached, and why the cache missed."""
    if calls and by:
        raise click.UsageError("--calls lists single calls, and --by sums them. Give one.")
    if scope["since"] and scope["until"] and scope["since"] >= scope["until"]:
        raise click.UsageError("--since must be earlier than --until.")
    by = by or "day"
    with inspecting() as host:
        scope["thread_id"] = None if thread is None else _spender(host, thread)
        total = next(iter(host.usage(by="total", **scope)), None)
        made = host.model_calls(limit=limit + 1, **scope) if calls else []
        sums = [] if calls else host.usage(by=by, **scope)
    shown = sums[-limit:] if by == "day" else sums[:limit]
    if as_json:
        emit_json(({"calls": made[:limit]} if calls else {"totals": shown}) | {"total": total})
    elif calls:
        _emit_calls(made[:limit])
    else:
        emit_totals(by, shown, total)
    if max(len(made), len(sums)) > limit:
        say(f"There are more than {limit:,}; raise --limit to see them.")
    if not as_json:
        explain_total(total)


def _spender(host: Client, given: str) -> str:
    """Find a thread's full id. A deleted thread counts, since its spending is still on record."""
    try:
        return find_thread(host, given).id
    except NotFound:
        keys = [each.key or "" for each in host.usage(by="thread", all_identities=True)]
        matching = [key for key in keys if given and key.startswith(full_id("thr", given))]
        if len(matching) != 1:
            raise
        return matching[0]


def emit_totals(by: str, sums: Sequence[UsageTotal], total: UsageTotal | None) -> None:
    def row(key: str | None, each: UsageTotal) -> list[object]:
        misses = ", ".join(f"{reason} {count:,}" for reason, count in each.misses.items())
        title = gist(each.title, 24) if each.title and is_terminal else each.title
        return [
            key,
            *([title] if by == "thread" else []),
            amount(each.calls),
            amount(each.input_tokens),
            percent(each.cache_rate),
            amount(each.output_tokens),
            dollars(each.cost) + ("+" if each.unpriced_calls and each.cost is not None else ""),
            misses or None,
        ]

    is_terminal = sys.stdout.isatty()
    rows = [row(short_id(each.key) if by == "thread" else each.key, each) for each in sums]
    if is_terminal and total and sums and total.calls > sums[0].calls:
        rows.append(row("total", total))
    headings = ("calls", "input", "cached", "output", "cost", "cache misses")
    emit_table((by, *(["title"] if by == "thread" else []), *headings), rows)


def _emit_calls(calls: Sequence[ModelCall]) -> None:
    emit_table(
        ("when", "thread", "purpose", "model", "input", "cached", "output", "cost", "cache miss"),
        [
            (
                call.finished_at,
                short_id(call.thread_id),
                call.purpose,
                call.model,
                amount(call.input_tokens),
                amount(call.cached_tokens),
                amount(call.output_tokens),
                dollars(call.cost),
                f"idle {duration(call.idle_ms / 1000)}"
                if call.miss == "idle" and call.idle_ms
                else call.miss,
            )
            for call in calls
        ],
    )


def explain_total(total: UsageTotal | None) -> None:
    if total is None:
        say("No model calls match.")
        return
    if saved := saving(total):
        say(saved)
    if total.unpriced_calls:
        say(
            f"The cost leaves out {counted(total.unpriced_calls, 'call')} with no known price or "
            "usage.\nTo price later ones, set the provider's input_price and output_price."
        )
    for reason in total.misses if sys.stdout.isatty() else ():
        if reason in MISSES:
            say(f"{reason}: {MISSES[reason]}")
