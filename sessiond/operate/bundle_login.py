"""What Windows has the bundle run at each login. It starts the daemon with a file's variables."""

import os
import sys
import tomllib
from pathlib import Path

from sessiond.client.sync import Client
from sessiond.platform import frozen

if __name__ == "__main__":
    frozen.become_bundle()
    os.environ.update(tomllib.loads(Path(sys.argv[1]).read_text("utf-8-sig")))
    with Client(start=True) as host:
        host.status()
