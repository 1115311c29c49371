"""The first release's files, taken from git."""

import io
import shutil
import subprocess
import zipfile

from tests.support.daemons import ROOT

COMMIT = "955fe67f5d3e95b36bd43c95799cb03139c01ac6"


def extract(folder):
    """Write them into a folder. Return False if git cannot, as in a shallow checkout."""
    command = ["git", "-C", ROOT, "archive", "--format=zip", COMMIT]
    done = shutil.which("git") and subprocess.run(command, capture_output=True)
    if not done or done.returncode:
        return False
    with zipfile.ZipFile(io.BytesIO(done.stdout)) as archive:
        archive.extractall(folder)
    return True
