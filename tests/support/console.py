"""Runs `sessiond` in the test's own process, on streams that can pass for a terminal."""

import io
import json
import sys
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from unittest import mock

from sessiond.cli import main


class _Stream(io.TextIOWrapper):
    def __init__(self, is_terminal, text=""):
        super().__init__(io.BytesIO(text.encode()), "utf-8", newline="\n", write_through=True)
        self._is_terminal = is_terminal

    def isatty(self):
        return self._is_terminal

    def text(self):
        return self.buffer.getvalue().decode()


@dataclass
class Ran:
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def rows(self):
        """A piped table, as a dictionary for each row."""
        headings, *rows = (line.split("\t") for line in self.out.splitlines() if "\t" in line)
        return [dict(zip(headings, row, strict=True)) for row in rows]


def run(*arguments, status=0, columns=None, typed="", program="python"):
    """With `columns`, its streams pass for a terminal of that width."""
    out, err = _Stream(bool(columns)), _Stream(bool(columns))
    screen = {"COLUMNS": str(columns or 80), "TERM": "xterm", "NO_COLOR": ""}
    with (
        mock.patch.object(sys, "argv", [str(program), *map(str, arguments)]),
        mock.patch.object(sys, "stdin", _Stream(bool(columns), typed)),
        mock.patch.dict("os.environ", screen),
        mock.patch("click.termui.hidden_prompt_func", input),
        redirect_stdout(out),
        redirect_stderr(err),
    ):
        try:
            main()
        except SystemExit as ended:
            assert ended.code == status, err.text()
    return Ran(out.text(), err.text())
