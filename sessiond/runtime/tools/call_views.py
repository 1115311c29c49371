"""How an open tool call looks to clients."""

from sessiond.core.clock import to_datetime
from sessiond.core.turns import CallState
from sessiond.protocol import events, results, views
from sessiond.runtime.tools import standing_approvals


def pending(state: CallState, turn_id: str) -> results.PendingCall:
    return results.PendingCall(
        call_id=state.call.id,
        turn_id=turn_id,
        name=state.call.name,
        arguments=state.call.parsed_arguments() or {},
        claimed=state.status == "claimed",
    )


def approval(state: CallState, turn_id: str, thread_id: str) -> results.PendingApproval:
    verdict = state.verdicts[-1] if state.verdicts else None
    return results.PendingApproval(
        **pending(state, turn_id).model_dump(exclude={"claimed"}),
        approval_id=state.approval_id,
        thread_id=thread_id,
        expires_at=to_datetime(state.expires_at or 0),
        verdict=views.verdict(verdict) if verdict else None,
        can_always=standing_approvals.could_cover(state),
        output=state.whole_output if state.status == "reviewing" else None,
    )


def announcements(state: CallState, turn_id: str, thread_id: str) -> list[events.Event]:
    """Return the events that tell clients that a call has entered its state."""
    if state.status in ("asking", "reviewing"):
        asked = approval(state, turn_id, thread_id)  # A stored event has no copy of a result.
        return [events.ApprovalRequested(**asked.model_dump(exclude={"output"}))]
    if state.status == "requested":
        return [events.ToolRequested(**pending(state, turn_id).model_dump(exclude={"claimed"}))]
    if state.status == "finished":
        named = {"turn_id": turn_id, "call_id": state.call.id, "name": state.call.name}
        return [events.ToolFinished.model_validate(named | {"is_error": state.is_error})]
    return []
