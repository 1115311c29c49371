"""The `agent` commands."""

import sys
import tomllib
from typing import BinaryIO

import click

from sessiond.cli.options import identity_option, inspecting, json_option
from sessiond.cli.render.output import emit, emit_json, emit_table, say
from sessiond.client.sync import Client
from sessiond.core.errors import InvalidParams
from sessiond.core.text import decoded

_name_argument = click.argument("name", metavar="[AGENT]", default="default")
_app_option = click.option("--app", help="Look among this app's own agents first.")
_owner_option = click.option("--app", required=True, help="The app whose agent it is.")


@click.group()
def agent() -> None:
    """See what agents are told, and what that costs."""


@agent.command("list")
@_app_option
@json_option
def list_agents(app: str | None, as_json: bool) -> None:
    """List the agents of the config file, and of an app."""
    with inspecting() as host:
        found = host.list_agents(app=app)
    if as_json:
        return emit_json({"agents": found})
    return emit_table(
        ("name", "app", "model", "description"),
        [(each.name, each.app, each.model, each.definition.get("description")) for each in found],
    )


@agent.command()
@_name_argument
@click.option("--with-tools", is_flag=True, help="Print the native tool schemas too.")
@click.option("--model", metavar="PROVIDER/ID", help="As it would be served to this model.")
@_app_option
@identity_option
@json_option
def prompt(
    name: str, with_tools: bool, model: str | None, app: str | None, identity: str, as_json: bool
) -> None:
    """Print a new thread's prompt as it is served, with the size of each segment."""
    with Client(start=True) as host:  # Only a daemon starts the MCP servers that list its tools.
        found = host.agent_prompt(name, app=app, identity=identity, model=model)
    for warning in found.warnings:
        say(f"warning: {warning}")
    if found.tool_dialect == "native" and not with_tools:
        found.segments = [segment for segment in found.segments if segment.name != "tools"]
    if as_json:
        return emit_json(found)
    for segment in found.segments:
        emit(f"── {segment.name}: {segment.bytes:,} bytes, {segment.tokens:,} tokens")
        emit(f"{segment.text}\n")
    size, tokens = (sum(getattr(s, unit) for s in found.segments) for unit in ("bytes", "tokens"))
    return emit(f"── in all: {size:,} bytes, {tokens:,} tokens, for {found.model}")


@agent.command()
@click.argument("names", metavar="[AGENT]...", nargs=-1)
@_app_option
@json_option
def lint(names: tuple[str, ...], app: str | None, as_json: bool) -> None:
    """Warn of what is paid for in a prompt and does no good. Fails if there is a warning."""
    with inspecting() as host:
        chosen = names or [each.name for each in host.list_agents(app=app)]
        found = [(name, each) for name in chosen for each in host.lint_agent(name, app=app)]
    if as_json:
        emit_json({"warnings": [{"agent": name, **dict(each)} for name, each in found]})
    elif not found:
        say("No warnings.")
    else:
        for name, each in found:
            emit(f"{name}: {each.kind}: {each.subject}\n    {each.advice}")
    sys.exit(bool(found))


@agent.command()
@click.argument("name", metavar="AGENT")
@click.argument("file", type=click.File("rb"))
@_owner_option
def define(name: str, file: BinaryIO, app: str) -> None:
    """Define an app's agent from a TOML FILE with the keys of an [agents.NAME] table."""
    try:
        definition = tomllib.loads(decoded(file.read()))
    except ValueError as error:
        raise InvalidParams(f"{file.name} is not TOML: {error}.", "Mend it there.") from None
    with Client(start=True) as host:
        host.define_agent(app, name, definition)
    say("Defined.")


@agent.command()
@click.argument("name", metavar="AGENT")
@_owner_option
def delete(name: str, app: str) -> None:
    """Delete an app's agent. Its threads stay."""
    with Client(start=True) as host:
        host.delete_agent(app, name)
    say("Deleted.")
