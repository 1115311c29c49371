"""Writes the text of the systemd units, the launchd plist and the login file of Windows."""

import os
import plistlib
import re
import sys
from pathlib import Path

import tomlkit

from sessiond.config.paths import Paths, shipped
from sessiond.core.errors import ConfigError
from sessiond.platform import frozen, sockets

LABEL = "sessiond"
SERVICE, SOCKET = "sessiond.service", "sessiond.socket"

_CARRIED = (
    *("PATH", "PYTHONPATH", "SESSIOND_OFFLINE", "TIKTOKEN_CACHE_DIR", "HF_HOME"),
    *("XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_CACHE_HOME"),
)
"""What the service needs to find the same files and programs as this shell. Never a key."""
_WITH_VARIABLES = 'set -a; { /bin/sh -n "$0" && . "$0"; } 2>/dev/null; exec "$@"'
"""launchd has no environment file, so a shell reads ours, for proxies and the like.

A file that it cannot parse is passed over, and its complaints, which may quote a key, are dropped.
"""
_LOGIN_SCRIPT = """\
# Starts sessiond's daemon in the background. Windows runs this at each login.
import os
import sys

os.environ.update({variables})
sys.path[:0] = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))

from sessiond import Client

with Client(start=True) as host:
    host.status()
"""
_MAX_LOGIN_COMMAND = 260


def systemd_units(paths: Paths) -> dict[str, str]:
    if sockets.is_too_long(paths.socket):
        raise ConfigError(
            f"{paths.socket} is too long a path for systemd to listen on.",
            "Set a shorter SESSIOND_SOCKET, in your shell's profile too.",
        )
    command = _command()
    if re.search(r"""["'\\]""", command[0]):
        raise ConfigError(
            f"systemd cannot run {command[0]}, whose path holds a quote or a backslash.",
            "Install sessiond in another folder.",
        )
    variables = (_quoted(f"{name}={value}") for name, value in _environment(paths).items())
    service = _filled(
        SERVICE,
        Environment="\nEnvironment=".join(variables),
        ExecStart=" ".join([_quoted(command[0]), *command[1:]]),
        EnvironmentFile=f"-{_escaped(str(paths.keys))}",
    )
    service = re.sub(r"(?m)^# Installed elsewhere.*\n", "", service)
    return {SERVICE: service, SOCKET: _filled(SOCKET, ListenStream=_escaped(str(paths.socket)))}


def launchd_plist(paths: Paths) -> str:
    job = {
        "Label": LABEL,
        "ProgramArguments": [
            "/bin/sh",
            "-c",
            _WITH_VARIABLES,
            _plain(str(paths.keys)),
            *_command(),
        ],
        "EnvironmentVariables": _environment(paths),
        "RunAtLoad": True,
        "KeepAlive": {"SuccessfulExit": False},  # So that `sessiond stop` is not undone.
        "ExitTimeOut": 30,
        "Umask": 0o077,
        "StandardErrorPath": str(paths.log),
    }
    return plistlib.dumps(job).decode()


def login_text(paths: Paths) -> str:
    """Return a script for Python, or only the variables for the bundle, which runs no script."""
    if frozen.is_bundle():
        return tomlkit.dumps(_environment(paths))
    variables = "".join(f"    {k!r}: {v!r},\n" for k, v in _environment(paths).items())
    return _LOGIN_SCRIPT.format(variables=f"{{\n{variables}}}")


def login_command(file: Path) -> str:
    """Return the command that acts on that file on Windows, with no window if Python can."""
    if frozen.is_bundle():
        program, *options = frozen.module_command("sessiond.operate.bundle_login")
    elif frozen.is_frozen():
        raise ConfigError(
            "An app with sessiond frozen inside it cannot install the service.",
            "Have your app start the daemon, or ship the bundle.",
        )
    else:
        python = Path(sys.executable).with_name("pythonw.exe")
        program, options = str(python) if python.exists() else sys.executable, ["-P"]
    command = f'"{program}" {" ".join(options)} "{file}"'
    if len(command) > _MAX_LOGIN_COMMAND:
        raise ConfigError(
            f"Windows runs no command as long as {command} at login.",
            "Install sessiond in a folder with a shorter path.",
        )
    return command


def _command() -> list[str]:
    """Return the command line that runs the daemon.

    Links are not followed: a virtual environment's python is one, and must be run as such.
    """
    script = Path(sys.argv[0]).absolute()
    is_script = script.name == "sessiond" and not frozen.is_frozen()
    if is_script and script.is_file() and os.access(script, os.X_OK):
        return [_plain(str(script)), "serve"]
    return [*map(_plain, frozen.module_command("sessiond")), "serve"]


def _environment(paths: Paths) -> dict[str, str]:
    found = {name: value for name in _CARRIED if (value := os.environ.get(name))}
    if os.environ.get("SESSIOND_HOME"):
        found["SESSIOND_HOME"] = str(paths.data)
    found["SESSIOND_SOCKET"] = str(paths.socket)
    return {name: _plain(value) for name, value in found.items()}


def _filled(unit: str, **values: str) -> str:
    lines = (shipped("systemd") / unit).read_text().splitlines()
    keys = (line.partition("=")[0] for line in lines)
    pairs = zip(keys, lines, strict=True)
    return "".join(
        f"{key}={values[key]}\n" if key in values else f"{line}\n" for key, line in pairs
    )


def _quoted(value: str) -> str:
    return '"' + _escaped(value).replace("\\", "\\\\").replace('"', '\\"') + '"'


def _escaped(value: str) -> str:
    return _plain(value).replace("%", "%%")


def _plain(value: str) -> str:
    if re.search("[\0-\x1f\x7f\ud800-\udfff]", value):
        raise ConfigError(
            f"{value!r} cannot go in a service's file.",
            "Use a path that is UTF-8 and has no control characters.",
        )
    return value
