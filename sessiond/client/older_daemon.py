"""Explains a refusal by a daemon that is older than this client, and may not know the request."""

from sessiond.core.errors import ConfigError, InvalidParams, MethodNotFound, SessiondError
from sessiond.core.version import __version__, is_older

RESTART = "Run `sessiond restart`, which lets running turns end and then starts the new version."
_UNKNOWN_PARAMETER = ": no such parameter."


def may_be_outdated(method: str, error: SessiondError) -> bool:
    """Whether an older daemon would answer so to something that was added after it."""
    return method != "initialize" and isinstance(error, InvalidParams | ConfigError)


def both_versions(daemon_version: str) -> str:
    return f"The daemon is version {daemon_version}, older than this client's {__version__}"


def explained(method: str, error: SessiondError, daemon_version: str) -> SessiondError:
    """Name both versions and the next step, if the daemon is the older. The class stays."""
    if not is_older(daemon_version, __version__):
        return error
    both, hint = both_versions(daemon_version), RESTART
    if isinstance(error, MethodNotFound):
        message = f"{both}, and lacks {method}."
    elif error.message.endswith(_UNKNOWN_PARAMETER):
        parameter = error.message.removesuffix(_UNKNOWN_PARAMETER)
        message = f"{both}, and lacks {parameter} in {method}."
    else:
        message, hint = error.message, f"{error.hint} {both}, which may be the cause. {RESTART}"
    versions = {"daemon_version": daemon_version, "client_version": __version__}
    return type(error)(message, hint, **error.details | versions)
