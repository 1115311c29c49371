"""Checks a PostgreSQL URL, and names its database without its password."""

import re
from urllib.parse import parse_qs, urlsplit

HINT = (
    "Write postgresql://USER:PASSWORD@HOST:PORT/NAME, and percent-encode any of @ / ? # [ ] % "
    "in the password."
)


def is_valid(url: str) -> bool:
    """Whether a URL is a well-formed PostgreSQL URL.

    A password that is not encoded would be taken for a host or a name, and so be printed.
    """
    try:
        parts = urlsplit(url)
    except ValueError:
        return False
    hosts = parts.netloc.rpartition("@")[2].split(",")
    return (
        url.startswith(("postgresql://", "postgres://"))
        and url.count("@") == parts.netloc.count("@") <= 1
        and all(re.fullmatch(r"(\[[^]]+]|[^:]*)(:[0-9]{1,5})?", host) for host in hosts)
        and all("=" in pair for pair in parts.query.split("&") if parts.query)
        and not re.search(r"[#\s]", url)
    )


def printable(url: str) -> str:
    """Return the URL without its password, or any option but the socket's folder."""
    parts = urlsplit(url)
    login, _, hosts = parts.netloc.rpartition("@")
    user = f"{login.partition(':')[0]}@" if login else ""
    folder = "".join(f"?host={host}" for host in parse_qs(parts.query).get("host", ())[:1])
    return f"postgresql://{user}{hosts}{parts.path}{folder}"
