"""The HTTP transport, against servers that write exactly the bytes that they are given."""

import gzip
import socket
import ssl
import threading
import time
from contextlib import contextmanager, suppress

import httpx
import pytest
import trustme

from sessiond.providers import http, network
from sessiond.providers.transport import Transport
from tests.support.provider import say

OK = b"HTTP/1.1 200 OK\r\n"
HELLO = OK + b"content-length: 5\r\n\r\nhello"
CHUNKED = OK + b"Transfer-Encoding: chunked\r\n\r\n"
ZIPPED = gzip.compress(b"hello")


@contextmanager
def serving(*connections, tls=None):
    """Each connection is a list of replies, and is closed after its last. Yields what was asked."""
    listener, asked = socket.create_server(("127.0.0.1", 0)), []

    def converse(number, peer, replies):
        with tls.wrap_socket(peer, server_side=True) if tls else peer as peer:
            for reply in replies:
                asked.append((number, peer.recv(65536)))
                for piece in [reply] if isinstance(reply, bytes) else reply:
                    peer.sendall(piece)
                    time.sleep(0.002)

    def serve():
        for number, replies in enumerate(connections):
            with suppress(OSError):
                converse(number, listener.accept()[0], replies)
            closed.release()

    closed = threading.Semaphore(0)
    threading.Thread(target=serve, daemon=True).start()
    with listener:
        yield f"http{'s' * bool(tls)}://127.0.0.1:{listener.getsockname()[1]}/v1", asked, closed


async def fetch(client, **headers):
    async with http.Endpoint(client, None, headers).post("chat", b"{}") as response:
        return await response.aread()


@pytest.mark.parametrize(
    "reply",
    [
        [bytes([byte]) for byte in HELLO],
        [CHUNKED + b"2;x=y\r\nhe\r\n", b"3\r\nllo\r\n0\r\nexpires: never\r\n\r\n"],
        [b"HTTP/1.1 103 Early Hints\r\nlink: </a>\r\n\r\n", HELLO],
        [b"HTTP/1.0 200 OK\r\n\r\nhel", b"lo"],
        OK + b"content-encoding: gzip\r\ncontent-length: %d\r\n\r\n" % len(ZIPPED) + ZIPPED,
        HELLO + HELLO,
    ],
    ids=["bytewise", "chunked", "interim", "until-closed", "gzip", "unasked-second"],
)
async def test_each_way_of_sending_a_body_is_read(reply):
    with serving([reply]) as (url, asked, _):
        async with network.new_client(url) as client:
            assert await fetch(client, authorization="Bearer k") == b"hello"
    head, body = asked[0][1].lower().split(b"\r\n\r\n")
    assert head.startswith(b"post /v1/chat http/1.1\r\nhost: 127.0.0.1:") and body == b"{}"
    assert b"authorization: bearer k" in head and head.count(b"content-length: 2") == 1


@pytest.mark.parametrize(
    "reply",
    [b"", b"SSH-2.0-x\r\n", HELLO[:-1], CHUNKED + b"5\r\nhello\r\n", OK + b"x: " + b"y" * 2**20],
    ids=["nothing", "not-http", "short", "unended", "endless-head"],
)
async def test_a_broken_response_is_an_error_and_its_connection_is_not_used_again(reply):
    with serving([reply], [HELLO]) as (url, _, _):
        async with network.new_client(url) as client:
            with pytest.raises(httpx.TransportError):
                await fetch(client)
            assert await fetch(client) == b"hello"


@pytest.mark.parametrize("secure", [False, True])
async def test_a_connection_is_kept_until_its_server_closes_it(secure, monkeypatch, home):
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(home / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(home / "ca.pem"))
    with serving([HELLO, HELLO], [HELLO], tls=secure and tls) as (url, asked, closed):
        async with network.new_client(url) as client:
            assert [await fetch(client), await fetch(client)] == [b"hello"] * 2
            closed.acquire()
            assert await fetch(client) == b"hello"
            with pytest.raises(httpx.LocalProtocolError):
                await fetch(client, authorization="k\r\nx-smuggled: 1")
    assert [number for number, _ in asked] == [0, 0, 1]


@pytest.mark.parametrize(("name", "trusted"), [("127.0.0.1", False), ("other.test", True)])
async def test_a_certificate_is_checked(name, trusted, monkeypatch, home):
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert(name).configure_cert(tls)
    (authority if trusted else trustme.CA()).cert_pem.write_to_path(home / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(home / "ca.pem"))
    with serving([HELLO], tls=tls) as (url, asked, _):
        async with network.new_client(url) as client:
            with pytest.raises(httpx.ConnectError):
                await fetch(client)
    assert not asked


async def test_a_proxy_is_used_except_for_this_machine(monkeypatch):
    with serving([HELLO]) as (proxy, asked, _), serving([HELLO]) as (url, _, _):
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("http_proxy", proxy.removesuffix("/v1"))
        for base_url in (url, "http://provider.invalid/v1"):
            async with network.new_client(base_url) as client:
                assert await fetch(client) == b"hello"
    assert [request.split()[1] for _, request in asked] == [b"http://provider.invalid/v1/chat"]


def test_a_setting_switches_to_the_transport_of_httpx(daemon, provider, monkeypatch):
    carried = []

    def watch(kind):
        handle = kind.handle_async_request

        async def handle_and_note(self, request):
            if request.method == "POST":
                carried.append(kind)
            return await handle(self, request)

        monkeypatch.setattr(kind, "handle_async_request", handle_and_note)

    watch(Transport)
    watch(httpx.AsyncHTTPTransport)
    thread = daemon.start().thread()
    assert thread.turn()["text"] == "ok"
    daemon.reload(lab={"transport": "httpx"})
    provider.script(say("In ", "pieces"))
    assert thread.turn()["text"] == "In pieces"
    assert carried == [Transport, httpx.AsyncHTTPTransport]
