"""The daemon's own state."""

# ruff: noqa: RUF012  (pydantic copies a default)
from datetime import datetime
from typing import Any

from sessiond.protocol.results.base import Result
from sessiond.protocol.results.tools import PendingApproval


class Initialized(Result):
    """The daemon's version, its protocol version and what it supports."""

    protocol: int
    version: str
    capabilities: dict[str, Any]
    """`methods` and `limits`."""


class LockInfo(Result):
    """A thread's turn lock: who holds it, and how many wait for it."""

    thread_id: str
    title: str | None
    holder: str | None
    """A turn's id, or the name of an operation. Null until the holder's first write."""
    since: datetime | None
    """When the turn that holds it was asked for."""
    pending_tools: list[str]
    waiting: int
    """The turns and operations in line behind the holder."""


class BreakerInfo(Result):
    """The state of a circuit breaker, which pauses work that keeps failing."""

    name: str
    failures: int
    open_until: datetime | None


class IdleJob(Result):
    """The background work that is scheduled or running for an idle thread."""

    thread_id: str
    title: str | None
    work: list[str]
    due_at: datetime | None
    """Null once it is running."""


class Problem(Result):
    """Something that keeps the daemon from storing writes."""

    message: str
    hint: str


class Status(Result):
    """What the daemon holds, and what it is doing now."""

    pid: int
    version: str
    started_at: datetime
    database: str
    daemons: int = 1
    """How many share the database. Turns, locks, connections and jobs are counted for this one."""
    default_model: str
    tokenizer: str
    threads: int
    memories: int
    running_turns: int
    queued_turns: int
    connections: int
    tasks: int
    idle_jobs_waiting: int
    idle_jobs_running: int
    open_breakers: list[str]
    pending_index: int
    """Messages that the word index has yet to take in."""
    pending_embeddings: int
    locks: list[LockInfo] = []
    pending_approvals: list[PendingApproval] = []
    breakers: list[BreakerInfo] = []
    idle_jobs: list[IdleJob] = []
    problem: Problem | None = None
    """Set if the database's files have gone, or if the disk refused the last write."""
    http_url: str | None = None
    """Where it takes HTTP requests, with no path. Null if it listens on no port."""


class Reloaded(Result):
    """The outcome of reading the config file again."""

    needs_restart: list[str]
    """The changed settings that wait for a restart."""
