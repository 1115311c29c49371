"""Keeps Python 3.11's garbage collector from starting inside a query.

3.11 may collect in the middle of making an object's `__dict__`. If a finalizer then lets another
thread ask for the same one, two dicts own one array, and the process can end with a segfault.
SQLAlchemy memoizes in the `__dict__` of columns and types, which all our connections' threads
share. From 3.12 on, collections start only between instructions, and this module is not needed.
"""

import gc
import sys
import threading
from contextlib import AbstractContextManager, nullcontext

_OVERDUE_ALLOCATIONS = 100_000


class _Pause:
    """Turns automatic collection off while any thread is inside, and restores it when none is."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._inside = 0
        self._was_enabled = False

    def __enter__(self) -> None:
        with self._lock:
            if not self._inside:
                self._was_enabled = gc.isenabled()
                gc.disable()
            self._inside += 1

    def __exit__(self, *ignored: object) -> None:
        with self._lock:
            self._inside -= 1
            was_enabled = self._was_enabled
            if was_enabled and not self._inside:
                gc.enable()
        # Queries may overlap for a long time. A collection that is asked for is safe.
        if was_enabled and gc.get_count()[0] > _OVERDUE_ALLOCATIONS:
            gc.collect(1)


# There is one for the process, as there is one collector.
paused: AbstractContextManager[None] = _Pause() if sys.version_info < (3, 12) else nullcontext()
