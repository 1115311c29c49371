"""Everything that one step does to a thread, gathered so that it commits whole or not at all."""

from collections.abc import Callable
from typing import Any, Concatenate, ParamSpec

from sessiond.core.generations import Generation
from sessiond.core.messages import Message
from sessiond.core.records import replace
from sessiond.core.threads import Thread
from sessiond.protocol.events import (
    ApprovalRequested,
    ApprovalResolved,
    Event,
    GenerationOpened,
    TurnFinished,
)
from sessiond.store.database import Connection
from sessiond.store.queries import events, generations, messages, siblings, threads, turn_locks

P = ParamSpec("P")


class Change:
    """Collects one step's field values, messages, events and queries for a single commit."""

    def __init__(self, thread: Thread, head: Generation, now: int) -> None:
        self.thread = thread
        """The thread as it was read."""
        self.head = head
        self.now = now
        self.values: dict[str, Any] = {}
        """The thread's fields that change."""
        self.messages: list[Message] = []
        self.events: list[Event | Message] = []
        """A message stands for its `message.added`, which takes far more memory."""
        self.effects: list[Callable[[], object]] = []
        """Run after the commit, before anyone is told."""
        self.siblings: dict[str, list[str]] = {}
        """Once it is written: those of a message that has begun a branch, by its id."""
        self._writes: list[Callable[[Connection], object]] = []

    def set(self, **values: Any) -> None:
        self.values |= values

    def add_tokens(self, tokens: int) -> None:
        self.set(tokens=self._current("tokens") + tokens)

    def also(
        self,
        query: Callable[Concatenate[Connection, P], object],
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> None:
        """Run a query in the same transaction."""
        self._writes.append(lambda connection: query(connection, *args, **kwargs))

    def append(self, message: Message) -> Message:
        """Put a message at the tip of the branch, and return it as placed."""
        placed = replace(
            message,
            depth=self._current("length"),
            parent_id=self._current("tip_id"),
            off_record=message.off_record or not self.thread.is_remembered,
        )
        self.set(length=placed.depth + 1, tip_id=placed.id, last_write_at=self.now)
        self.add_tokens(placed.tokens)
        self.messages.append(placed)
        self.events.append(placed)
        return placed

    def set_head(self, head: Generation, message_tokens: int) -> None:
        """Seal the head and open its successor. Given the same number, amend the head in place."""
        thread, tokens = self.thread, sum(head.segments.values()) + message_tokens
        self.set(head=head.number, tokens=tokens)
        if head.number == thread.head:
            self.also(generations.amend, thread.pk, self.head, head)
        else:
            head = replace(head, first_depth=self._current("length"))
            self.also(generations.seal, thread.pk, thread.head, thread.length, thread.tokens)
            self.also(generations.insert, thread.pk, head)
            opened = GenerationOpened(generation=head.number, reason=head.reason, tokens=tokens)
            self.events.append(opened)
        self.head = head

    def write(self, connection: Connection, guard: turn_locks.Guard | None) -> int:
        """Write the change in the caller's transaction, and return the last sequence number."""
        self._follow_status(connection)
        values, details = threads.split_details(self.values)
        last_seq = turn_locks.advance(connection, self.thread, guard, values, len(self.events))
        if details:
            threads.set_details(connection, self.thread.pk, details)
        for write in self._writes:
            write(connection)
        strand, first = self.head.branch.open_strand, self.messages[:1]
        messages.insert(connection, strand, self.messages)
        if first and strand.number and first[0].depth == strand.start:
            self.siblings = siblings.of(connection, self.thread.pk, first, self.head.number)
        first_seq = last_seq - len(self.events) + 1
        events.insert(connection, self.thread.pk, first_seq, self.events, self.siblings)
        return last_seq

    def _follow_status(self, connection: Connection) -> None:
        """Keep what the thread's status is made of in step with the events.

        Approvals come and go in concurrent commits, so the list is read in the transaction.
        """
        asking = None
        for event in self.events:
            if isinstance(event, TurnFinished) and "lock_holder" in self.values:
                self.set(
                    last_turn_failed=event.status not in ("completed", "cancelled"), asking=None
                )
                return
            if isinstance(event, ApprovalRequested | ApprovalResolved):
                known = threads.asking(connection, self.thread.pk) if asking is None else asking
                asking = [each for each in known if each != event.approval_id]
                if isinstance(event, ApprovalRequested):
                    asking.append(event.approval_id)
                self.set(asking=asking or None)

    def _current(self, name: str) -> Any:
        return self.values.get(name, getattr(self.thread, name))
