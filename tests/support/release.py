"""The first release's files, taken from git."""

import io
import shutil
import subprocess
import zipfile
from contextlib import closing, suppress

from sessiond.platform import processes
from tests.support.daemons import ROOT
from tests.support.rpc import Rpc
from tests.support.waiting import eventually

COMMIT = "955fe67f5d3e95b36bd43c95799cb03139c01ac6"
RELEASED_VERSION = "0.1.0"
UNREADABLE = f"git cannot read commit {COMMIT[:7]} here; try `git fetch --unshallow`"


def extract(folder):
    """Write them into a folder. Return False if git cannot, as in a shallow checkout."""
    command = ["git", "-C", ROOT, "archive", "--format=zip", COMMIT]
    done = shutil.which("git") and subprocess.run(command, capture_output=True)
    if not done or done.returncode:
        return False
    with zipfile.ZipFile(io.BytesIO(done.stdout)) as archive:
        archive.extractall(folder)
    return True


def stop_whichever(socket):
    """Stop the daemon that a restart has left on a test's socket."""
    with suppress(OSError), closing(Rpc(socket)) as rpc:
        pid = rpc("daemon/status")["pid"]
        rpc("daemon/stop")
        eventually(lambda: not processes.is_alive(pid))
