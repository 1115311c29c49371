"""Python 3.11 must not collect garbage inside a query, and must go on collecting outside one."""

import gc
import sys
import threading
import weakref
from contextlib import contextmanager

import pytest

from sessiond.config.settings import DatabaseSettings
from sessiond.store.sqlite import gc_guard
from sessiond.store.sqlite.database import open_database

pytestmark = pytest.mark.skipif(sys.version_info >= (3, 12), reason="only 3.11 needs the pause")


class Cycle:
    def __init__(self):
        self.itself = self


def survives_allocations():
    """Whether a dead cycle outlives far more allocations than start a collection."""
    dead = weakref.ref(Cycle())
    kept = [[] for _ in range(250_000)]
    return dead() is not None, kept


@contextmanager
def a_long_query():
    entered, done = threading.Event(), threading.Event()

    def run():
        with gc_guard.paused:
            entered.set()
            done.wait()

    thread = threading.Thread(target=run)
    thread.start()
    entered.wait()
    try:
        yield
    finally:
        done.set()
        thread.join()


async def test_no_collection_starts_inside_a_read_or_a_write(home):
    async with open_database(home / "x.db", DatabaseSettings()) as database:
        assert await database.read(lambda _: survives_allocations()[0])
        assert await database.write(lambda _: survives_allocations()[0])
        with pytest.raises(ZeroDivisionError):
            await database.read(lambda _: 1 / 0)
    assert not survives_allocations()[0]


def test_garbage_does_not_pile_up_while_queries_overlap():
    with a_long_query():
        with gc_guard.paused:
            dead = weakref.ref(Cycle())
            survived, _kept = survives_allocations()
        assert survived and dead() is None and not gc.isenabled()
    assert gc.isenabled()


def test_an_app_that_turned_collection_off_keeps_it_off():
    gc.disable()
    try:
        with gc_guard.paused:
            dead = weakref.ref(Cycle())
            _, _kept = survives_allocations()
        assert dead() is not None and not gc.isenabled()
    finally:
        gc.enable()
