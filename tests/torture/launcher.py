"""Starts real daemons quickly, by forking a process that has already imported sessiond.
Windows cannot fork, so there each start does its imports again.

Each order is a JSON line. `die` is `[N, "before" | "after"]`: the daemon then sends itself SIGKILL
on that side of its Nth commit.
"""

import itertools
import json
import os
import signal
import subprocess
import sys
from contextlib import suppress

from tests.support.daemons import ROOT, WINDOWS, BaseDaemon
from tests.support.rpc import Rpc
from tests.support.waiting import eventually

KILL, KILLED = (9, 9) if WINDOWS else (signal.SIGKILL, -signal.SIGKILL)
"""What ends a process at once, and its status then. Windows takes the number for the status."""


class ForkedDaemon(BaseDaemon):
    def __init__(self, home, provider_url):
        super().__init__(home, provider_url)
        self.pid, self.orders = None, {}
        self._launcher = subprocess.Popen(
            [sys.executable, "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=self.env,
            cwd=ROOT,
        )

    @property
    def log(self):
        return (self.home / "stderr.log").read_text("utf-8")

    def _launch(self):
        self.pid = self._ask(start=self.orders)

        def answers():
            with suppress(OSError):
                Rpc(self.socket).close()
                return True
            return not self.is_alive()

        eventually(answers, 60)

    def is_alive(self):
        return self._ask(poll=True) is None

    def send(self, number):
        """Signal it, and wait for its end."""
        return self._ask(kill=number)

    def kill(self, number=KILL):
        """Returns how it ended."""
        status, self.pid = self.send(number), None
        while self._connections:
            self._connections.pop().close()
        return status

    def stop(self):
        if self.pid and WINDOWS:
            self.ask_to_stop()
        assert not self.pid or self.kill(None if WINDOWS else signal.SIGTERM) == 0, self.log

    def close(self):
        if self.pid:
            self.kill()
        self._launcher.communicate()

    def _ask(self, **order):
        print(json.dumps(order), file=self._launcher.stdin, flush=True)
        return json.loads(self._launcher.stdout.readline())


def _die_at(wanted, side):
    import sqlalchemy as sa

    from sessiond.store.sqlite import database as sqlite

    commit, numbers = sqlite._commit, itertools.count(1)

    def die(*_):
        os.kill(os.getpid(), KILL)

    def counted(connection, group):
        is_last = next(numbers) == wanted
        if is_last and side == "before":
            sa.event.listen(connection, "commit", die)
        commit(connection, group)
        if is_last:
            die()

    sqlite._commit = counted


def _serve(orders):
    from sessiond.cli import main

    with open(f"{os.environ['SESSIOND_HOME']}/stderr.log", "a") as log:  # noqa: PTH123
        for descriptor in (1, 2):
            os.dup2(log.fileno(), descriptor)
    if "die" in orders:
        _die_at(*orders["die"])
    sys.argv[1:] = ["serve"]
    main()


def _main():
    import multiprocessing

    import alembic.command  # noqa: F401
    import jsonschema  # noqa: F401
    import sqlalchemy.dialects.sqlite  # noqa: F401

    import sessiond.cli.commands.serve
    import sessiond.cluster.member
    import sessiond.daemon
    import sessiond.http.listener  # noqa: F401

    child = None
    for order in map(json.loads, sys.stdin):
        if "start" in order:
            child = multiprocessing.get_context("spawn" if WINDOWS else "fork").Process(
                target=_serve, args=[order["start"]]
            )
            child.start()
        elif "kill" in order:
            if child.is_alive() and order["kill"]:
                with suppress(PermissionError):  # Windows says so of one that is ending.
                    os.kill(child.pid, order["kill"])
            child.join()
        print(json.dumps(child.pid if "start" in order else child.exitcode), flush=True)
    if child:
        child.kill()


if __name__ == "__main__":
    _main()
