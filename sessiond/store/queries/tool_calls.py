"""The state of each tool call. Its name and arguments stay in the message that made it."""

from collections.abc import Sequence
from dataclasses import asdict

import sqlalchemy as sa

from sessiond.core.messages import ToolCall, Verdict
from sessiond.core.turns import CallState, CallStatus
from sessiond.store.prepared import Prepared
from sessiond.store.tables import threads, tool_calls

_STORED = ("status", "output", "is_error", "approval", "expires_at", "withheld")
_INSERT = Prepared(tool_calls.insert())
_UPDATE = tool_calls.update().where(tool_calls.c.id == sa.bindparam("of_call"))
_MOVE = Prepared(_UPDATE.where(tool_calls.c.status == sa.bindparam("source")))
_RECORD = Prepared(_UPDATE)
_RECORDED = {"status": "recorded", "output": None, "verdicts": None, "parts": None}


def insert(connection: sa.Connection, thread_pk: int, states: Sequence[CallState]) -> None:
    rows = [{"id": state.call.id, "thread_pk": thread_pk} | _to_row(state) for state in states]
    _INSERT.run(connection, *rows)


def move(connection: sa.Connection, state: CallState, sources: Sequence[CallStatus]) -> bool:
    """Store a call's new state if its status is among `sources`, and return whether it was.

    Of racing callers, only one is told yes.
    """
    row = _to_row(state) | {"of_call": state.call.id}
    return any(_MOVE.run(connection, row | {"source": source}) for source in sources)


def mark_recorded(connection: sa.Connection, call_ids: Sequence[str]) -> None:
    _RECORD.run(connection, *(_RECORDED | {"of_call": each} for each in call_ids))


def exists(connection: sa.Connection, call_id: str) -> bool:
    return bool(connection.scalar(sa.select(tool_calls.c.id).where(tool_calls.c.id == call_id)))


def unrecorded(connection: sa.Connection, calls: Sequence[ToolCall]) -> list[CallState]:
    query = tool_calls.select().where(
        tool_calls.c.id.in_([call.id for call in calls]), tool_calls.c.status != "recorded"
    )
    rows = {row.id: row for row in connection.execute(query)}
    return [
        CallState(
            call,
            **{name: getattr(row, name) for name in _STORED},
            verdicts=tuple(Verdict(**each) for each in row.verdicts or ()),
            parts=tuple(row.parts["parts"]) if row.parts else (),
        )
        for call in calls
        if (row := rows.get(call.id))
    ]


def set_allowed(connection: sa.Connection, thread_pk: int, names: list[str] | None) -> None:
    """Store the tools that a thread's user has approved for good."""
    connection.execute(threads.update().filter_by(pk=thread_pk), {"allowed_tools": names})


def _to_row(state: CallState) -> dict[str, object]:
    verdicts = list(map(asdict, state.verdicts)) or None
    # Under the key that a message has them, by which a purge finds the rows with files.
    parts = {"parts": state.parts} if state.parts else None
    return {name: getattr(state, name) for name in _STORED} | {"verdicts": verdicts, "parts": parts}
