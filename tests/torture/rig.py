"""Kills a daemon under load, at each commit in turn and then at random, and checks what is left.

python -m tests.torture.rig [--kills N] [--seed N] [--part I/N]
"""

import argparse
import itertools
import random
import shutil
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

from sessiond.store.sqlite import integrity
from tests.support.provider import ScriptedProvider
from tests.support.rpc import RpcError
from tests.torture import checker, model
from tests.torture.launcher import KILL, KILLED, ForkedDaemon
from tests.torture.load import CONFIG, Client

CLIENTS, KILLS_PER_DATABASE = 3, 12


class Violation(AssertionError):
    pass


class Rig:
    def __init__(self, home, provider):
        model.play(provider)
        self.daemon, self.provider, self.kills = ForkedDaemon(home, provider.url), provider, 0

    def close(self):
        self.daemon.close()

    def at_commit(self, number, side):
        """False if the work took fewer commits."""
        client, was_reached = self.work_until(die=[number, side])
        self.check([client])
        return was_reached

    def work_until(self, **orders):
        """One client does each kind of work once, on a new database. Then the daemon is killed."""
        (client,) = self._afresh(1, seed=0)
        client.max_threads = 2
        with suppress(OSError, ValueError):
            client.attach(self._start(**orders))
            for job in [*client.jobs(), client.do_use_tools, client.do_compact]:
                client.run(job)
            self._kill()
            return client, False
        self._kill()
        return client, True

    def at_random(self, kills, seed):
        """Some lives begin with no check, so that kills fall in recovery too."""
        chance, clients = random.Random(seed), self._afresh(CLIENTS, seed)
        for _ in range(kills):
            early = {"die": [chance.randint(1, 15), chance.choice(["before", "after"])]}
            with ThreadPoolExecutor() as pool:
                working = []
                with suppress(OSError):
                    self._start(**early if chance.random() < 0.15 else {})
                    working += [pool.submit(_work, c, self.daemon.connect()) for c in clients]
                time.sleep(chance.uniform(0.05, 0.8))
                self.daemon.send(KILL)
            self._kill()
            for each in working:
                each.result()
            self._require(integrity.examine(self.daemon.database, thorough=True).problems)
            if chance.random() < 0.25:
                self.check(clients)
        self.check(clients)

    def _afresh(self, count, seed):
        shutil.rmtree(self.daemon.home)
        self.daemon.home.mkdir()
        return [Client(f"c{n}", f"{seed}/{n}") for n in range(count)]

    def _start(self, **orders):
        self.daemon.orders = orders
        return self.daemon.start(**CONFIG)

    def _kill(self):
        if (status := self.daemon.kill()) != KILLED:
            self._require([f"the daemon ended by itself, with status {status}: see stderr.log"])
        self.kills += 1

    def check(self, clients):
        daemon = self.daemon
        self._start()
        for client in clients:
            try:
                client.attach(daemon.connect())
                client.note_events()
            except (RpcError, AssertionError) as error:
                raise Violation(f"{client.identity} cannot go on: {error}") from error
            self._require(checker.violations(daemon, client))
            self._require(checker.wedged(daemon, client))
        daemon.stop()
        self._require(integrity.examine(daemon.database, thorough=True).problems)
        self._require(line for line in daemon.log.splitlines() if " ERROR " in line)
        self._require(self.provider.refusals)

    def _require(self, violations):
        if found := list(violations):
            raise Violation("\n".join([f"after {self.kills} kills:", *found[:10]]))


def _work(client, rpc):
    try:
        client.attach(rpc)
        while True:
            client.run(client.chance.choice(client.jobs()))
    except (OSError, ValueError):  # The daemon was killed, maybe in the middle of a line.
        client.note_events()
    except (RpcError, AssertionError) as error:
        raise Violation(f"{client.identity} cannot go on: {error}") from error


def main(kills, seed, part):
    first, step = map(int, part.split("/"))
    home, started = tempfile.mkdtemp(prefix="torture-"), time.monotonic()
    print(f"In {home}, which is kept if there is a violation.", flush=True)
    with closing(ScriptedProvider()) as provider, closing(Rig(home, provider)) as rig:
        for number in itertools.count(first, step):
            if not all([rig.at_commit(number, side) for side in ("before", "after")]):  # noqa: C419
                break
        at_commits = rig.kills
        print(f"{at_commits} kills, on each side of {at_commits // 2} commits in turn", flush=True)
        while (left := kills - rig.kills) > 0:
            rig.at_random(min(left, KILLS_PER_DATABASE), f"{seed}/{part}/{rig.kills}")
            print(f"{rig.kills} kills", end="\r", flush=True)
    shutil.rmtree(home)
    minutes = (time.monotonic() - started) / 60
    print(
        f"{rig.kills} kills ({rig.kills - at_commits} at random) in {minutes:.0f} min: no violation"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--part", default="1/1", help="to share the commits among processes")
    main(**vars(parser.parse_args()))
