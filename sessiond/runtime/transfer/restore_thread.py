"""Applies an export's generations and messages to one thread, whose lock is held."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import anyio

from sessiond.core.branches import Strand
from sessiond.core.errors import Conflict
from sessiond.core.generations import Generation
from sessiond.core.messages import Message
from sessiond.memory.service import MemoryService
from sessiond.prompt.sizes import measured, sized
from sessiond.prompt.tokens import TokenCounter
from sessiond.protocol import transfer as wire
from sessiond.runtime.state.change import Change
from sessiond.runtime.state.turn_lock import TurnLock
from sessiond.runtime.transfer.id_mapping import IdMapping, first_free, stand_in
from sessiond.store.database import Database
from sessiond.store.queries import generations, messages, transfer
from sessiond.transfer import fields


def _diverged() -> Conflict:
    return Conflict(
        "The thread has gone another way here, or the export lacks some of its lines.",
        "To keep both, import it for another identity.",
    )


class ThreadRestorer:
    """Replays one thread's records, passing over known ones and refusing any that diverge."""

    def __init__(
        self,
        lock: TurnLock,
        names: IdMapping,
        outcome: wire.Outcome,
        *,
        database: Database,
        counter: TokenCounter,
        memory_service: MemoryService,
    ) -> None:
        self._lock, self._live = lock, lock.live
        self._names = names
        self._outcome = outcome
        self._read = database.read
        self._counter = counter
        self._memory_service = memory_service

    async def add_messages(self, records: Sequence[wire.MessageRecord]) -> None:
        """Append the messages that are not here yet.

        They must be of one generation, and each the child of the one before.
        """
        live = self._live
        given, ids = await anyio.to_thread.run_sync(self._decoded, records)
        branch = (await self._generation(records[0].number)).branch
        taken = await self._read(transfer.stored_messages, [each for some in ids for each in some])
        new: list[Message] = []
        chosen, tip_id = set(taken), live.thread.tip_id
        retracted = {}
        for record, message, candidates in zip(records, given, ids, strict=True):
            if any(each in taken and branch.holds(*taken[each].place) for each in candidates):
                self._outcome.known += 1
                continue
            follows = self._names.is_message(tip_id, live.id, message.parent_id)
            if not follows or record.number != live.thread.head:
                raise _diverged()
            chosen.add(tip_id := first_free(candidates, chosen))
            if tip_id != message.id:
                turn_id = message.turn_id and stand_in(live.id, message.turn_id)
                # A clipped tool result is sent with its id, which a signature covers.
                message = fields.unsigned(replace(message, id=tip_id, turn_id=turn_id), 0)
            new.append(message)
            if record.retracted:
                retracted[tip_id] = record.retracted
        if new:
            change = live.change()
            counted = iter(await sized([m for m in new if not m.tokens], self._counter))
            for message in new:
                change.append(message if message.tokens else next(counted))
            await self._commit(change, retracted)
            self._outcome.added += len(new)

    async def open_generation(self, record: wire.GenerationRecord) -> None:
        """Open an exported generation, or check that the one here with its number is the same."""
        thread, head = self._live.thread, self._live.head
        new = await anyio.to_thread.run_sync(
            fields.generation, record.generation, record.number, head
        )
        is_blank = not head.prefix.model and record.number == head.number
        change, length = self._live.change(), thread.length
        if record.number <= head.number and not is_blank:
            here = await self._generation(record.number)
            if (here.reason, here.created_at) != (new.reason, new.created_at):
                raise _diverged()
            # A head is frozen by its first turn, which the export may have had since.
            if here is not head or head.block.state != "pending" or new.block.state == "pending":
                return
        elif record.number > head.number + 1 or not self._is_at(record.after):
            raise _diverged()
        elif record.rewinds and not is_blank:
            source, tip_id, length = await self._locate(record.rewinds_to)
            new = replace(new, branch=source.branch.diverge(Strand(thread.pk, new.number, length)))
            change.set(length=length, tip_id=tip_id, pins=())
            change.set(mined_length=min(thread.mined_length, length))
        if max(new.fold.end, new.fold.cleared_at) > length:
            raise fields.damaged("generation", "`fold.end` is not valid")
        shown = {each: await self._names.memory(each) for each in new.block.memory_ids}
        block = replace(new.block, memory_ids=tuple(map(shown.__getitem__, new.block.memory_ids)))
        new = await measured(replace(new, block=block), self._counter, like=new)
        change.set_head(new, await self._read(messages.tokens_sent, new, length))
        outdated = {
            shown[item]: retracted
            for item, retracted in record.retracted.items()
            if item in shown and await self._agrees(shown[item], retracted)
        }
        await self._commit(change, outdated)

    async def finish(self, record: wire.EndRecord) -> None:
        """Set the thread's final fields from its `end` record, unless it is as recent already."""
        thread = self._live.thread
        given = {name: value for name, value in record.thread.items() if name in fields.AT_END}
        final = fields.thread(fields.of(thread) | given, pk=0, id="", identity="")
        if final.last_write_at <= thread.last_write_at:
            return
        if record.number != thread.head or not self._is_at(record.after):
            raise _diverged()
        change = self._live.change()
        change.set(**{name: getattr(final, name) for name in fields.AT_END})
        change.set(pins=tuple(depth for depth in final.pins if depth < thread.length))
        change.set(mined_length=min(final.mined_length, thread.length))
        await self._lock.commit(change)

    def _decoded(
        self, records: Sequence[wire.MessageRecord]
    ) -> tuple[list[Message], list[tuple[str, ...]]]:
        given = [fields.message(record.message) for record in records]
        return given, [self._names.of_message(self._live.id, message.id) for message in given]

    def _is_at(self, exported_id: str | None) -> bool:
        return self._names.is_message(self._live.thread.tip_id, self._live.id, exported_id)

    async def _generation(self, number: int) -> Generation:
        if number == self._live.head.number:
            return self._live.head
        if found := await self._read(generations.get, self._live.thread.pk, number):
            return found
        raise _diverged()

    async def _locate(self, exported_id: str | None) -> tuple[Generation, str | None, int]:
        """Find a generation that contains a message, its id here, and the length through it."""
        live = self._live
        if exported_id is None:
            return live.head, None, 0
        found = await self._read(
            transfer.stored_messages, self._names.of_message(live.id, exported_id)
        )
        for message_id, stored in found.items():
            if source := await self._read(generations.newest_holding, live.thread.pk, stored.place):
                return source, message_id, stored.place[2] + 1
        raise _diverged()

    async def _agrees(self, memory_id: str, retracted: wire.Retracted) -> bool:
        """Whether a retraction may be restored.

        A file cannot retract a memory that is active here.
        """
        memory = await self._memory_service.backend.get(memory_id)
        return not memory or memory.status != "active" or memory.text == retracted.text

    async def _commit(self, change: Change, retracted: Mapping[str, wire.Retracted]) -> None:
        rows = {
            item: each.model_dump()
            | {"current_id": await self._names.maybe_memory(each.current_id)}
            for item, each in retracted.items()
        }
        if rows:
            change.also(transfer.add_retractions, rows)
        change.set(last_write_at=change.thread.last_write_at, last_turn_at=None)
        await self._lock.commit(change)
        if rows:
            await self._memory_service.start()  # It reads the number of the last retraction again.
