"""A user's machine for a frozen program: no Python on the PATH, and almost no environment."""

import json
import subprocess
import tempfile
import time
from contextlib import closing, contextmanager
from pathlib import Path

from tests.support.provider import ScriptedProvider

SETTINGS = """
[providers.lab]
base_url = "{url}"
context_window = 100000
max_image_px = 2000
[agents.default]
model = "lab/big"
[context]
summarizer_model = "small"
[memory]
extract = false
block_deadline_ms = 20000
"""


class Machine:
    def __init__(self, folder, provider):
        self.folder, self.provider = folder, provider
        self.home = folder / "data"
        self.env = {
            "PATH": str(folder / "no-programs"),
            "HOME": str(folder),
            "SESSIOND_HOME": str(self.home),
            "SESSIOND_OFFLINE": "1",
        }

    def configure(self, more=""):
        self.home.mkdir(parents=True, exist_ok=True)
        settings = SETTINGS.format(url=self.provider.url) + more
        (self.home / "config.toml").write_text(settings, "utf-8")

    def run(self, *command, status=0, input="", **variables):
        """Return what it printed: its results, and its complaint too if it is meant to fail."""
        done = subprocess.run(
            command,
            env=self.env | variables,
            cwd=self.folder,
            input=input,
            capture_output=True,
            encoding="utf-8",
            timeout=600,
        )
        said = f"{command}: {done.returncode}\n{done.stdout}{done.stderr}"
        assert done.returncode == status and "Traceback" not in done.stderr, said
        return done.stdout + done.stderr if status else done.stdout

    def sent(self):
        return json.dumps(self.provider.last()["messages"])


@contextmanager
def new_machine():
    with (
        tempfile.TemporaryDirectory(prefix="ship é ") as folder,
        closing(ScriptedProvider()) as provider,
    ):
        machine = Machine(Path(folder).resolve(), provider)
        try:
            yield machine
        except BaseException:
            for log in machine.folder.rglob("sessiond.log"):
                print(log.read_text("utf-8"))
            raise


def check(step, *arguments):
    """Run a step, and say how it went. It may return a remark."""
    began = time.monotonic()
    remark = step(*arguments)
    name = step.__name__.replace("_", " ")
    print(f"{time.monotonic() - began:5.1f} s  {name}: {remark or 'ok'}", flush=True)
