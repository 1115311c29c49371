"""Kills and pauses three daemons under load, restarts their PostgreSQL, and checks what is left.

python -m tests.torture.cluster [--faults N] [--seed N]
"""

import argparse
import os
import random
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
from sessiond.store.postgres.checking import examine
from tests.support.postgres import Postgres
from tests.support.provider import ScriptedProvider
from tests.support.rpc import Rpc, RpcError
from tests.support.waiting import eventually
from tests.torture import checker, model
from tests.torture.launcher import ForkedDaemon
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
    def __init__(self, home, provider, server):
        model.play(provider)
        self.provider, self.server, self.faults = provider, server, Counter()
        self.daemons = [ForkedDaemon(Path(home, f"d{n}"), provider.url) for n in range(DAEMONS)]
        self.turns = self.takeovers = 0

    def close(self):
        for daemon in self.daemons:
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
            daemon.start(**CONFIG, database={"url": self.url, "lease_s": LEASE_S})
        with ThreadPoolExecutor() as pool:
            working = [pool.submit(each.work, self.daemons, stopping) for each in self.clients]
            try:
                for fault in faults:
                    time.sleep(self.chance.uniform(0.3, 1.5))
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
        self._require(
            ["a daemon ended by itself"] * (daemon.send(signal.SIGKILL) != -signal.SIGKILL)
        )
        self._wait_about_a_lease()
        daemon.start()

    def stop(self, daemon):
        self._require(["a daemon did not stop cleanly"] * (daemon.send(signal.SIGTERM) != 0))
        daemon.start()

    def pause(self, daemon):
        os.kill(daemon.pid, signal.SIGSTOP)
        for client in self.clients:
            if client.daemon is daemon and self.chance.random() < 0.7:
                client.abandon()
        self._wait_about_a_lease()
        os.kill(daemon.pid, signal.SIGCONT)

    def restart_server(self, daemon, crash=False):
        self.server.stop(crash)
        self._wait_about_a_lease()
        self.server.start()

    def crash_server(self, daemon):
        self.restart_server(daemon, crash=True)

    def disconnect(self, daemon):
        self.server.disconnect((daemon.home / "lease").read_text())

    def _wait_about_a_lease(self):
        time.sleep(self.chance.uniform(0, 1.8 * LEASE_S))

    def _check(self):
        for daemon in self.daemons:
            eventually(daemon.is_serving)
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
            self._require(line for line in daemon.log.splitlines() if " ERROR " in line)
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
