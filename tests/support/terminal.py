"""Runs `sessiond` on a real pseudo-terminal."""

import os
import pty
import select
import subprocess
import sys

from tests.support.waiting import eventually


class Terminal:
    def __init__(self, env, *arguments):
        self._ours, self._theirs = pty.openpty()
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

    def type(self, keys):
        os.write(self._ours, keys.encode())

    def close(self):
        self.process.kill()
        self.process.wait()
        os.close(self._ours)
        os.close(self._theirs)
