"""Options and look-ups that several commands share."""

import io
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

import click

from sessiond.cli.render.output import say
from sessiond.config.paths import Paths
from sessiond.core.errors import InvalidParams, NotFound, Unavailable
from sessiond.core.text import decoded, encoding_of
from sessiond.platform import sockets
from sessiond.platform.timezone import local

if TYPE_CHECKING:
    from sessiond.client.sync import Client

_UNITS = {"m": "minutes", "h": "hours", "d": "days", "w": "weeks"}

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
identity_option = click.option(
    "--identity", default="default", show_default=True, help="Whose threads and memories."
)
scope_filter_option = click.option(
    "--scope", help="Only what a thread of this project sees.  [default: every scope's]"
)


@contextmanager
def inspecting() -> Iterator["Client"]:
    """Open a client for a command that only reads. It never starts the daemon."""
    from sessiond.client.sync import Client

    with socket_for_reading() as socket, Client(socket) as host:
        yield host


@contextmanager
def socket_for_reading() -> Iterator[Path]:
    """Yield the daemon's socket or, if none runs, that of a read-only host in this process."""
    paths = Paths.from_environment()
    if is_listening(paths.socket):
        yield paths.socket
        return
    from sessiond.embedded import read_only_host

    with read_only_host(paths) as (socket, database):
        say(f"No daemon is running; reading {database}.")
        yield socket


def is_listening(socket: Path) -> bool:
    try:
        sockets.connect(socket).close()
    except (FileNotFoundError, NotADirectoryError, ConnectionRefusedError):
        return False
    except OSError as error:
        raise Unavailable(
            f"Cannot connect to {socket}: {error.strerror or error}.", "Check SESSIOND_SOCKET."
        ) from None
    return True


def moment(text: str) -> datetime:
    """Parse the value of --since or --until. A time with no zone is local."""
    try:
        if ago := re.fullmatch(r"([0-9]+)([mhdw])", text):
            return datetime.now().astimezone() - timedelta(**{_UNITS[ago[2]]: int(ago[1])})
        return local(datetime.fromisoformat(text))
    except (ValueError, OverflowError):
        raise click.BadParameter(
            f"{text!r} is not a time. Write 2026-03-01, 2026-03-01T14:30, or an age: 90m, 12h, 7d."
        ) from None


def full_id(kind: str, given: str) -> str:
    """Put the `kind_` prefix back on an id, or the start of one, if it was left off."""
    return given if given.startswith(f"{kind}_") else f"{kind}_{given}"


def is_whole_id(kind: str, given: str) -> bool:
    return len(full_id(kind, given)) >= len(f"{kind}_") + 16


def only_match(noun: str, given: str, ids: Sequence[str], lister: str) -> str:
    """Return the one id that starts with `given`. `lister` is the command that lists them."""
    if not ids or not given:
        raise NotFound(f"No {noun} has an id that starts with {given!r}.", f"See `{lister}`.")
    if len(ids) > 1:
        raise InvalidParams(f"Several {noun} ids start with {given!r}.", "Give more of the id.")
    return ids[0]


def read_text(path: Path) -> str:
    """Read a text file that a person saved. A BOM and CRLF change nothing."""
    try:
        return decoded(path.read_bytes())
    except OSError as error:
        raise InvalidParams(f"Cannot read {path}: {error.strerror}.", "Check the path.") from None
    except ValueError:
        raise InvalidParams(f"{path} is not text.", "Save it as UTF-8.") from None


def piped_text() -> TextIO:
    """Open standard input as text, whichever program saved it. A BOM and CRLF change nothing."""
    raw = io.BufferedReader(io.FileIO(sys.stdin.fileno(), closefd=False))
    return io.TextIOWrapper(raw, encoding_of(raw.peek(2)), errors="replace")
