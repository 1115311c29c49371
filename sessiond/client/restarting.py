"""Has a daemon replaced, by running `sessiond restart`.

That command is the program that would be started, so it knows the version that it brings.
"""

import json

from sessiond.client import older_daemon
from sessiond.client.channel import Channel, DaemonNotRunning
from sessiond.client.launch import run_command
from sessiond.config.paths import Paths
from sessiond.core.errors import Conflict, InvalidParams, Unavailable
from sessiond.core.text import one_line
from sessiond.core.version import __version__, is_older
from sessiond.protocol import rpc

_INSTALL = f"Install sessiond {__version__} or later."


async def restart(paths: Paths, if_older: bool, wait_s: float, interrupt: bool) -> bool:
    """Return whether a daemon was restarted."""
    if not isinstance(wait_s, int | float) or not wait_s >= 0:
        raise InvalidParams(f"`wait_s` is {wait_s!r}.", "Give a number of seconds, or 0 for none.")
    try:
        channel = await Channel.connect(paths.socket, lambda event: None)
    except DaemonNotRunning:
        return False
    try:
        running = await channel.daemon_version()
    finally:
        await channel.close()
    if if_older and not is_older(running, __version__):
        return False
    flags = {"--if-older": if_older, "--interrupt": interrupt}
    chosen = [flag for flag, is_on in flags.items() if is_on]
    done = await run_command(paths, "restart", "--json", f"--wait={wait_s}", *chosen)
    try:
        outcome = json.loads(done.stdout)
    except ValueError:
        said = one_line(done.stderr.decode(errors="replace"))[-300:]
        raise Unavailable(f"`sessiond restart` failed: {said}", _INSTALL) from None
    if error := outcome.get("error"):
        raise rpc.read_error(error["message"], error)
    if outcome["version"] and is_older(outcome["version"], __version__):
        both = older_daemon.both_versions(outcome["version"])
        raise Conflict(f"{both}, and so is the installed `sessiond`.", _INSTALL)
    return bool(outcome["restarted"])
