"""Words for the events that explain why a turn is quiet."""

from sessiond.protocol import events

_UNNOTICED = ("idle", "economy", "cold_cache", "backlog")
"""The triggers of compactions that nobody waits for."""


def remark(event: events.Event) -> str | None:
    """Describe an event that explains a wait or a withheld result. Return None for any other."""
    match event:
        case events.MessageAdded(message=message) if message.withheld:
            command = f"sessiond thread release {event.thread_id} {message.id}"
            return f"the result of {message.name} is withheld; to release it: {command}"
        case events.SubagentStarted():
            return f"sub-agent {event.subagent_id}: {event.title}"
        case events.ToolProgress(text=str(text)):
            return f"{event.name}: {text}"
        case events.TurnQueued():
            return "waiting for the thread's other turn"
        case events.TurnRetrying(model=str(model)):
            return f"{event.reason.replace('_', ' ')}; going on with {model}"
        case events.TurnRetrying():
            return f"{event.reason.replace('_', ' ')}; trying again in {event.wait_s:.1f} s"
        case events.ModelLoading():
            return f"{event.stage} {event.model.rpartition('/')[2]}"
        case events.CompactionStarted() if event.trigger not in _UNNOTICED:
            return "compacting to fit the model's window"
        case events.CompactionFinished(reason=str(reason)) if event.trigger not in _UNNOTICED:
            return f"compaction: {reason}"
    return None


def failure(ended: events.TurnFinished) -> str:
    """Why a turn has no answer."""
    if ended.error:
        return f"{ended.error.message} {ended.error.hint}"
    return f"The turn was {ended.status}. Send the message again to retry."
