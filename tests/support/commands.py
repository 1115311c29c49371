"""Runs `sessiond` in the test's own process, which is far quicker than starting another."""

import json
import sys
from typing import NamedTuple

import pytest

from sessiond.cli import main


class Done(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


def runner(capsys, monkeypatch):
    def run(*arguments, status=0, program="python"):
        monkeypatch.setattr(sys, "argv", [str(program), *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        done = Done(ended.value.code, *capsys.readouterr())
        assert done.status == status, done
        return done

    return run
