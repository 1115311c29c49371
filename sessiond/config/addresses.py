"""Reads the addresses of the [http] table: where to listen, and which origins to let in."""

import ipaddress
import socket
from urllib.parse import urlsplit


def host_and_port(address: str) -> tuple[str, int | None]:
    """Split `host:port`, as a setting or a Host header has it. Raises ValueError."""
    parts = urlsplit(f"//{address}")
    if parts.netloc != address or parts.username is not None or not parts.hostname:
        raise ValueError("it is not a host and a port")
    return parts.hostname, parts.port


def endpoint(address: str) -> tuple[str, int]:
    """Return the IP address and the port that a listener's address stands for."""
    host, port = host_and_port(address)
    return host.replace("localhost", "127.0.0.1"), port or 0


def listening_socket(address: str) -> socket.socket:
    """Bind a listener's address. Raises OSError."""
    host, port = endpoint(address)
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    return socket.create_server((host, port), family=family)


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def checked_listener(address: str) -> str:
    try:
        host, port = host_and_port(address)
    except ValueError:
        host, port = "", None
    if port is None or not is_loopback(host):
        raise ValueError('give a loopback address and a port, such as "127.0.0.1:8765"')
    return address


def checked_origin(origin: str) -> str:
    """Return an origin as browsers send it."""
    parts = urlsplit(origin)
    if origin != "null" and (not parts.scheme or parts.path.strip("/") or "*" in origin):
        raise ValueError('name each origin, with no path, as in "http://localhost:5173"')
    return origin if origin == "null" else f"{parts.scheme}://{parts.netloc}".lower()
