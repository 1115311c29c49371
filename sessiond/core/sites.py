"""Which addresses the browser may visit. No I/O."""

from collections.abc import Iterable
from contextlib import suppress
from urllib.parse import urlsplit

from sessiond.core.errors import InvalidParams

_USUAL_PORTS = {"http": 80, "https": 443}

Site = tuple[str, int | None]
"""A host without its `www.`, and its port unless that is the scheme's usual one."""


def site_of(url: str) -> Site | None:
    """Return the site of an http or https address, and None for anything else."""
    with suppress(ValueError):
        parts = urlsplit(url.replace("\\", "/"))  # As a browser reads it.
        if parts.scheme in _USUAL_PORTS and (host := parts.hostname) and " " not in host:
            port = None if parts.port == _USUAL_PORTS[parts.scheme] else parts.port
            return host.encode("idna").decode().removeprefix("www."), port
    return None


def checked_site(name: str) -> str:
    """Return a site's name as a user wrote it, or raise ValueError."""
    site = _named(name)
    if not site or (name != "*" and "*" in site[0].removeprefix("*.")):
        raise ValueError(f"{name!r} is not a site, such as example.com, *.example.com or *")
    return name


def _named(name: str) -> Site | None:
    return site_of(name if "://" in name else f"https://{name}")


class Sites:
    """The site of the first address, and any others that are allowed."""

    def __init__(self, url: str, others: Iterable[str] = ()) -> None:
        if not (first := site_of(url)):
            raise InvalidParams(
                f"{url!r} is not a web address.", "Begin it with http:// or https://."
            )
        try:
            self._others = [*map(checked_site, others)]
        except ValueError as error:
            raise InvalidParams(f"{error}.", "Mend it.") from None
        self._first = first

    def allows(self, url: str) -> bool:
        if not (site := site_of(url)):
            return False
        if site == self._first or "*" in self._others:
            return True
        return any(
            port == site[1] and (site[0] == host.removeprefix("*.") or _is_under(site[0], host))
            for host, port in filter(None, map(_named, self._others))
        )


def _is_under(host: str, pattern: str) -> bool:
    return pattern.startswith("*.") and host.endswith(pattern[1:])
