"""Certificates, proxies and addresses. Every server here, proxies too, is on loopback."""

import os
import random
import socket
import ssl
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress
from datetime import datetime
from urllib.parse import parse_qs, urlsplit

import certifi
import pytest
import trustme
from truststore import _openssl

from sessiond.core.clock import Clock
from sessiond.core.errors import ProviderError
from sessiond.providers import http, network
from tests.providers.test_transport import HELLO, OK, serving
from tests.support import provider as scripted

SOCKS_AGREES = [b"\5\0", b"\5\0\0\1\0\0\0\0\0\0"]


@pytest.fixture(autouse=True)
def plain_network(monkeypatch):
    for name in list(os.environ):
        if name.lower().endswith("_proxy") or name.startswith("SSL_CERT_"):
            monkeypatch.delenv(name)


@pytest.fixture
def authority(home):
    (made := trustme.CA()).cert_pem.write_to_path(home / "ca.pem")
    return made


def certified(authority, name="127.0.0.1", **validity):
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert(name, **validity).configure_cert(tls)
    return tls


async def ask(url):
    async with network.new_client(url) as client:
        return await http.post(http.Endpoint(client, None, {}), "chat", b"", Clock())


async def failure(url):
    with pytest.raises(ProviderError) as raised:
        await ask(url)
    return str(raised.value)


@contextmanager
def socks_proxy(tls):
    """A SOCKS proxy that answers in the place of whatever server it is asked for."""

    def serve():
        with suppress(OSError), listener.accept()[0] as peer:
            for reply in SOCKS_AGREES:
                peer.recv(1024)
                peer.sendall(reply)
            with tls.wrap_socket(peer, server_side=True) as secure:
                secure.recv(65536)
                secure.sendall(HELLO)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        yield f"socks5://127.0.0.1:{listener.getsockname()[1]}"


@pytest.mark.parametrize("place", ["system", "certifi"])
async def test_the_systems_store_is_trusted_and_so_is_certifi(place, authority, home, monkeypatch):
    no_paths = ssl.get_default_verify_paths()._replace(cafile=None, capath=None)
    monkeypatch.setattr(ssl, "get_default_verify_paths", lambda: no_paths)
    monkeypatch.setattr(_openssl, "_CA_FILE_CANDIDATES", [])
    with serving([HELLO], [HELLO], [HELLO], tls=certified(authority)) as (url, _, _):
        said = await failure(url)
        assert "local issuer" in said and "system's trust store" in said
        if place == "system":
            _openssl._CA_FILE_CANDIDATES.append(str(home / "ca.pem"))
        else:
            monkeypatch.setattr(certifi, "where", lambda: str(home / "ca.pem"))
        assert await ask(url) == "hello"
        monkeypatch.setenv("SSL_CERT_DIR", str(home))  # It takes the place of both.
        assert "Only the authorities in SSL_CERT_DIR" in await failure(url)


async def test_a_folder_of_certificates_is_trusted(home, monkeypatch):
    authority = trustme.CA(organization_name="lab", organization_unit_name="lab")
    authority.cert_pem.write_to_path(home / "a1742729.0")  # OpenSSL's hash of that name.
    monkeypatch.setenv("SSL_CERT_DIR", f"{home / 'gone'}{os.pathsep}{home}")
    with serving([HELLO], tls=certified(authority)) as (url, _, _):
        assert await ask(url) == "hello"


async def test_each_fault_of_a_certificate_is_named(authority, home, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(home / "ca.pem"))
    expired = certified(authority, not_after=datetime(2020, 1, 1))
    for tls, cause in (
        (expired, "has expired. Check this machine's clock"),
        (certified(authority, "other.test"), "mismatch"),
        (None, "does not answer in TLS"),
    ):
        with serving([HELLO], tls=tls) as (url, _, _):
            assert cause in await failure(url.replace("http:", "https:"))


@pytest.mark.parametrize(
    ("variable", "value", "cause"),
    [
        ("SSL_CERT_FILE", "/no/such.pem", "No such file"),
        ("SSL_CERT_FILE", __file__, "no certificate"),
        ("SSL_CERT_DIR", "/no/such", "not a folder"),
        ("ALL_PROXY", "socks4://me:hush@127.0.0.1:1", "socks5"),
        ("HTTPS_PROXY", "http://me:hush@127.0.0.1:port", "HOST:PORT"),
    ],
)
def test_a_variable_that_cannot_be_used_is_named(variable, value, cause, monkeypatch):
    monkeypatch.setenv(variable, value)
    with pytest.raises(ProviderError, match=f"{variable}.*{cause}") as raised:
        network.new_client("https://provider.invalid/v1")
    assert "hush" not in str(raised.value)


@pytest.mark.parametrize("scheme", ["socks5", "socks5h", "socks"])
async def test_a_socks_proxy_is_used_beside_an_ipv6_range(scheme, monkeypatch):
    monkeypatch.setenv("NO_PROXY", "localhost,fd00::/8,[::1]")
    with serving([*SOCKS_AGREES, HELLO]) as (proxy, asked, _):
        monkeypatch.setenv("ALL_PROXY", f"{scheme}://{urlsplit(proxy).netloc}")
        assert await ask("http://provider.invalid/v1") == "hello"
    assert b"provider.invalid" in asked[1][1] and asked[2][1].startswith(b"POST /v1/chat ")


async def test_a_certificate_is_checked_behind_a_proxy(authority, home, monkeypatch):
    tls, url = certified(authority, "provider.invalid"), "https://provider.invalid/v1"
    with socks_proxy(tls) as proxy:
        monkeypatch.setenv("ALL_PROXY", proxy)
        assert "certificate of provider.invalid was refused" in await failure(url)
    monkeypatch.setenv("SSL_CERT_FILE", str(home / "ca.pem"))
    with socks_proxy(tls) as proxy:
        monkeypatch.setenv("ALL_PROXY", proxy)
        assert await ask(url) == "hello"


@pytest.mark.parametrize(("scheme", "cause"), [("http", "407"), ("socks5", "Malformed")])
async def test_a_proxy_that_refuses_is_named_without_its_password(scheme, cause, monkeypatch):
    with serving([b"HTTP/1.1 407 Who\r\ncontent-length: 0\r\n\r\n"]) as (proxy, _, _):
        place = urlsplit(proxy).netloc
        monkeypatch.setenv("ALL_PROXY", f"{scheme}://me:hush@{place}")
        said = await failure("https://provider.invalid/v1")
    assert f"proxy {place} ({cause}" in said and "hush" not in said


@pytest.mark.parametrize(
    ("entry", "direct", "proxied"),
    [
        ("fd00::/8", "[fd12::1]", "[2001:db8::1]"),
        ("[2001:db8::1]:8080", "[2001:db8::1]:8080", "[2001:db8::1]"),
        ("2001:db8::1", "[2001:db8::1]", "[2001:db8::2]"),
        ("192.0.2.0/25", "192.0.2.9", "192.0.2.200"),
        ("Corp.test", "a.corp.test", "notcorp.test"),
        (".corp.test", "a.corp.test", "corp.test"),
        ("*.corp.test", "a.corp.test", "a.test"),
        ("a.test:443, b.test", "a.test", "a.test:8443"),
        ("https://a.test,http://b.test", "a.test", "b.test"),
    ],
)
def test_no_proxy_takes_domains_addresses_and_ranges(entry, direct, proxied, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", "127.0.0.1:3128")
    monkeypatch.setenv("NO_PROXY", entry)
    assert network.proxy_for(f"https://{direct}/v1") is None
    assert network.proxy_for(f"https://{proxied}/v1") == "http://127.0.0.1:3128"


def test_nothing_in_no_proxy_breaks_the_rest_of_it(monkeypatch):
    pick = random.Random(3)
    monkeypatch.setenv("HTTPS_PROXY", "127.0.0.1:3128")
    for _ in range(300):
        noise = "".join(pick.choices([*"[]:/.,*%1fé ", "://", "::"], k=pick.randint(0, 12)))
        monkeypatch.setenv("NO_PROXY", f"{noise},fd00::/8")
        assert network.proxy_for("https://[fd00::1]/v1") is None


async def test_a_download_follows_a_redirect_to_a_server_that_needs_the_proxy(monkeypatch):
    moved = b"HTTP/1.1 302 Found\r\nlocation: http://files.invalid/a?b=%2F\r\n\r\n"
    short = OK + b"content-length: 9\r\n\r\nhalf"
    with serving([HELLO]) as (proxy, asked, _), serving([moved], [short]) as (url, _, _):
        monkeypatch.setenv("HTTP_PROXY", proxy.removesuffix("/v1"))
        monkeypatch.setenv("NO_PROXY", "fd00::/8")
        assert await http.download(url) == b"hello"
        with pytest.raises(ProviderError, match="could not be fetched"):
            await http.download(url)
    assert asked[0][1].startswith(b"GET http://files.invalid/a?b=%2F ")


def test_a_models_download_names_a_missing_file_of_certificates(authority, home):
    pytest.importorskip("huggingface_hub")
    code = "from sessiond.providers.local import hub; hub.downloader('a/b', False, print)('c')"
    with serving(tls=certified(authority)) as (url, _, _):
        ours = {"HF_ENDPOINT": url, "HF_HOME": str(home), "SSL_CERT_FILE": "/no/such.pem"}
        done = subprocess.run(
            [sys.executable, "-c", code], env=os.environ | ours, capture_output=True, text=True
        )
    assert "SSL_CERT_FILE names /no/such.pem" in done.stderr.splitlines()[-1]


def test_a_base_url_may_have_a_query_or_be_the_whole_address(
    daemon, provider, monkeypatch, sessiond
):
    seen, parse = [], scripted._Handler.parse_request

    def noting(handler):
        is_valid, address = parse(handler), urlsplit(handler.path)
        seen.append((address.path, parse_qs(address.query), dict(handler.headers)))
        handler.path = address.path
        return is_valid

    monkeypatch.setattr(scripted._Handler, "parse_request", noting)
    monkeypatch.setenv("LAB_KEY", "made-up")
    provider.models = [{"id": "big", "context_length": 77_000}]
    keyed = {"api_key_env": "LAB_KEY", "api_key_header": "Api-Key"}
    endings = {
        "query": ("?api-version=1", "chat/completions"),
        "whole": ("/chat/completions/", "chat/completions"),
        "both": ("/chat/completions?api-version=1", "chat/completions"),
        "claude": ("/messages?api-version=1", "messages"),
    }
    tables = {name: keyed | {"base_url": provider.url + end} for name, (end, _) in endings.items()}
    rpc = daemon.start(providers=tables)
    for name, (ending, call) in endings.items():
        seen.clear()
        thread = rpc.thread(model=f"{name}/big")
        assert thread.turn()["status"] == "completed"
        assert thread("thread/context")["context_window"] == 77_000
        assert {path for path, _, _ in seen} == {"/v1/models", f"/v1/{call}"}
        for _, query, headers in seen:
            assert query.get("api-version") == (["1"] if "?" in ending else None)
            assert headers["api-key"] == "made-up"
            assert not {"authorization", "x-api-key"} & set(headers)
    seen.clear()
    sessiond("doctor")
    assert sorted(bool(query) for path, query, _ in seen if path == "/v1/models") == [0, 0, 1, 1, 1]

    monkeypatch.setenv("SSL_CERT_FILE", "/no/such.pem")
    daemon.reload(providers={"secure": {"base_url": provider.url.replace("http:", "https:")}})
    assert "SSL_CERT_FILE" in rpc.thread(model="secure/big").turn()["error"]["message"]
    assert rpc.thread().turn()["status"] == "completed"
