"""The state of one turn, and how it is restored after a crash.

    queued ──> running ──> completed | blocked | failed | cancelled | interrupted
       └─────────────────> cancelled | failed

A turn is *queued* until it has the thread's turn lock; if the lock is free, it starts as *running*.
That status is stored with the turn, and `active_turn.py` makes each of those moves in one commit.

While it is running, `agent_loop.py` goes round these steps.

    ┌─> calling the model ──────── an answer ────────> completed
    │     │            └── an answer, but sub-agents or a steering message are still to come
    │   tool calls                   │
    │     v                          v
    └── waiting for tools          waiting for input ──> calling the model

`streaming` is set while the model answers, `tool_round` while its calls are open, and
`has_subagents` until the last of them has reported. After a crash, what was stored decides:

| The turn                   | After a crash                                                    |
|----------------------------|------------------------------------------------------------------|
| was queued                 | It is still queued.                                              |
| had tool calls open        | It goes on. An app's calls and approvals go on waiting, built-in |
|                            | tools run again, and an MCP call in flight is given up as lost.  |
| is or has a sub-agent      | It keeps its draft and goes on: no user is there to resend it.   |
| was at any other point     | It ends as interrupted, and keeps its draft.                     |

Any step can end as *cancelled* by a client, *failed* by an error, or *interrupted* by a stop. Only
a decision model's turn ends as *blocked*. `recovery.py` applies the table.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

from sessiond.core.messages import Message
from sessiond.core.threads import Thread
from sessiond.core.turns import CallState, Turn
from sessiond.core.usage import ModelCall
from sessiond.runtime.tools.tool_round import ToolRound
from sessiond.runtime.turns.reply_stream import StreamingReply
from sessiond.store.database import Database
from sessiond.store.queries import messages, model_calls, subtasks, tool_calls, turns


@dataclass
class TurnState:
    """All that a turn's parts share. `TurnState(record, [request])` is a new turn."""

    record: Turn
    requests: list[Message]
    """The turn's own message, then those that have steered it."""
    steers: list[Message] = field(default_factory=list)
    """Steering messages that are stored, but are not in the transcript yet."""
    model_calls: list[ModelCall] = field(default_factory=list)
    """Those that were answered."""
    streaming: StreamingReply | None = None
    """The model's message, until it is in the transcript."""
    last_reply: Message | None = None
    tool_round: ToolRound | None = None
    """The calls of `last_reply`, until their results are in the transcript."""
    has_subagents: bool = False
    """Whether any sub-agent has yet to report."""
    is_resumed: bool = False
    open_calls: Sequence[CallState] = ()
    """Of a resumed turn: the stored calls that its `tool_round` is made from."""

    @classmethod
    async def restore(cls, database: Database, thread: Thread, record: Turn) -> "TurnState":
        """Read back the state of a turn that was running when its daemon died."""
        read = database.read
        stored = await read(messages.by_id, [record.message_id, record.reply_id or ""])
        reply = stored.get(record.reply_id or "")
        of_turn = model_calls.UsageFilter(root_id=thread.root_id, turn_id=record.id)
        made = [call for _, call in await read(model_calls.page, of_turn, None, None)]
        return cls(
            record,
            requests=[stored[record.message_id]],
            steers=await read(turns.waiting_steers, thread.pk),
            model_calls=[call for call in made if call.generation is not None],
            last_reply=reply,
            has_subagents=bool(await read(subtasks.find, thread.pk, reported=False)),
            is_resumed=True,
            open_calls=await read(tool_calls.unrecorded, reply.calls) if reply else (),
        )

    @property
    def survives_restart(self) -> bool:
        """Whether a graceful stop can leave the turn as it is, for the next start to go on with."""
        if self.streaming:
            return False
        if self.tool_round:
            return not self.tool_round.is_calling_a_server
        return self.has_subagents
