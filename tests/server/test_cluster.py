"""Several daemons on one PostgreSQL database: working together, and failing over."""

import signal
import threading
from contextlib import ExitStack, closing
from unittest import mock

import anyio
import pytest

from sessiond import Client, Unavailable
from sessiond.runtime.turns.active_turn import ActiveTurn
from sessiond.runtime.turns.recovery import TurnRecovery
from sessiond.store.postgres import claims
from sessiond.store.postgres import lease as leases
from sessiond.store.postgres import lease_connection as link
from tests.support.daemons import DaemonProcess, DaemonThread
from tests.support.learning import extractor
from tests.support.postgres import LONG_LEASE_S
from tests.support.provider import say, use
from tests.support.samples import chatter, text_of, tool, user
from tests.support.waiting import eventually
from tests.torture.cluster import ClusterRig


@pytest.fixture
def engine():
    return "postgresql"


@pytest.fixture
def daemon(daemon):
    daemon.configure(database={"lease_s": LONG_LEASE_S})
    return daemon


@pytest.fixture
def another(home, provider, url, daemon):
    """Makes one more daemon, with `daemon`'s settings and clock. It is not started yet."""
    with ExitStack() as stack:

        def make(kind=DaemonThread):
            made = stack.enter_context(closing(kind(home / str(len(list(home.iterdir()))), "")))
            made.config, made.clock, made.forks = daemon.config, daemon.clock, True
            return made

        yield make


def lease(daemon):
    return (daemon.home / "lease").read_text()


def outlast_leases(monkeypatch):
    """From now on, any outage is too long for a daemon on a thread."""

    async def give_up(self):
        self.lose()
        await anyio.sleep_forever()

    monkeypatch.setattr(link.LeaseConnection, "_reconnect", give_up)


def streamed(rpc):
    """The reply as a client would show it, checking each delta's place."""
    text = b""
    for event in rpc.events:
        if event["type"] == "text.delta":
            assert event["offset"] == len(text)
            text += event["text"].encode()
    return text.decode()


def test_a_client_of_one_daemon_serves_a_turn_on_another(daemon, another, provider):
    daemon.configure(tools={"permissions": {"pay": "ask"}})
    here, there, gate = daemon.start(), another().start(), provider.gate()
    there("identity/subscribe")
    thread = here.thread(tools=[tool("pay")])
    assert there.event("thread.created")["thread_id"] == thread.id
    there.on(thread).watched()
    long = "é東😀" * 9000  # Many times what one NOTIFY can carry.
    provider.script(use(("pay", {"path": long})), say("one ", long, gate))
    turn_id = thread.start()

    asked = there.event("approval.requested", arguments={"path": long})
    assert [each["approval_id"] for each in there("approval/list")["approvals"]] == [
        asked["approval_id"]
    ]
    there("approval/respond", approval_id=asked["approval_id"], allow=True)
    call_id = there.event("tool.requested")["call_id"]
    assert [rpc("tool/claim", call_id=call_id)["claimed"] for rpc in (there, here)] == [True, False]
    there("tool/respond", call_id=call_id, output=long)
    while streamed(there) != f"one {long}":
        there.read()
    assert there.event("tool.finished") and long in thread.texts()

    queued = there.on(thread).start("next")
    assert there("turn/cancel", turn_id=turn_id)["status"] == "cancelled"
    assert there("turn/wait", turn_id=queued)["status"] == "completed"
    last = there.event("turn.finished", turn_id=queued)["seq"]
    seqs = [event["seq"] for event in there.events if "seq" in event]
    assert seqs == list(range(1, last + 1))
    assert there.error("turn/wait", turn_id="turn_x").kind == "not_found"
    assert there("daemon/status")["daemons"] == 2


def test_a_daemon_that_loses_its_lease_during_recovery_joins_again(
    daemon, server, provider, monkeypatch
):
    finish, losses = ActiveTurn.finish, []

    async def lose_the_lease_once(self, status, *more):
        if status == "interrupted" and not losses:
            losses.append(self._uses.database.link.lose())
        await finish(self, status, *more)

    monkeypatch.setattr(ActiveTurn, "finish", lose_the_lease_once)
    provider.script(say("Half", gate := provider.gate()))
    turn_id = daemon.start().thread().start()
    gate.reached()
    server.evict(daemon.url, lease(daemon))
    eventually(lambda: losses and daemon.is_serving())
    assert daemon.connect()("turn/wait", turn_id=turn_id)["status"] == "interrupted"


def test_a_thread_follows_its_client_and_nothing_stale_is_served(daemon, another, provider):
    first, second = daemon.start(), another().start()
    memory_id = first("memory/add", text="Lives in Oslo")["memory_id"]
    thread = first.thread()
    for number, rpc in enumerate([first, second, first, second]):
        rpc.on(thread).turn(f"message {number}")
    for earlier, later in zip(provider.raw, provider.raw[1:], strict=False):
        assert later.startswith(earlier.removesuffix(b"]}"))
    assert len(first("history/search", query="message")["hits"]) == 4

    first("memory/forget", memory_id=memory_id)
    second.on(thread).turn()
    assert "Oslo" in str(provider.raw[0]) and "Oslo" not in text_of(provider.last(), "system")
    first("agent/define", app="mail", name="terse", definition={"instructions": "Be terse."})
    second.thread(app="mail", agent="terse").turn()
    assert "Be terse." in text_of(provider.last())

    first("thread/redact", thread_id=thread.id, secret="message 2")
    second.on(thread).turn()
    assert "message 2" not in text_of(provider.last())
    first.on(thread)("thread/delete")
    assert second.on(thread).error("turn/start", text="hi").kind == "not_found"


@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "paused"])
def test_a_silent_daemons_turns_are_taken_over(daemon, another, provider, monkeypatch, fault):
    time_left = leases.time_left  # The survivor looks often, and makes no allowance for a restart.
    monkeypatch.setattr(link, "_BEATS_PER_LEASE", 10 * LONG_LEASE_S)
    monkeypatch.setattr(leases, "time_left", lambda db, own: time_left(db, own._replace(seconds=0)))
    survivor, gate = daemon.start(), provider.gate()
    victim = another(DaemonProcess)
    thread = victim.start().thread()
    provider.script(say("so far", gate, " and then stale words"))
    survivor.on(thread).watched()
    streaming, queued = thread.start("streaming"), thread.start("queued")
    eventually(lambda: "so far" in daemon.drafts())
    ((left,),) = daemon.sql("SELECT min(expires_at) - now() FROM daemons")
    assert 0 < left.total_seconds() <= LONG_LEASE_S
    victim.process.send_signal(fault)
    try:
        daemon.sql(f"UPDATE daemons SET expires_at = now() WHERE id = '{lease(victim)}'")
        assert survivor.event("turn.finished", turn_id=streaming)["status"] == "interrupted"
        assert survivor.event("turn.finished", turn_id=queued)["status"] == "completed"
        gate.set()
    finally:
        victim.process.send_signal(signal.SIGCONT)
    expected = ["streaming", "so far", "queued", "ok"]
    if fault == signal.SIGSTOP:  # Its client is still connected, and its head is out of date.
        eventually(victim.is_serving)
        thread.turn("again")
        assert "queued" in text_of(provider.last())
        expected += ["again", "ok"]
    assert survivor.on(thread).texts() == expected


def test_a_daemon_that_slept_through_the_end_of_its_lease_serves_nothing_stale(daemon, another):
    """As on a suspended machine: its clock has stood still, and its link has noticed nothing."""
    other, thread, slept = another().start(), daemon.start().thread(), lease(daemon)
    thread.turn("before")
    thread.rpc("history/search", query="before")  # So that no write is left to find it out.
    idle = daemon.host.database.link._connection.get_server_pid()
    daemon.sql(f"DELETE FROM daemons WHERE id = '{slept}'")
    daemon.sql(
        "SELECT pg_terminate_backend(pid) FROM pg_stat_activity "
        f"WHERE application_name = '{leases.application(slept)}' AND pid <> {idle}"
    )
    other.on(thread).turn("meanwhile")
    eventually(daemon.is_serving)
    assert "meanwhile" in text_of(thread.request())


def test_a_request_for_a_daemon_that_has_just_gone_waits_for_no_renewal(daemon, monkeypatch):
    thread, place_of, stale = daemon.start().thread(), claims.place_of, ["gone"]

    def read_too_early(*arguments):
        place = place_of(*arguments)
        return place._replace(daemon=stale.pop()) if stale else place

    monkeypatch.setattr(claims, "place_of", read_too_early)
    thread.rpc.socket.settimeout(20)
    assert thread.texts() == [] and not stale


def test_a_takeover_that_fails_is_tried_again_and_holds_up_no_other(daemon, provider, monkeypatch):
    rpc, gates, resume = daemon.start(), [provider.gate(), provider.gate()], TurnRecovery.resume
    for gate in gates:
        provider.script(say(gate))
        thread = rpc.thread()
        thread.start()
        gate.reached()
        thread.start("queued")
    daemon.stop()
    failures = [Unavailable("The server is out of memory.", "Try again.")] * 2

    async def resume_later(*arguments):
        if failures:
            raise failures.pop()
        await resume(*arguments)

    monkeypatch.setattr(TurnRecovery, "resume", resume_later)
    monkeypatch.setattr(link, "_BEATS_PER_LEASE", 10 * LONG_LEASE_S)
    daemon.start()
    done = "SELECT count(*) FROM turns WHERE status = 'completed'"
    eventually(lambda: daemon.sql(done) == [(2,)])
    assert not failures


def test_background_work_is_done_once(daemon, another, provider):
    idle = {"idle_after_s": 300, "idle_min_tokens": 500, "keep_recent_tokens": 50}
    provider.embed = lambda text: [1.0, float(len(text))]
    rpc = daemon.start(context=idle)
    threads = [rpc.thread(identity=f"user{n}") for n in range(4)]
    for thread in threads:
        thread.append(chatter(6, label=thread.id))
        thread.turn(f"I am {thread.id}")
    daemon.stop()

    provider.defaults["small"] = extractor({})
    daemon.configure(memory={"extract": True, "embedder": "lab/e"})
    rpcs = [daemon.start(), another().start(), another().start()]
    daemon.clock.skip(3000)
    done = "SELECT count(*) FROM threads WHERE head = 1 AND mined_length = length"
    eventually(lambda: daemon.sql(done) == [(4,)], 60, 0.05)
    for rpc in rpcs:
        eventually(lambda rpc=rpc: not rpc("daemon/status")["pending_embeddings"], 60, 0.05)
    asked = [text_of(request) for request in provider.requests("small")]
    assert len(asked) == len(set(asked)) == 4 * (7 + 1)  # Each user's messages, and a summary.
    texts = [text for _, text in provider.embedded if "thr_" in text]
    assert len(texts) == len(set(texts)) == 4 * 13


def test_a_watcher_catches_up_after_its_daemon_lost_the_database(daemon, another, provider, server):
    async def refuse():
        raise ConnectionRefusedError

    watching, first, second = another(), provider.gate(), provider.gate()
    thread, there = daemon.start().thread(), watching.start()
    there.on(thread).watched()
    provider.script(say("one ", first, "two ", second, "three"))
    thread.start()
    there.event("text.delta")
    database = watching.host.database
    with mock.patch.object(database.connector, "connect", refuse):
        assert server.disconnect(lease(watching))
        eventually(lambda: database.link.down_since)
        first.set()
        thread.start("missed")
        eventually(lambda: thread("thread/subscribe")["running_turn"]["text"] == "one two ")
    there.event("turn.queued")
    there.event("text.delta", text="two ")
    second.set()
    last = there.event("turn.finished")["seq"]
    assert streamed(there) == "one two three"
    assert [event["seq"] for event in there.events if "seq" in event] == list(range(1, last + 1))


@pytest.mark.parametrize("status", ["completed", "interrupted"])
def test_an_outage_is_retryable_and_heals_by_itself(daemon, provider, server, monkeypatch, status):
    """One that is shorter than the lease only delays a turn."""
    rpc, gate = daemon.start(), provider.gate()
    if status == "interrupted":
        outlast_leases(monkeypatch)
    thread = rpc.thread().watched()
    provider.script(say("before ", gate, "after"))
    turn_id = thread.start()
    gate.reached()
    server.stop()
    try:
        gate.set()
        refused = thread.error("thread/append", messages=[user("lost")])
        assert (refused.kind, refused.data["retryable"]) == ("unavailable", True)
        if status == "interrupted":
            eventually(daemon.host.database.link.lost.is_set)
    finally:
        server.start()
    assert rpc.event("turn.finished", turn_id=turn_id)["status"] == status
    eventually(daemon.is_serving)
    assert thread.turn()["status"] == "completed" and "lost" not in thread.texts()


def test_the_clients_work_under_way_outlasts_an_outage(daemon, provider, server, monkeypatch):
    """Or a tool's result would be dropped, and `ask` would fail though its turn goes on."""
    daemon.start()
    outlast_leases(monkeypatch)
    restart = threading.Timer(0.3, server.start)

    def pay() -> str:
        """Pay."""
        server.stop()
        eventually(daemon.host.database.link.lost.is_set)
        restart.start()
        return "paid"

    provider.script(use(("pay", {})))
    try:
        with Client(daemon.socket) as client:
            assert client.create_thread(tools=[pay]).ask("hi").status == "completed"
    finally:
        eventually(restart.finished.is_set)
    assert "paid" in text_of(provider.last())


def test_a_handful_of_the_crash_rigs_faults_break_no_promise(home, provider, server):
    with closing(ClusterRig(home, provider, server, LONG_LEASE_S, pace=0.25)) as rig:
        rig.run(["kill", "evict", "crash_server"], seed=3)


def test_moves_pins_statuses_and_memory_events_reach_the_other_daemon(daemon, another, provider):
    here, there = daemon.start(tools={"permissions": {"pay": "ask"}}), another().start()
    there("identity/subscribe")
    moving, reader = here.thread(scope="a", tools=[tool("pay")]), there.thread(scope="a")
    moving.append([user("My passport was renewed in Oslo")])
    reader.turn("Where did I say my passport was renewed?")
    assert "Oslo" in text_of(provider.last())
    moving("thread/update", scope="b")
    pinned = here("memory/add", text="Was born in Lima", scope="a", pinned=True)
    assert there.event("memory.changed", **pinned)["memory"]["scope"] == "a"
    reader.turn()
    assert "Lima" in text_of(provider.last()) and "Oslo" not in text_of(provider.last())

    provider.script(use(("pay", {})))
    moving.start()
    there.event("approval.requested")
    assert there("thread/list", scope="b")["threads"][0]["status"] == "needs_approval"


def test_an_ephemeral_thread_is_hidden_from_the_other_daemon_and_expires(daemon, another):
    here, there = daemon.start(daemon={"ephemeral_ttl_s": 200}), another().start()
    there("identity/subscribe")
    thread = here.thread(ephemeral=True, title="quokka")
    for rpc in (here, there):
        rpc.on(thread).turn("quokka")
    assert not there("thread/list")["threads"] and not there.events
    assert not there("history/search", query="quokka")["hits"]
    thread.watched()
    daemon.clock.skip(300)
    here.event("thread.deleted", thread_id=thread.id)
    eventually(lambda: b"quokka" not in daemon.stored_bytes())
