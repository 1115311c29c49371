"""Kills and pauses three daemons under load, restarts their PostgreSQL, and checks what is left.

python -m tests.torture.cluster [--faults N] [--seed N]
"""

import argparse
import random
import re
import shutil
import signal
import socket
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

import anyio

from sessiond.config.settings import DatabaseSettings
from sessiond.store.postgres.integrity import examine
from tests.support.daemons import DaemonProcess
from tests.support.postgres import Postgres
from tests.support.provider import ScriptedProvider
from tests.support.rpc import Rpc, RpcError
from tests.support.waiting import eventually
from tests.torture import checker, model
from tests.torture.load import CONFIG, Client
from tests.torture.rig import Violation

DAEMONS, CLIENTS, FAULTS_PER_DATABASE, LEASE_S = 3, 3, 10, 2.0
FAULTS = ("kill", "kill", "pause", "pause", "stop", "restart_server", "crash_server", "disconnect")


class Answering(Rpc):
    """An answer may come too late: a paused daemon carried out its twin, or a stop ended the turn.

    Then it is refused, and what it answered must never be pending again.
    """

    def __init__(self, path, refused):
        super().__init__(path)
        self._refused = refused

    def __call__(self, method, **params):
        answered = params.get("call_id") or params.get("approval_id")
        if answered in self._refused:
            raise Violation(f"an answer to {answered} was refused, yet it is still pending")
        try:
            return super().__call__(method, **params)
        except RpcError as error:
            if answered and error.kind == "conflict":
                self._refused.add(answered)
                raise ConnectionAbortedError from error
            raise


class Roaming(Client):
    """It changes daemons whenever one fails it, and often in the middle of a turn."""

    rpc = daemon = None

    def work(self, daemons, stopping):
        refused = set()
        while not stopping.is_set():
            try:
                self.daemon = self.chance.choice(daemons)
                self.attach(Answering(self.daemon.socket, refused))
                while not stopping.is_set():
                    self.run(self.chance.choice(self.jobs()))
            except TimeoutError as error:
                raise Violation(f"{self.identity} waited for a minute") from error
            except (OSError, ValueError):
                time.sleep(0.02)
            except RpcError as error:
                if error.kind != "unavailable":
                    raise Violation(f"{self.identity} cannot go on: {error}") from error
                time.sleep(0.05)
            if self.rpc:
                self.note_events()
                self.rpc.close()

    def abandon(self):
        with suppress(OSError, AttributeError):
            self.rpc.socket.shutdown(socket.SHUT_RDWR)

    def _see_through(self, thread_id):
        if self.daemon and self.threads[thread_id].turns and self.chance.random() < 0.25:
            raise ConnectionAbortedError
        super()._see_through(thread_id)


class ClusterRig:
    def __init__(self, home, provider, server, lease_s=LEASE_S, pace=1.0):
        """`pace` scales every wait. To outlast stalls of its machine, a run needs a long lease."""
        self.lease_s, self.pace = lease_s, pace
        model.play(provider)
        self.provider, self.server, self.faults = provider, server, Counter()
        self.daemons = [DaemonProcess(Path(home, f"d{n}"), provider.url) for n in range(DAEMONS)]
        self.turns = self.takeovers = 0

    def close(self):
        for daemon in self.daemons:
            if daemon.process:
                daemon.kill()
            daemon.close()

    def run(self, faults, seed):
        """On a new database."""
        self.chance, self.url, stopping = (
            random.Random(seed),
            self.server.create(),
            threading.Event(),
        )
        self.clients = [Roaming(f"c{n}", f"{seed}/{n}") for n in range(CLIENTS)]
        for daemon in self.daemons:
            (daemon.home / "stderr.log").write_text("")
            daemon.forks = True
            daemon.configure(**CONFIG, database={"url": self.url, "lease_s": self.lease_s})
            daemon.configure(lab={"stall_timeout_s": 60})
            self._start(daemon)
        with ThreadPoolExecutor() as pool:
            working = [pool.submit(each.work, self.daemons, stopping) for each in self.clients]
            try:
                for fault in faults:
                    time.sleep(self.pace * self.chance.uniform(0.3, 1.5))
                    getattr(self, fault)(self.chance.choice(self.daemons))
                    self.faults[fault] += 1
                    self._require(anyio.run(examine, DatabaseSettings(url=self.url), True).problems)
            finally:
                stopping.set()
        for each in working:
            each.result()
        self._check()

    def kill(self, daemon):
        """It may be back before its lease has run out, or after."""
        daemon.kill()
        self._require(["a daemon ended by itself"] * (daemon.process.poll() != -signal.SIGKILL))
        self._wait_about_a_lease()
        self._start(daemon)

    def stop(self, daemon):
        daemon.process.terminate()
        self._require(["a daemon did not stop cleanly"] * (daemon.process.wait(60) != 0))
        self._start(daemon)

    def pause(self, daemon, evict=False):
        daemon.process.send_signal(signal.SIGSTOP)
        for client in self.clients:
            if client.daemon is daemon and self.chance.random() < 0.7:
                client.abandon()
        if evict:
            self.server.evict(self.url, (daemon.home / "lease").read_text())
        self._wait_about_a_lease()
        daemon.process.send_signal(signal.SIGCONT)

    def evict(self, daemon):
        """A pause that costs it the lease, however long that is."""
        self.pause(daemon, evict=True)

    def restart_server(self, daemon, crash=False):
        self.server.stop(crash)
        self._wait_about_a_lease()
        self.server.start()

    def crash_server(self, daemon):
        self.restart_server(daemon, crash=True)

    def disconnect(self, daemon):
        self.server.disconnect((daemon.home / "lease").read_text())

    def _start(self, daemon):
        """Its socket is there sooner, but until it has joined, an outage would end it."""
        daemon.start().close()
        eventually(daemon.is_serving, 60)

    def _wait_about_a_lease(self):
        time.sleep(self.pace * self.chance.uniform(0, 1.8 * LEASE_S))

    def _check(self):
        for daemon in self.daemons:
            eventually(daemon.is_serving, 60)
        for client, daemon, other in zip(
            self.clients, self.daemons, [*self.daemons[1:], self.daemons[0]], strict=True
        ):
            client.daemon = None
            try:
                client.attach(daemon.connect())
                client.note_events()
            except (RpcError, AssertionError) as error:
                raise Violation(f"{client.identity} cannot go on: {error}") from error
            self._require(checker.violations(other, client))
            self._require(checker.wedged(other, client))
        for daemon in self.daemons:
            daemon.stop()
            self.takeovers += daemon.log.count("took over")
            self._require(re.findall(r".* ERROR .*(?:\n .*)*", daemon.log))
        self.turns += daemon.sql("SELECT max(pk) FROM turns")[0][0]
        self._require(anyio.run(examine, DatabaseSettings(url=self.url), True).problems)
        self._require(self.provider.refusals)

    def _require(self, violations):
        if found := list(violations):
            raise Violation("\n".join([f"after {self.faults.total()} faults:", *found[:10]]))


def main(faults, seed):
    home, started = tempfile.mkdtemp(prefix="torture-"), time.monotonic()
    print(f"In {home}, which is kept if there is a violation.", flush=True)
    with (
        closing(ScriptedProvider()) as provider,
        closing(Postgres(durable=True)) as server,
        closing(ClusterRig(home, provider, server)) as rig,
    ):
        while (left := faults - (done := rig.faults.total())) > 0:
            chosen = random.Random(f"{seed}/{done}").choices(FAULTS, k=FAULTS_PER_DATABASE)
            rig.run(chosen[:left], f"{seed}/{done}")
            print(f"{rig.faults.total()} faults", end="\r", flush=True)
    shutil.rmtree(home)
    print(
        f"{faults} faults {dict(rig.faults)}, {rig.turns} turns and {rig.takeovers} takeovers in "
        f"{(time.monotonic() - started) / 60:.0f} min: no violation"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    main(**vars(parser.parse_args()))
