"""Words a sub-agent's finished turn for its parent. It is fenced, as any tool's output is data."""

import anyio

from sessiond.config.resolve import Agent
from sessiond.config.settings import DelegationSettings
from sessiond.core.text import chars_within, fence
from sessiond.runtime.tasks import Services
from sessiond.store.queries import threads, turns
from sessiond.store.queries.subtasks import Subtask
from sessiond.tools.delegate import misfit

_LEAST_BYTES = 256


async def report(services: Services, parent: Agent | None, task: Subtask, among: int) -> str:
    """`among` reports arrive together, and share about a quarter of the parent's window."""
    read, most = services.database.read, DelegationSettings().max_report_bytes
    if parent:
        room = max(_LEAST_BYTES, services.gateway.context_window(parent.model) // among)
        most = min(parent.delegation.max_report_bytes, room)
    turn = (await read(turns.by_id, [task.turn_id])).get(task.turn_id)
    child = await read(threads.load, task.child_id)
    if turn is None or child is None:
        return fence("subagent", "Its thread was deleted.", id=task.child_id, status="deleted")
    status, text = str(turn.status), turn.text
    schema = child.thread.assignment and child.thread.assignment["output_schema"]
    remark = turn.error["message"] if turn.error else " ".join(turn.warnings or ())
    if schema and status == "completed":
        problem = await anyio.to_thread.run_sync(misfit, text, schema)
        if problem:
            status, remark = "invalid_output", f"Its answer does not fit output_schema: {problem}"
    if (shown := chars_within(text, most)) is not None:
        gap = f"[{len(text) - shown} characters left out; use `continue` to ask for a part]"
        text = f"{text[: shown // 2]}\n{gap}\n{text[len(text) - shown // 2 :]}"
    said = "\n".join(filter(None, (remark, text))) or "(no answer)"
    return fence("subagent", said, id=task.child_id, status=status)
