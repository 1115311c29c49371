"""Says what must be stored before results that no turn is waiting for any more."""

from sessiond.core.exchanges import Exchange
from sessiond.http import errors
from sessiond.http.history import History, Message
from sessiond.store.database import Connection
from sessiond.store.queries import messages


def lead_in(connection: Connection, parent: Exchange, history: History) -> list[Message]:
    """List what goes between an exchange's stored calls and the client's results.

    The branch begins at the calls, so the results of the agent's own tools are stored again. And a
    sub-agent's call is in no message of this thread, so it is added as the client knows it.
    """
    if not (parent.attempt and parent.message_id):
        return []
    clients, reply = parent.attempt["calls"], messages.with_results(connection, parent.message_id)
    found: list[Message] = [
        {
            "role": "tool",
            "tool_call_id": each.call_id,
            "content": list(each.parts) or each.shown_text,
            "is_error": each.is_error,
        }
        for each in reply[1:]
        if each.call_id not in clients and not each.withheld
    ]
    if not (strangers := set(clients) - {call.id for each in reply for call in each.calls}):
        return found
    if not history.replies:
        problem = "The sub-agent that made that call has ended."
        raise errors.refusal(409, "conflict", problem, "Send a message in place of its result.")
    calls = history.messages[history.replies[-1]]["tool_calls"]
    return [*found, {"role": "assistant", "tool_calls": [c for c in calls if c["id"] in strangers]}]
