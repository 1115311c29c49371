"""The released source, taken from git, and daemons on both sides of an upgrade."""

import io
import shutil
import subprocess
import zipfile
from contextlib import closing, suppress

import pytest

from sessiond.platform import processes
from tests.support.daemons import ROOT
from tests.support.rpc import Rpc
from tests.support.waiting import eventually

RELEASE = "955fe67f5d3e95b36bd43c95799cb03139c01ac6"
RELEASED_VERSION = "0.1.0"


def extract(folder):
    """Puts the release's daemon and clients in a folder, or skips the test."""
    parts = ("sessiond", "migrations", "clients/typescript")
    command = ("git", "-C", ROOT, "archive", "--format=zip", RELEASE, *parts)
    done = shutil.which("git") and subprocess.run(command, capture_output=True)
    if not done or done.returncode:
        pytest.skip(f"git cannot read commit {RELEASE[:7]} here; try `git fetch --unshallow`")
    with zipfile.ZipFile(io.BytesIO(done.stdout)) as archive:
        archive.extractall(folder)
    return folder


def stop_whichever(socket):
    """Stops the daemon that a restart has left on a test's socket."""
    with suppress(OSError), closing(Rpc(socket)) as rpc:
        pid = rpc("daemon/status")["pid"]
        rpc("daemon/stop")
        eventually(lambda: not processes.is_alive(pid))
