"""The named pipe: who can use it, how clients know it, and what is left when the daemon goes."""

import asyncio
import json
import socket
import struct
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from unittest import mock

import anyio
import pytest
import win32pipe
import win32security

from sessiond import AsyncClient, Client, Unavailable
from sessiond.client import bare
from sessiond.platform import sockets
from sessiond.platform.windows import pipes, security
from tests.support.provider import say
from tests.support.waiting import eventually


def test_the_pipe_is_made_for_one_user_on_this_machine(daemon):
    with mock.patch.object(win32pipe, "CreateNamedPipe", wraps=win32pipe.CreateNamedPipe) as made:
        rpc = daemon.start()
        rpc("initialize")
    first, second = (call.args for call in made.call_args_list[:2])
    first_instance, rejects_remote = 0x80000, 0x8
    assert first[1] & first_instance and not second[1] & first_instance
    assert first[2] & second[2] & rejects_remote
    wanted = win32security.DACL_SECURITY_INFORMATION
    rules = win32security.GetKernelObjectSecurity(rpc.socket.handle, wanted)
    rules = rules.GetSecurityDescriptorDacl()
    let_in = [security.name_of(rules.GetAce(n)[-1]) for n in range(rules.GetAceCount())]
    assert let_in == [security.user()] == [security.owner_of(rpc.socket.handle)]


def test_any_program_can_open_it_and_is_first_given_the_proof(daemon, rpc):
    rpc("initialize")  # The pipe is busy until the daemon has accepted the client before.
    address = json.loads(daemon.socket.read_text())
    with open(address["pipe"], "r+b", buffering=0) as pipe:  # noqa: PTH123
        hello = {"jsonrpc": "2.0", "method": "hello", "params": {"proof": address["proof"]}}
        assert json.loads(pipe.readline()) == hello
        pipe.write(b'{"jsonrpc": "2.0", "id": 1, "method": "thread/list"}\r\n')
        assert json.loads(pipe.readline())["result"]["threads"] == []
    daemon.restart()
    assert not set(json.loads(daemon.socket.read_text()).values()) & set(address.values())
    daemon.stop()
    assert not daemon.socket.exists()


def test_clients_send_nothing_to_a_pipe_of_another_user(daemon, rpc, monkeypatch):
    monkeypatch.setattr(security, "owner_of", lambda handle: "S-1-5-21-1-2-3-1234")
    with pytest.raises(Unavailable, match="another user's"), Client() as host:
        host.create_thread()
    with pytest.raises(Unavailable):
        bare.call(daemon.socket, "thread/create", {})
    assert rpc("thread/list")["threads"] == []


def test_a_file_that_names_something_else_is_not_followed(home):
    (home / "notes.txt").write_text("mine")
    (home / "sessiond.sock").write_text(json.dumps({"pipe": str(home / "notes.txt"), "proof": ""}))
    with pytest.raises(Unavailable, match="No daemon answers"), Client() as host:
        host.status()
    assert (home / "notes.txt").read_text() == "mine"


def test_a_file_without_its_pipe_is_a_crash_and_the_next_daemon_replaces_it(daemon):
    daemon.socket.write_bytes(pipes.Address.new().text)
    with pytest.raises(ConnectionRefusedError):
        sockets.connect(daemon.socket)
    assert daemon.start()("initialize")


def test_it_listens_again_when_its_file_is_removed(daemon, rpc):
    daemon.socket.unlink()
    eventually(daemon.socket.exists)
    assert daemon.connect()("initialize") and rpc("initialize")


def test_more_clients_than_select_could_wait_on(daemon, rpc):
    with ThreadPoolExecutor(4) as pool:
        clients = list(pool.map(lambda _: daemon.connect(), range(600)))
    asked = [client.post("initialize") for client in clients]
    assert all(client.result(each) for client, each in zip(clients, asked, strict=True))


def test_a_request_takes_effect_though_its_client_has_gone(daemon, rpc):
    with closing(daemon.connect()) as brief:
        brief.post("thread/create", title="left")
    eventually(lambda: rpc("thread/list")["threads"])


def test_a_read_times_out_and_the_connection_can_still_be_used(daemon, rpc):
    with sockets.connect(daemon.socket, 0.01) as pipe:
        with pytest.raises(TimeoutError):
            pipe.recv(10)
        pipe.settimeout(60)
        pipe.sendall(b"{\n")
        assert "error" in json.loads(pipe.makefile("rb").readline())


@pytest.mark.parametrize("loop", [asyncio.ProactorEventLoop, asyncio.SelectorEventLoop])
def test_on_either_loop_a_cancelled_read_loses_nothing(provider, rpc, loop):
    gate, long = provider.gate(), "é" * 200_000
    provider.script(say("Né ", gate, "à Zürich"))

    async def talk():
        async with AsyncClient() as host:
            thread = await host.create_thread(memory=False)
            asked = {"thread_id": thread.id, "text": long}
            turn_id = (await host.call("turn/start", **asked))["turn_id"]
            with anyio.move_on_after(0.05):
                await host.call("turn/wait", turn_id=turn_id)
            gate.set()
            return (await host.call("turn/wait", turn_id=turn_id))["text"], thread.id

    text, thread_id = anyio.run(talk, backend_options={"loop_factory": loop})
    assert text == "Né à Zürich" and rpc.on(thread_id).texts()[0] == long


def test_the_http_listener_outlasts_clients_that_hang_up_at_once(rpc):
    port = int(rpc("daemon/listen")["http_url"].rpartition(":")[2])
    for _ in range(30):
        with socket.create_connection(("127.0.0.1", port)) as rude:
            rude.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("HH", 1, 0))
    with socket.create_connection(("127.0.0.1", port), 60) as polite:
        polite.sendall(b"GET /v1/models HTTP/1.1\r\nHost: 127.0.0.1:%d\r\n\r\n" % port)
        assert polite.recv(100).startswith(b"HTTP/1.1 401")
