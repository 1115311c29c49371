"""The doctor's check of the [http] table: who has the port."""

import errno
from collections.abc import Iterator
from contextlib import suppress

from sessiond.client import bare
from sessiond.config.addresses import endpoint, listening_socket
from sessiond.config.paths import Paths
from sessiond.config.settings import HttpSettings
from sessiond.core.errors import SessiondError
from sessiond.operate.checks import CheckResult
from sessiond.store.sqlite import file_lock

_PATIENCE_S = 10.0


def listener(paths: Paths, settings: HttpSettings) -> Iterator[CheckResult]:
    """Check the listener, if one is configured or open."""
    is_running, url = file_lock.owner(paths) == file_lock.DAEMON, None
    if is_running:
        with suppress(SessiondError):  # The check of the socket reports it.
            url = bare.call(paths.socket, "daemon/status", {}, _PATIENCE_S).get("http_url")
    address = settings.listen
    if url and (not address or _is_at(url, address)):
        yield CheckResult("http", "ok", f"The daemon listens on {url}.")
    elif address:
        if problem := _why_not_free(address):
            hint = "Choose another address for `listen` under [http], or port 0 for any free one."
            yield CheckResult("http", "error", f"Cannot listen on {address}: {problem}.", hint)
        elif is_running:
            said = f"The settings name {address}, but the daemon does not listen there."
            yield CheckResult("http", "warning", said, "Run `sessiond restart`.")
        else:
            yield CheckResult("http", "ok", f"A daemon would listen on {address}.")


def _is_at(url: str, address: str) -> bool:
    host, port = endpoint(url.removeprefix("http://"))
    return endpoint(address) in ((host, port), (host, 0))


def _why_not_free(address: str) -> str | None:
    try:
        listening_socket(address).close()
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            return "another program has that port"
        return str(error.strerror).partition(" (")[0]
    return None
