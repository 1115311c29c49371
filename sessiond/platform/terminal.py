"""The terminal, and the standard streams."""

import os
import stat
import sys
import termios
from pathlib import Path
from typing import TextIO


def discard_typed_input() -> None:
    """Drop what was typed at the terminal and has not been read yet."""
    termios.tcflush(sys.stdin, termios.TCIFLUSH)


def open_terminal() -> TextIO:
    """Open the keyboard for reading, even if standard input is a pipe."""
    return Path("/dev/tty").open()


def is_pipe_or_terminal(stream: TextIO) -> bool:
    """Whether a stream is a pipe, a socket or a terminal, as opposed to a file."""
    mode = os.fstat(stream.fileno()).st_mode
    return stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode) or stream.isatty()
