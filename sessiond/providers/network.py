"""Makes HTTP clients: which certificates they trust, which proxy they use, and why they failed."""

import ipaddress
import os
import re
import ssl
from contextlib import suppress
from pathlib import Path
from urllib.request import getproxies

import httpx

from sessiond.config.addresses import is_loopback
from sessiond.core.errors import ProviderError, ProviderUnavailable
from sessiond.core.version import __version__
from sessiond.providers.transport import CONNECT_S, KEPT_CONNECTIONS, KEPT_S, Transport

_LIMITS = httpx.Limits(
    max_connections=None, max_keepalive_connections=KEPT_CONNECTIONS, keepalive_expiry=KEPT_S
)
_PROXY_SCHEMES = ("http", "https", "socks5", "socks5h")
_THEN_RESTART = "and start the daemon again"
_OUT_OF_DATE = (9, 10)
_WRONG_NAME = (62, 64)
"""OpenSSL's codes for why a certificate was refused."""


class _NoCookies(httpx.Cookies):
    """A cookie jar that stays empty."""

    def extract_cookies(self, response: httpx.Response) -> None:
        """Ignore a response's cookies. No provider needs them, and looking for them is slow."""


class _Client(httpx.AsyncClient):
    """An httpx client that keeps no cookies."""

    cookies = _NoCookies()  # type: ignore[override]


class _Proxied(httpx.AsyncHTTPTransport):
    """httpx's own transport through a proxy, with errors that name the proxy."""

    def __init__(self, proxy: str, tls: ssl.SSLContext) -> None:
        url = httpx.URL(proxy)
        self._name = url.netloc.decode()  # Without its password.
        super().__init__(
            verify=tls,
            proxy=httpx.Proxy(url, ssl_context=tls if url.scheme == "https" else None),
            limits=_LIMITS,
        )

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        from socksio import SOCKSError

        try:
            return await super().handle_async_request(request)
        except (httpx.ConnectError, httpx.ConnectTimeout) as error:
            raise httpx.ProxyError(f"{self._name} ({type(error).__name__})") from error
        except (httpx.ProxyError, SOCKSError) as error:
            raise httpx.ProxyError(f"{self._name} ({str(error)[:100].rstrip('.')})") from error


def new_client(
    base_url: str, unix_socket: str | None = None, transport_name: str = "sessiond"
) -> httpx.AsyncClient:
    """Make a client for one server. Loading certificates is slow, so use a worker thread."""
    url, proxy = httpx.URL(base_url), proxy_for(base_url)
    tls = tls_for(base_url, proxy)
    transport: httpx.AsyncBaseTransport
    if proxy:
        transport = _Proxied(proxy, tls)
    elif transport_name == "httpx":
        transport = httpx.AsyncHTTPTransport(verify=tls, limits=_LIMITS, uds=unix_socket)
    else:
        transport = Transport(url, unix_socket, tls if url.scheme == "https" else None)
    return _Client(
        base_url=url.copy_with(query=None),
        params=url.params,
        headers={"content-type": "application/json", "user-agent": f"sessiond/{__version__}"},
        timeout=httpx.Timeout(None, connect=CONNECT_S),
        transport=transport,
    )


def tls_for(address: str, proxy: str | None) -> ssl.SSLContext:
    """Make the TLS context for an address and its proxy. Plain HTTP loads no certificates."""
    if any(httpx.URL(each).scheme == "https" for each in (address, proxy or "")):
        return _trusting_context()
    return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


def _trusting_context() -> ssl.SSLContext:
    """Trust what SSL_CERT_FILE and SSL_CERT_DIR name or, without them, the system and certifi."""
    file, folders = os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR")
    if not file and not folders:
        import certifi
        import truststore

        context = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.load_verify_locations(certifi.where())  # A small container may have no store.
        return context
    hint = f"Correct it, or unset it to use the system's certificates, {_THEN_RESTART}."
    if folders and not file and not any(Path(f).is_dir() for f in folders.split(os.pathsep)):
        raise ProviderError(f"SSL_CERT_DIR names {folders}, which is not a folder.", hint)
    try:
        return ssl.create_default_context(cafile=file or None, capath=folders or None)
    except ssl.SSLError:
        raise ProviderError(
            f"SSL_CERT_FILE names {file}, which holds no certificate in PEM form.", hint
        ) from None
    except OSError as error:
        raise ProviderError(
            f"SSL_CERT_FILE names {file}, which cannot be read: {error.strerror}.", hint
        ) from None


def proxy_for(address: str) -> str | None:
    """Return the proxy through which an address is reached. This machine never is."""
    url = httpx.URL(address)
    if is_loopback(url.host):
        return None
    proxies = getproxies()
    kind = url.scheme if proxies.get(url.scheme) else "all"
    exceptions = proxies.get("no", "").lower().replace(",", " ").split()
    if not (proxy := proxies.get(kind, "").strip()) or any(_covers(e, url) for e in exceptions):
        return None
    # GNOME writes socks://, and means version 5.
    proxy = re.sub("^socks://", "socks5://", proxy if "://" in proxy else f"http://{proxy}")
    with suppress(httpx.InvalidURL):
        if (parsed := httpx.URL(proxy)).scheme in _PROXY_SCHEMES and parsed.host:
            return proxy
    raise ProviderError(  # It is not quoted, since it may hold a password.
        f"{kind.upper()}_PROXY is not the address of a proxy that can be used.",
        f"Write it as http://HOST:PORT, or with https, socks5 or socks5h, {_THEN_RESTART}.",
    )


def explained(host: str, error: BaseException) -> ProviderUnavailable | None:
    """Explain a failed connection, if a certificate, TLS or a proxy was its cause."""
    cause: BaseException | None = error
    while cause and not isinstance(cause, ssl.SSLError):
        cause = cause.__cause__ or cause.__context__
    if isinstance(cause, ssl.SSLCertVerificationError):
        why = getattr(cause, "verify_message", None) or str(cause)
        return ProviderUnavailable(
            f"The certificate of {host} was refused: {why.rstrip('.')}.",
            _mend_certificate(getattr(cause, "verify_code", None)),
        )
    if getattr(cause, "reason", None) in ("WRONG_VERSION_NUMBER", "RECORD_LAYER_FAILURE"):
        return ProviderUnavailable(
            f"{host} does not answer in TLS.",
            "If it serves plain HTTP, begin base_url with http://.",
        )
    if isinstance(error, httpx.ProxyError):
        return ProviderUnavailable(
            f"{host} could not be reached through the proxy {error}.",
            "Check HTTPS_PROXY, HTTP_PROXY and ALL_PROXY, or add the host to NO_PROXY.",
        )
    return None


def _mend_certificate(code: int | None) -> str:
    if code in _OUT_OF_DATE:
        return "Check this machine's clock. If it is right, the server needs a new certificate."
    if code in _WRONG_NAME:
        return "Use the name that the certificate was made for in base_url."
    if chosen := [name for name in ("SSL_CERT_FILE", "SSL_CERT_DIR") if os.environ.get(name)]:
        return (
            f"Only the authorities in {' and '.join(chosen)} are trusted. Add this one there, "
            f"or unset that to use the system's, {_THEN_RESTART}."
        )
    return (
        "If your organization signs its own, add its authority to the system's trust store, "
        f"or name it in SSL_CERT_FILE, {_THEN_RESTART}."
    )


def _covers(entry: str, url: httpx.URL) -> bool:
    """Whether an entry of NO_PROXY covers an address.

    It is `*`, an IP address or range, or a domain. It may have a scheme and a port.
    """
    scheme, _, entry = entry.rpartition("://")
    if scheme not in ("", "all", url.scheme):
        return False
    if with_port := re.fullmatch(r"(\[.*\]|[^:]*):([0-9]{1,5})/?", entry):
        if int(with_port[2]) != (url.port or (443 if url.scheme == "https" else 80)):
            return False
        entry = with_port[1]
    entry = entry.replace("[", "").replace("]", "").rstrip("/")
    with suppress(ValueError):
        return ipaddress.ip_address(url.host) in ipaddress.ip_network(entry, strict=False)
    if entry.startswith((".", "*.")):  # Only what is under the domain.
        return url.host.endswith(entry.removeprefix("*"))
    return entry in ("*", url.host) or url.host.endswith(f".{entry}")
