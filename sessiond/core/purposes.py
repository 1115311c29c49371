"""Says what the model call that a task is making is for, to code far below whoever asked."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

from sessiond.core.usage import Purpose


class Occasion(NamedTuple):
    """The purpose of a model call that no turn accounts for, and its thread if it has one."""

    purpose: Purpose
    thread_id: str | None


_OCCASION: ContextVar[Occasion | None] = ContextVar("occasion", default=None)


@contextmanager
def calling_for(purpose: Purpose, thread_id: str | None = None) -> Iterator[None]:
    """Mark the model calls that are made in the block."""
    token = _OCCASION.set(Occasion(purpose, thread_id))
    try:
        yield
    finally:
        _OCCASION.reset(token)


def occasion() -> Occasion | None:
    """Return the mark of the block that this task is in. A turn's own calls have none."""
    return _OCCASION.get()
