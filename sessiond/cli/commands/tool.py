"""The `tool` commands."""

import click

from sessiond.cli.options import json_option
from sessiond.cli.render.output import emit_json, emit_table, gist
from sessiond.cli.thread.arguments import thread_and_words
from sessiond.cli.thread.group import find_thread, thread_argument
from sessiond.client.sync import Client


@click.group()
def tool() -> None:
    """Look at MCP servers and a thread's tools."""


@tool.command()
@click.option("--start", is_flag=True, help="Start each one, to see whether it works.")
@json_option
def servers(start: bool, as_json: bool) -> None:
    """List the MCP servers, with their state and their tools."""
    with Client(start=True) as host:
        found = host.list_mcp_servers(start=start)
    if as_json:
        return emit_json({"servers": found})
    return emit_table(
        ("server", "state", "tools"), [(s.name, s.state, s.error or s.tools) for s in found]
    )


@tool.command()
@thread_argument
@click.argument("words", metavar="TEXT...", nargs=-1)
@click.option("--limit", type=click.IntRange(min=1), default=5, show_default=True)
@json_option
def search(thread_id: str | None, words: tuple[str, ...], limit: int, as_json: bool) -> None:
    """Search a thread's tools, as its model would. With no THREAD, put TEXT in quotes."""
    thread_id, text = thread_and_words(thread_id, words, "TEXT")
    with Client(start=True) as host:
        found = find_thread(host, thread_id).search_tools(text, limit=limit)
    if as_json:
        return emit_json({"tools": found})
    return emit_table(("name", "description"), [(t.name, gist(t.description, 300)) for t in found])
