"""Keeps a daemon reachable: it listens again if its socket's file is removed, as at a logout."""

import logging
from contextlib import ExitStack, suppress
from pathlib import Path

from sessiond.core.errors import SessiondError
from sessiond.platform.files import FileId, file_id
from sessiond.platform.streams import Listening
from sessiond.server.listener import bound_socket

log = logging.getLogger(__name__)


class DaemonSocket:
    """The socket at a daemon's path, bound by it or inherited. Every method blocks."""

    def __init__(self, path: Path, fallback: Path, inherited: Listening | None) -> None:
        """`fallback` is where clients look when the login session's folder is gone."""
        self.path = path
        self._paths = list(dict.fromkeys((path, fallback)))
        self._bound = {each: ExitStack() for each in self._paths}
        self._ids: dict[Path, FileId | None] = {}
        self._has_warned = False
        self.first = inherited or self._bind(path)
        if inherited:  # It may be bound elsewhere. Then there is no file here to miss.
            self._ids[path] = file_id(path)

    def close(self) -> None:
        for bound in self._bound.values():
            bound.close()

    def renew(self) -> tuple[Path, Listening] | None:
        """Listen again if the file has gone. Return the new socket, if one was made."""
        for path in self._paths:
            with suppress(OSError):  # Binding will say what is wrong.
                if path in self._ids and file_id(path) == self._ids[path]:
                    return None
            try:
                listening = self._bind(path)
            except SessiondError as error:
                if not self._has_warned:
                    log.warning("[server] the socket's file has gone. %s", error.message)
                self._has_warned = True
            else:
                log.warning("[server] the socket's file had gone; listening on %s", path)
                return path, listening
        return None

    def _bind(self, path: Path) -> Listening:
        self._ids.pop(path, None)
        self._bound[path].close()
        listening = self._bound[path].enter_context(bound_socket(path))
        if own := file_id(path):
            self._ids[path] = own
        return listening
