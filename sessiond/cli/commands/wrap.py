"""The `wrap` command."""

import os
import re
import shutil
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NoReturn
from urllib.parse import urlsplit

import click

from sessiond.cli.options import identity_option
from sessiond.cli.render.output import say
from sessiond.client import bare
from sessiond.client.sync import Client
from sessiond.config.keys import WRAP_TOKEN
from sessiond.config.paths import Paths
from sessiond.core.errors import NotFound, SessiondError
from sessiond.platform import foreground

_CANNOT_RUN, _NOT_FOUND = 126, 127
"""The exit statuses that a shell gives."""
_REVOKE_PATIENCE_S = 10.0


@click.command(context_settings={"allow_interspersed_args": False})
@click.option("--app", metavar="NAME", help="Whose threads it gets.  [default: the command's name]")
@identity_option
@click.argument("command", nargs=-1, required=True)
def wrap(app: str | None, identity: str, command: tuple[str, ...]) -> None:
    """Run a program that speaks OpenAI's API, with sessiond in OpenAI's place.

    The program gets OPENAI_BASE_URL, OPENAI_API_BASE and a token as OPENAI_API_KEY. The token is
    revoked when it ends. For example: sessiond wrap -- python chat.py
    """
    name = command[0]
    if (program := shutil.which(name)) is None:
        if Path(name).name != name and os.path.exists(name):  # noqa: PTH110
            _fail(_CANNOT_RUN, f"{name!r} is not executable. Check its permissions.")
        _fail(_NOT_FOUND, f"There is no command {name!r}. Check its spelling, or give its path.")
    if app is None:
        app = re.sub(r"(?i)\.(exe|cmd|bat)$", "", Path(name).name)
    with Client(start=True) as host:  # A daemon that starts here gets the user's own variables.
        url = host.listen()
        made = host.create_token(app, identity=identity)
    environ = _environment(os.environ, url, made.token)
    try:
        status = foreground.run(program, command, environ, partial(_revoke, made.token_id))
    except OSError as error:
        hint = "If it is a script, check its #! line."
        _fail(_CANNOT_RUN, f"Cannot run {name!r}: {error.strerror}. {hint}")
    foreground.exit_like(status)


def _environment(outer: Mapping[str, str], url: str, token: str) -> dict[str, str]:
    ours = dict.fromkeys(("OPENAI_BASE_URL", "OPENAI_API_BASE"), f"{url}/v1")
    ours |= dict.fromkeys(("OPENAI_API_KEY", WRAP_TOKEN), token)
    # Programs differ in which of the two they read. Windows has only one.
    for name in ("NO_PROXY",) if os.name == "nt" else ("NO_PROXY", "no_proxy"):
        given = outer.get(name) or outer.get(name.swapcase(), "")
        hosts = [each.strip() for each in given.split(",") if each.strip()]
        if hosts != ["*"]:  # It means every host only while it stands alone.
            hosts += ["127.0.0.1", "localhost", urlsplit(url).hostname or "localhost"]
        ours[name] = ",".join(dict.fromkeys(hosts))
    return {**outer, **ours}


def _revoke(token_id: str) -> None:
    """Revoke the token, or say how to. It starts no daemon, which would undo `sessiond stop`."""
    socket = Paths.from_environment().socket
    try:
        with suppress(NotFound):
            bare.call(socket, "token/revoke", {"token_id": token_id}, _REVOKE_PATIENCE_S)
    except SessiondError as error:
        with suppress(OSError):  # The terminal may have closed.
            say(
                f"The token is still valid. {error.message} Run `sessiond token revoke {token_id}`."
            )


def _fail(status: int, message: str) -> NoReturn:
    say(f"error: {message}")
    raise SystemExit(status)
