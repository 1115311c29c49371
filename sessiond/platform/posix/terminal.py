"""The terminal, and the quoting of `sh`."""

import shlex
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TextIO

assert sys.platform != "win32"

import termios

SHELL, SHELL_NAME = ("/bin/sh", "-c"), "shell"
"""What runs a command line, and what a model is told that it is."""


def prepare_streams() -> None:
    """Make the standard streams fit to print any text."""
    for stream in (sys.stdout, sys.stderr):
        # An ASCII locale is nearly always one that nobody chose, as under cron.
        encoding = "utf-8" if stream.encoding == "ascii" else stream.encoding
        stream.reconfigure(encoding=encoding, errors="replace")  # type: ignore[union-attr]


def is_broken_pipe(error: OSError) -> bool:
    return isinstance(error, BrokenPipeError)


def discard_typed_input() -> None:
    """Drop what was typed at the terminal and has not been read yet."""
    termios.tcflush(sys.stdin, termios.TCIFLUSH)


def open_terminal() -> TextIO:
    """Open the keyboard for reading, even if standard input is a pipe."""
    return Path("/dev/tty").open()


def split(line: str) -> list[str]:
    """Split a line as the shell would. A quote that is not closed raises `ValueError`."""
    return shlex.split(line)


def join_words(words: Iterable[str]) -> str:
    """Write a command for a person to paste into the shell."""
    return shlex.join(words)
