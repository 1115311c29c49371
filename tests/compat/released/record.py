"""Records what a release's client and daemon say to each other while `app.py` runs.

Run it once for each release, from a checkout of that release, so that its code is what runs:

    cd RELEASE && PYTHONPATH=. python PATH/TO/THIS/record.py
"""

import json
import runpy
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from sessiond import __version__
from tests.support.daemons import DaemonProcess
from tests.support.provider import Failure, ScriptedProvider, Stream, use
from tests.support.samples import billed

APP = Path(__file__).with_name("app.py")


def prepare(daemon, provider):
    """Starts the daemon and scripts the provider, as the app needs them. Returns a connection."""
    app = runpy.run_path(str(APP))
    for reply in app["REPLIES"]:
        if isinstance(reply, str):
            provider.script(Stream((reply,), usage=billed(100)))
        else:
            provider.script(Failure(reply) if isinstance(reply, int) else use(*reply))
    return daemon.start(**app["CONFIG"])


def run_app(daemon, source):
    """Runs the app on the client that is in the folder `source`. Returns its frames."""
    file, env = daemon.home / "frames.json", daemon.env | {"PYTHONPATH": str(source)}
    command = (sys.executable, "-P", APP, file)
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=100)
    assert (done.returncode, done.stderr) == (0, ""), done.stderr
    assert Path(done.stdout.strip()).is_relative_to(source)
    return json.loads(file.read_text())


def main():
    with (
        tempfile.TemporaryDirectory(prefix="sd-") as home,
        closing(ScriptedProvider()) as provider,
        closing(DaemonProcess(home, provider.url)) as daemon,
    ):
        prepare(daemon, provider)
        frames = run_app(daemon, Path.cwd())
    lines = "".join(json.dumps(frame, separators=(",", ":")) + "\n" for frame in frames)
    APP.with_name(f"{__version__}.frames.jsonl").write_text(lines.replace(home, "/home"))


if __name__ == "__main__":
    main()
