"""Who may use the listener, and within which limits."""

import json
import socket
from urllib.parse import urlsplit

import httpx
import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from sessiond.core.errors import ConfigError
from tests.support.provider import say
from tests.support.waiting import eventually
from tests.support.web import Web, user

PAGE = "http://localhost:5173"


def models(web, **headers):
    return web.http.get(f"{web.url}/v1/models", headers=headers)


def opened(web, **options):
    return connect(f"{web.url.replace('http', 'ws')}/rpc", proxy=None, max_size=None, **options)


def frame(method, **params):
    return json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}, indent=1)


def test_no_port_is_open_until_one_is_asked_for(rpc, daemon):
    assert rpc("daemon/status")["http_url"] is None
    url = rpc("daemon/listen")["http_url"]
    assert url == rpc("daemon/listen")["http_url"] == rpc("daemon/status")["http_url"]
    assert models(Web(rpc)).status_code == 200
    daemon.stop()
    with pytest.raises(httpx.ConnectError):
        httpx.get(url, trust_env=False)


def test_it_listens_only_on_loopback_and_names_a_port_that_is_taken(daemon, monkeypatch):
    monkeypatch.setattr("sessiond.daemon.DaemonSocket", None)  # It must fail before it has one.
    for address in ("0.0.0.0:8765", "example.org:80", "127.0.0.1", ":8765"):
        with pytest.raises(ConfigError, match="loopback"):
            daemon.start(http={"listen": address})
    with (
        socket.create_server(("127.0.0.1", 0)) as taken,
        pytest.raises(ConfigError, match="in use"),
    ):
        daemon.start(http={"listen": f"localhost:{taken.getsockname()[1]}"})


@pytest.mark.both_engines
def test_a_token_is_needed_is_stored_hashed_and_can_end(web, daemon):
    for header in ("", "Bearer sk-other", f"Basic {web.token}"):
        refused = models(web, authorization=header)
        assert (refused.status_code, refused.json()["error"]["code"]) == (401, "invalid_api_key")
    assert models(web).status_code == 200
    assert web.token.encode() not in daemon.stored_bytes()
    (listed,) = web.rpc("token/list")["tokens"]
    assert listed | {"token": web.token} == web.made
    guest = Web(web.rpc, identity="guest")
    web.rpc("token/revoke", token_id=listed["token_id"])
    assert (models(web).status_code, models(guest).status_code) == (401, 200)
    assert web.rpc.error("token/revoke", token_id=listed["token_id"]).kind == "not_found"
    guest.chat().talk("Hi")
    web.rpc("identity/delete", identity="guest")
    assert (models(guest).status_code, daemon.sql("SELECT * FROM exchanges")) == (401, [])


def test_a_foreign_host_or_origin_is_refused_unless_allowed(web, daemon):
    def statuses():
        asking = {"origin": PAGE, "access-control-request-method": "POST"}
        preflight = httpx.options(f"{web.url}/v1/responses", headers=asking, trust_env=False)
        answers = [models(web, host="app.test"), models(web, origin=PAGE), preflight]
        return [answer.status_code for answer in answers]

    assert statuses() == [403] * 3
    daemon.reload(http={"allow_origins": [f"{PAGE}/"], "allow_hosts": ["app.test"]})
    assert statuses() == [200] * 3
    assert models(web, origin=PAGE).headers["access-control-allow-origin"] == PAGE
    for headers in ({"origin": "null"}, {"host": "localhost.app.test"}, {"host": "x@localhost"}):
        assert models(web, **headers).status_code == 403


def test_the_sockets_limits_hold(web, daemon, provider):
    limits = {"max_frame_bytes": 5000, "max_json_values": 200, "max_json_depth": 8}
    daemon.reload(limits=limits | {"max_requests_in_flight": 2, "max_unanswered_bytes": 9000})

    def post(content):
        answer = web.http.post(f"{web.url}/v1/responses", content=content)
        return answer.status_code, answer.json()["error"]["message"]

    for content, status, cause in [
        (b" " * 5001, 413, "max_frame_bytes"),
        (iter([b" " * 3000] * 2), 413, "max_frame_bytes"),
        (json.dumps([0] * 300), 400, "max_json_values"),
        ("[" * 20 + "]" * 20, 400, "max_json_depth"),
        (b"\xff", 400, "not UTF-8 JSON"),
    ]:
        assert (found := post(content))[0] == status
        assert cause in found[1]
    provider.script(*(say(provider.gate()) for _ in range(2)))
    with web.begin([user("x" * 2000)]):
        provider.wait_for(1)
        assert "max_unanswered_bytes" in web.complete([user("y" * 2000)]).text
        with web.begin([user("Hi")]):
            provider.wait_for(2)
            refused = web.complete([user("Hi")])
            assert (refused.status_code, refused.headers["x-should-retry"]) == (429, "true")
            assert Web(web.rpc, app="mail").complete([user("Hi")]).status_code == 200
    eventually(lambda: web.complete([user("Hi")]).status_code == 200)


def test_a_client_that_does_not_read_holds_up_nothing_and_loses_nothing(web, daemon, provider):
    daemon.reload(limits={"max_subscriber_backlog_bytes": 50_000})
    pieces = [f"{number:05}" * 10_000 for number in range(120)]
    provider.script(say(*pieces))
    with web.begin([user("Hi")], {"connection": "close"}, stream=True) as connection:
        eventually(lambda: [thread["message_count"] for thread in web.threads()] == [2], 60)
        lines = connection.makefile("rb").read().splitlines()
    chunks = (json.loads(line[6:]) for line in lines if line.startswith(b"data: {"))
    assert "".join(c["choices"][0]["delta"].get("content", "") for c in chunks) == "".join(pieces)


def test_a_stop_is_told_to_a_request_and_waits_for_none(web, daemon, provider):
    provider.script(say(provider.gate()))
    silent = socket.create_connection(("127.0.0.1", urlsplit(web.url).port))
    with silent, web.begin([user("Hi")]) as waiting:
        provider.wait_for(1)
        daemon.stop()
        assert waiting.recv(100).startswith(b"HTTP/1.1 503")


def test_rpc_over_a_websocket_needs_an_admin_token_and_ends_with_it(web, daemon):
    admin = Web(web.rpc, admin=True)
    for options, status in [
        ({}, 401),
        ({"additional_headers": web.auth}, 403),
        ({"additional_headers": admin.auth, "origin": PAGE}, 403),
    ]:
        with pytest.raises(InvalidStatus) as raised:
            opened(web, **options)
        assert raised.value.response.status_code == status
    thread = web.rpc.thread()
    with opened(web, subprotocols=["sessiond", f"bearer.{admin.token}"]) as rpc:
        assert rpc.subprotocol == "sessiond"
        rpc.send("not JSON")
        assert json.loads(rpc.recv(20))["error"]["data"]["kind"] == "parse_error"
        rpc.send(frame("thread/subscribe", thread_id=thread.id))
        rpc.send(frame("turn/start", thread_id=thread.id, text="Hi"))
        while (heard := json.loads(rpc.recv(20)).get("params", {})).get("type") != "turn.finished":
            pass
        assert heard["text"] == "reply 1"
        web.rpc("token/revoke", token_id=admin.made["token_id"])
        daemon.clock.skip(2)
        with pytest.raises(ConnectionClosed) as closed:
            rpc.recv(20)
    assert closed.value.rcvd.code == 1008
    eventually(lambda: web.rpc("daemon/status")["connections"] == 1)
