"""The console, and the quoting of the Command Prompt."""

import errno
import io
import os
import re
import shlex
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, TextIO

assert sys.platform == "win32"

import msvcrt

SHELL, SHELL_NAME = ("powershell.exe", "-NoProfile", "-Command"), "PowerShell"
"""What runs a command line, and what a model is told that it is."""

_ESCAPE_SEQUENCES = 0x4


def prepare_streams() -> None:
    """Make the standard streams UTF-8 with bare line feeds, and have a console show colours."""
    for name in ("stdin", "stdout", "stderr"):
        stream: Any = getattr(sys, name)
        if stream is None:  # As under pythonw.exe.
            setattr(sys, name, stream := Path(os.devnull).open("r+"))  # noqa: SIM115
        raw = getattr(stream.buffer, "raw", stream.buffer)
        if isinstance(raw, io.FileIO):
            stream.isatty = lambda: False  # NUL would pass for a terminal.
            stream.reconfigure(encoding="utf-8", newline=None if name == "stdin" else "\n")
        if name != "stdin":
            stream.reconfigure(errors="replace")
            if stream.isatty():
                _allow_escape_sequences(stream)


def is_broken_pipe(error: OSError) -> bool:
    """The C library calls a write to a closed pipe an invalid argument."""
    is_plain = error.filename is None and error.winerror is None
    return isinstance(error, BrokenPipeError) or (error.errno == errno.EINVAL and is_plain)


def discard_typed_input() -> None:
    """Drop what was typed at the terminal and has not been read yet."""
    while msvcrt.kbhit():
        msvcrt.getwch()


def open_terminal() -> TextIO:
    """Open the keyboard for reading, even if standard input is a pipe."""
    return Path("CONIN$").open(encoding="utf-8")


def split(line: str) -> list[str]:
    """Split a line, leaving backslashes alone. A quote that is not closed raises `ValueError`."""
    words = shlex.shlex(line, posix=True)
    words.whitespace_split, words.commenters, words.escape, words.quotes = True, "", "", '"'
    return list(words)


def join_words(words: Iterable[str]) -> str:
    """Write a command for a person to paste into the shell."""
    return " ".join(word if re.fullmatch(r"[\w:./\\-]+", word) else f'"{word}"' for word in words)


def _allow_escape_sequences(stream: TextIO) -> None:
    import pywintypes
    import win32console

    with suppress(OSError, pywintypes.error):
        screen = win32console.PyConsoleScreenBufferType(msvcrt.get_osfhandle(stream.fileno()))
        screen.SetConsoleMode(screen.GetConsoleMode() | _ESCAPE_SEQUENCES)
