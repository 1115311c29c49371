"""The list of cases, and what each is given."""

from collections.abc import Callable
from typing import NamedTuple

from tests.support.daemons import DaemonProcess
from tests.support.provider import ScriptedProvider
from tests.support.rpc import Rpc

MIB = 2**20


class Bench(NamedTuple):
    daemon: DaemonProcess
    provider: ScriptedProvider
    rpc: Rpc


class Case(NamedTuple):
    run: Callable[[Bench], str | None]
    config: dict
    parses_a_large_frame: bool


CASES = {}


def case(parses_a_large_frame=False, **config):
    """List a function as a case, to be run with these settings."""

    def add(run):
        CASES[run.__name__] = Case(run, config, parses_a_large_frame)
        return run

    return add
