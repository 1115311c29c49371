"""The command that installs a missing extra, however sessiond itself was installed."""

import shutil
import sys
from importlib import metadata, util

from sessiond.core.errors import ConfigError
from sessiond.platform import frozen
from sessiond.platform.terminal import join_words


def require_http() -> None:
    """Raise unless the packages of the HTTP listener are installed."""
    if not all(map(util.find_spec, ("starlette", "uvicorn", "websockets"))):
        raise ConfigError("The HTTP listener needs the `http` extra.", f"{how_to_get('http')}.")


def how_to_get(extra: str) -> str:
    """Say how to get an extra, as a sentence with no full stop."""
    if frozen.is_bundle():
        return f"Use a bundle that was built with `{extra}` in the EXTRAS of `make bundle`"
    if frozen.is_frozen():
        return f"Use a build of this app that was frozen with sessiond's `{extra}` extra installed"
    return f"Run `{install_command(extra)}`"


def require_a2a() -> None:
    """Raise unless the packages that `a2a` under [http] needs are installed."""
    if not all(map(util.find_spec, ("a2a", "sse_starlette", "starlette", "uvicorn", "websockets"))):
        raise ConfigError("`a2a` under [http] needs the `a2a` extra.", f"{how_to_get('a2a')}.")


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
    return join_words([*command, *(_packages(extra) or [f".[{extra}]"])])


def _packages(extra: str) -> list[str]:
    """List an extra's requirements. There are none in a checkout that was never installed."""
    try:
        declared = [line.partition(";") for line in metadata.requires("sessiond") or ()]
    except metadata.PackageNotFoundError:
        return []
    found = []
    for package, _, marker in declared:
        *conditions, last = marker.strip().replace("'", '"').split(" and ")
        if last == f'extra == "{extra}"':
            found.append(f"{package.strip()}; {' and '.join(conditions)}".removesuffix("; "))
    return found
