"""The command that installs a missing extra, however sessiond itself was installed."""

import shlex
import shutil
import sys
from importlib import metadata, util

from sessiond.core.errors import ConfigError


def require_http() -> None:
    """Raise unless the packages of the HTTP listener are installed."""
    if not all(map(util.find_spec, ("starlette", "uvicorn", "websockets"))):
        raise ConfigError(
            "The HTTP listener needs the `http` extra.", f"Run `{install_command('http')}`."
        )


def require_a2a() -> None:
    """Raise unless the packages that `a2a` under [http] needs are installed."""
    if not all(map(util.find_spec, ("a2a", "sse_starlette", "starlette", "uvicorn", "websockets"))):
        raise ConfigError(
            "`a2a` under [http] needs the `a2a` extra.", f"Run `{install_command('a2a')}`."
        )


def install_command(extra: str) -> str:
    """Return the shell command that installs an extra.

    It names the extra's packages, since sessiond is in no index and its source may be gone.
    """
    if util.find_spec("pip"):
        command = [sys.executable, "-m", "pip", "install"]
    elif shutil.which("uv"):
        command = ["uv", "pip", "install", "--python", sys.executable]
    else:
        command = ["pip", "--python", sys.executable, "install"]
    return shlex.join([*command, *(_packages(extra) or [f".[{extra}]"])])


def _packages(extra: str) -> list[str]:
    """List an extra's requirements. There are none in a checkout that was never installed."""
    try:
        declared = [line.partition(";") for line in metadata.requires("sessiond") or ()]
    except metadata.PackageNotFoundError:
        return []
    return [
        package.strip()
        for package, _, marker in declared
        if marker.strip().replace('"', "'") == f"extra == '{extra}'"
    ]
