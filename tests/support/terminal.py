"""Runs `sessiond` on a real pseudo-terminal, and works out what a terminal would show."""

import os
import pty
import re
import select
import subprocess
import sys
import termios

from rich.cells import cell_len

from tests.support.waiting import eventually

STYLE = re.compile(r"\x1b\[[0-9;]*m")
_ERASE = re.compile(r"\x1b\[([0-9]+)D\x1b\[K")


def shown_lines(written):
    """The lines that stay, without their styles, once every preview has been erased."""
    first, *rest = _ERASE.split(STYLE.sub("", written))
    kept = list(first)
    for cells, after in zip(map(int, rest[::2]), rest[1::2], strict=True):
        while cells > 0:
            assert kept[-1] != "\n", "it erased beyond its own row"
            cells -= cell_len(kept.pop())
        kept += after
    text = "".join(kept)
    assert "\x1b" not in text, repr(text)
    return [line.rstrip() for line in text.splitlines()]


def broken_words(written, columns):
    """The lines in which the screen's edge, or a break at a hyphen, cuts a word that would fit."""

    def is_cut(line):
        for word in re.finditer(r"[!-~]+", line):
            start = cell_len(line[: word.start()])
            if len(word[0]) <= columns and start % columns + len(word[0]) > columns:
                return True
        return re.search(r"[a-z]-$", line)

    return [line for line in shown_lines(written) if is_cut(line)]


class Terminal:
    def __init__(self, env, *arguments):
        self._ours, self._theirs = pty.openpty()
        self.resize(80)
        env = {name: value for name, value in env.items() if name not in ("COLUMNS", "NO_COLOR")}
        self.process = subprocess.Popen(
            [sys.executable, "-m", "sessiond", *arguments],
            env=env | {"TERM": "xterm", "PROMPT_TOOLKIT_NO_CPR": "1"},
            stdin=self._theirs,
            stdout=self._theirs,
            stderr=self._theirs,
            start_new_session=True,  # Or a hidden prompt would read the developer's terminal.
        )
        self.screen = bytearray()
        self._seen = 0

    def expect(self, text):
        """Wait for text to appear, after what was last waited for."""

        def shown():
            while select.select([self._ours], [], [], 0)[0]:
                self.screen.extend(os.read(self._ours, 65536))
            return text.encode() in self.screen[self._seen :]

        eventually(shown)
        self._seen = self.screen.index(text.encode(), self._seen) + len(text.encode())

    def answer(self, prompt, typed):
        self.expect(prompt)
        self.type(f"{typed}\r")

    def resize(self, columns):
        termios.tcsetwinsize(self._ours, (24, columns))

    def type(self, keys):
        os.write(self._ours, keys.encode())

    def close(self):
        self.process.kill()
        self.process.wait()
        os.close(self._ours)
        os.close(self._theirs)
