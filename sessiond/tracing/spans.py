"""Starts, nests and ends spans, and does nothing while tracing is off.

A tracer belongs to one host's event loop, since a process may run several hosts. Give a span only
ids, counts, the names that settings and tool schemas hold, and sessiond's own words. An error is
recorded by its kind, because its message may quote a user.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Literal, Protocol

from anyio.lowlevel import RunVar

from sessiond.core.errors import SessiondError, sole
from sessiond.core.usage import Usage

Value = str | bool | int | float | Sequence[str]
Attributes = Mapping[str, Value | None]
"""Those that are None are left out."""
Kind = Literal["internal", "client"]

CONVERSATION = "gen_ai.conversation.id"
OPERATION = "gen_ai.operation.name"


class Span:
    """One timed operation. This base class records nothing."""

    is_open = False

    def set(self, attributes: Attributes) -> None: ...

    def event(self, name: str, attributes: Attributes) -> None: ...

    def fail(self, kind: str) -> None: ...

    def end(self) -> None: ...


class Tracer(Protocol):
    """Makes spans that record."""

    def start(self, name: str, kind: Kind, parent: Span | None, attributes: Attributes) -> Span: ...


TRACER: RunVar[Tracer | None] = RunVar("tracer")
_CURRENT: ContextVar[Span | None] = ContextVar("span", default=None)
_NOT_RECORDED = Span()


def is_on() -> bool:
    return TRACER.get(None) is not None


def current() -> Span | None:
    """Return the span that this task works under. A task that has outlived it has none."""
    found = _CURRENT.get()
    return found if found and found.is_open else None


def start(name: str, attributes: Attributes, parent: Span | None, kind: Kind = "internal") -> Span:
    """Start a span that the caller must end."""
    tracer = TRACER.get(None)
    return tracer.start(name, kind, parent, attributes) if tracer else _NOT_RECORDED


@contextmanager
def under(parent: Span | None) -> Iterator[None]:
    """Make a span the parent of those that start in the block, or in tasks that it starts."""
    token = _CURRENT.set(parent)
    try:
        yield
    finally:
        _CURRENT.reset(token)


@contextmanager
def span(name: str, attributes: Attributes, kind: Kind = "internal") -> Iterator[Span]:
    """Record the block as a child of the current span."""
    started = start(name, attributes, current(), kind)
    try:
        with under(started):
            yield started
    except Exception as raised:
        error = sole(raised)
        started.fail(error.kind if isinstance(error, SessiondError) else type(error).__name__)
        raise
    except BaseException:
        started.set({"sessiond.cancelled": True})
        raise
    finally:
        started.end()


def of_usage(usage: Usage) -> Attributes:
    return {
        "gen_ai.usage.input_tokens": usage.input_tokens,
        "gen_ai.usage.output_tokens": usage.output_tokens,
        "gen_ai.usage.cache_read.input_tokens": usage.cached_tokens,
        "gen_ai.usage.cache_creation.input_tokens": usage.cache_write_tokens,
        "sessiond.cost_usd": usage.cost,
    }
