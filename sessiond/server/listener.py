"""The daemon's socket: making it, and letting in only our own user."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import anyio
from anyio.abc import ByteStream, TaskGroup

from sessiond.core.errors import ConfigError, Conflict, loggable
from sessiond.platform import sockets, streams
from sessiond.platform.errors import AddressTaken, AddressUnusable
from sessiond.platform.streams import Listening
from sessiond.server.connection import Connection
from sessiond.server.methods import Daemon

log = logging.getLogger(__name__)

_CHOOSE_ANOTHER = "Choose another SESSIOND_SOCKET."


@contextmanager
def bound_socket(path: Path) -> Iterator[Listening]:
    """Listen on `path`, and remove it afterwards."""
    with ExitStack() as stack:
        try:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            if path.exists() and not sockets.is_socket(path):
                raise ConfigError(f"{path} exists and is not a socket.", _CHOOSE_ANOTHER)
            listening = stack.enter_context(streams.listening_at(path))
        except AddressTaken:
            raise Conflict(
                f"Another daemon is listening on {path}.", "Stop it with `sessiond stop`."
            ) from None
        except AddressUnusable as error:
            raise ConfigError(*error.args) from None
        except OSError as error:
            raise ConfigError(
                f"Cannot listen on {path}: {error.strerror}.", _CHOOSE_ANOTHER
            ) from None
        yield listening


async def accept_forever(listening: Listening, daemon: Daemon) -> None:
    """Accept connections, and serve each in a task of its own."""
    async with anyio.create_task_group() as connections:
        await accept_into(connections, listening, daemon)


async def accept_into(connections: TaskGroup, listening: Listening, daemon: Daemon) -> None:
    """Accept connections until cancelled. They are served in a task group that may outlive that."""
    async with await streams.acceptor(listening) as listener:
        while True:
            try:
                connections.start_soon(_serve, await listener.accept(), daemon)
            except (
                OSError,
                anyio.BrokenResourceError,
            ) as error:  # Out of descriptors, most likely.
                log.warning("[server] cannot accept a connection: %r", error.__cause__ or error)
                await anyio.sleep(0.5)


async def _serve(stream: ByteStream, daemon: Daemon) -> None:
    daemon.connections += 1
    try:
        if streams.is_own_user(stream):
            await Connection(daemon, stream, lambda: streams.peer_has_closed(stream)).serve()
        else:
            log.warning("[server] refused a connection from another user")
    except Exception as error:
        log.error("[server] a connection failed: %s", loggable(error))
    finally:
        daemon.connections -= 1
        await anyio.aclose_forcefully(stream)
