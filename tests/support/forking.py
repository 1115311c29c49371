"""Runs `sessiond` as a real process, but quickly, by forking one that has done its imports."""

import multiprocessing
import os
import signal
import subprocess
import sys

_PRELOADED = [
    __name__,
    "sessiond.daemon",
    "sessiond.cluster.member",
    "sqlalchemy.dialects.sqlite",
    "uvloop",
    "anyio._backends._asyncio",
    "sessiond.embedded",
    "sessiond.cli.chat.commands",
    "sessiond.cli.commands.serve",
]
if CAN_FORK := hasattr(os, "fork"):
    _CONTEXT = multiprocessing.get_context("forkserver")
    _CONTEXT.set_forkserver_preload(_PRELOADED)


class Forked:
    """As much of `subprocess.Popen` as the tests use. `streams` are three paths."""

    def __init__(self, arguments, env, cwd, streams):
        self._process = _CONTEXT.Process(target=_run, args=(arguments, env, cwd, streams))
        self._process.start()
        self.pid = self._process.pid

    @property
    def returncode(self):
        return self._process.exitcode

    def poll(self):
        return self.returncode

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self.returncode is None:
            raise subprocess.TimeoutExpired("sessiond", timeout)
        return self.returncode

    def send_signal(self, number):
        if self.returncode is None:
            os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)


def _run(arguments, env, cwd, streams):
    from sessiond.cli import main

    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    for number, path in enumerate(streams):
        flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT if number else os.O_RDONLY
        os.dup2(os.open(path, flags, 0o600), number)
    sys.stdin, sys.argv = open(0, closefd=False), ["sessiond", *map(str, arguments)]  # noqa: SIM115
    main()
