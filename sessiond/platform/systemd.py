"""Reports the daemon's state to systemd, as sd_notify does."""

import os
import socket
import sys
from contextlib import suppress


def notify(state: str) -> None:
    """Send a state such as `READY=1`, if systemd started this process and asked for it."""
    if sys.platform != "win32" and (address := os.environ.get("NOTIFY_SOCKET")):
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel, suppress(OSError):
            channel.sendto(state.encode(), "\0" + address[1:] if address[0] == "@" else address)
