"""The script of the frozen `sessiond` command."""

import sys
from pathlib import Path

from sessiond.cli import main
from sessiond.platform import frozen

frozen.become_bundle()
sys.path.append(str(Path(sys.executable).with_name("plugins")))
main()
