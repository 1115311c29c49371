"""The terminal, the standard streams, and the shell's quoting."""

import os
import stat
import sys
from typing import TextIO

if sys.platform == "win32":
    from sessiond.platform.windows.terminal import *
else:
    from sessiond.platform.posix.terminal import *


def is_pipe_or_terminal(stream: TextIO) -> bool:
    """Whether a stream is a pipe, a socket or a terminal, as opposed to a file."""
    mode = os.fstat(stream.fileno()).st_mode
    return stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode) or stream.isatty()
