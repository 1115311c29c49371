"""The `status` command."""

from collections.abc import Sequence
from datetime import UTC, datetime

import click

from sessiond.cli.options import json_option
from sessiond.cli.render import describe
from sessiond.cli.render.output import (
    duration,
    emit,
    emit_fields,
    emit_json,
    emit_table,
    gist,
    say,
    short_id,
    styled,
)
from sessiond.cli.running import wait_for_socket
from sessiond.client.older_daemon import RESTART, both_versions
from sessiond.client.sync import Client
from sessiond.core.version import __version__, is_older
from sessiond.protocol.results import LockInfo, Status


@click.command()
@json_option
def status(as_json: bool) -> None:
    """Show what the daemon is doing and waiting for. Fails if none is running."""
    wait_for_socket()
    with Client() as host:
        found = host.status()
    if as_json:
        return emit_json(found)
    _emit_counts(found)
    if is_older(found.version, __version__):
        say(f"{both_versions(found.version)}. {RESTART}")
    if found.problem:
        emit()
        print(styled("Writes fail", underline=True))
        emit(f"{found.problem.message}\n{found.problem.hint}")
    _section(
        "Turn locks",
        ("thread", "holder", "age", "queued", "waiting for", "title"),
        [
            (
                short_id(lock.thread_id),
                short_id(lock.holder) if lock.since else lock.holder,
                lock.since and _distance(lock.since),
                lock.waiting,
                _awaited(lock, found),
                lock.title,
            )
            for lock in found.locks
        ],
    )
    _section(
        "Pending approvals",
        ("approval", "thread", "expires in", "call"),
        [
            (
                each.approval_id,
                short_id(each.thread_id),
                _distance(each.expires_at),
                gist(describe.approval(each), 200),
            )
            for each in found.pending_approvals
        ],
    )
    _section(
        "Breakers",
        ("name", "failures", "state"),
        [
            (
                each.name,
                each.failures,
                f"open for {_distance(each.open_until)} more" if each.open_until else "closed",
            )
            for each in found.breakers
        ],
    )
    _section(
        "Next idle jobs",
        ("thread", "due", "work", "title"),
        [
            (short_id(job.thread_id), _due(job.due_at), job.work, job.title)
            for job in found.idle_jobs
        ],
    )
    return None


def _emit_counts(found: Status) -> None:
    shared = f", shared by {found.daemons}" if found.daemons > 1 else ""
    emit_fields(
        {
            "daemon": f"{found.version}, pid {found.pid}, up {_distance(found.started_at)}",
            "database": found.database + shared,
            "http": found.http_url or "off",
            "default model": found.default_model,
            "tokenizer": found.tokenizer,
            "threads": f"{found.threads:,}",
            "memories": f"{found.memories:,}",
            "connections": found.connections,
            "turns": f"{found.running_turns:,} running, {found.queued_turns:,} queued",
            "idle jobs": f"{found.idle_jobs_running:,} running, {found.idle_jobs_waiting:,} ahead",
            "backlog": f"{found.pending_index:,} to index, {found.pending_embeddings:,} to embed",
        }
    )


def _section(title: str, headings: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    if rows:
        emit()
        print(styled(title, underline=True))
        emit_table(headings, rows)


def _awaited(lock: LockInfo, found: Status) -> str | None:
    if any(lock.thread_id in (a.thread_id, a.subagent_id) for a in found.pending_approvals):
        return "approval"
    return gist(", ".join(dict.fromkeys(lock.pending_tools)), 30) or None


def _due(at: datetime | None) -> str:
    if at is None:
        return "running"
    return f"in {_distance(at)}" if at > datetime.now(UTC) else "now"


def _distance(moment: datetime) -> str:
    return duration(abs((moment - datetime.now(UTC)).total_seconds()))
