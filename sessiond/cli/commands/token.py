"""The `token` commands."""

import click

from sessiond.cli.options import full_id, identity_option, inspecting, json_option, only_match
from sessiond.cli.render.output import emit_json, emit_table, say, short_id
from sessiond.client.sync import Client
from sessiond.config.paths import Paths


@click.group()
def token() -> None:
    """Manage the tokens that let apps in at the HTTP listener."""


@token.command()
@click.argument("name", metavar="APP", required=False)
@click.option("--app", help="In place of APP.")
@identity_option
@click.option("--admin", is_flag=True, help="It also opens /rpc: all methods, for any identity.")
@json_option
def create(name: str | None, app: str | None, identity: str, admin: bool, as_json: bool) -> None:
    """Make a token for APP, and print it. The app uses it as its API key.

    It reaches only the threads of that app and identity. It is never shown again.
    """
    if name and app and name != app:
        raise click.UsageError("Give APP or --app, but not both.")
    if not (app := name or app):
        raise click.UsageError("Name the app, as in `sessiond token create notes`.")
    with Client(start=True) as host:
        url = host.status().http_url
        made = host.create_token(app, identity=identity, admin=admin)
    if as_json:
        emit_json(made.model_dump(mode="json") | {"http_url": url})
    else:
        print(made.token, flush=True)  # Never wrapped, so that it can be copied.
        say(f"That is {made.token_id}, for {app}. It is not shown again.")
    if url is None:
        say(
            'The HTTP listener is off. To turn it on, put `listen = "127.0.0.1:8765"` under [http] '
            f"in {Paths.from_environment().config}, and restart the daemon."
        )
    elif not as_json:
        say(f"Base URL: {url}/v1")
        if admin:
            say(f"WebSocket: ws{url.removeprefix('http')}/rpc")


@token.command("list")
@json_option
def list_tokens(as_json: bool) -> None:
    """List the tokens, without their secrets."""
    with inspecting() as host:
        found = host.list_tokens()
    if as_json:
        return emit_json({"tokens": found})
    return emit_table(
        ("id", "created", "admin", "identity", "app"),
        [
            (short_id(t.token_id), t.created_at, "yes" if t.admin else "no", t.identity, t.app)
            for t in found
        ],
    )


@token.command()
@click.argument("given", metavar="ID")
def revoke(given: str) -> None:
    """End a token. Its threads stay. The start of an id is enough."""
    if given.startswith("sk-"):
        raise click.UsageError("That is a token's secret. Give its id, from `sessiond token list`.")
    with Client(start=True) as host:
        apps = {each.token_id: each.app for each in host.list_tokens()}
        ids = [each for each in apps if each.startswith(full_id("tok", given))]
        chosen = only_match("token", given, ids, "sessiond token list")
        host.revoke_token(chosen)
    say(f"Revoked {chosen}, of {apps[chosen]}.")
