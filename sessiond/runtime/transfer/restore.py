"""Replays the records of an export, in the order that they were first written.

A record that is already here is passed over, and one that does not follow from the thread as it
stands is refused. So a restore only ever adds, and repeating it finishes it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby

from sessiond.core.branches import Branch
from sessiond.core.errors import Conflict, InvalidParams, NotFound
from sessiond.core.generations import Generation, Prefix
from sessiond.core.memories import Memory
from sessiond.core.threads import Thread
from sessiond.core.toolsets import Toolset
from sessiond.memory.service import MemoryService
from sessiond.prompt.tokens import TokenCounter
from sessiond.protocol import transfer as wire
from sessiond.runtime.config import Config
from sessiond.runtime.ownership import ThreadOwnership
from sessiond.runtime.state.thread_cache import ThreadCache
from sessiond.runtime.tasks import Tasks
from sessiond.runtime.threads.factory import ThreadFactory
from sessiond.runtime.transfer.id_mapping import IdMapping
from sessiond.runtime.transfer.import_foreign import RUN, loading
from sessiond.runtime.transfer.pieces import PieceJoiner
from sessiond.runtime.transfer.restore_thread import ThreadRestorer
from sessiond.store.database import Database
from sessiond.store.queries import generations, messages, threads, transfer
from sessiond.transfer import fields

_NO_PREFIX = Prefix("", Toolset(), {})
"""Stands in until the first generation's record comes. A turn would replace it."""


class ExportRestorer:
    """Loads the records of sessiond's own export into an identity."""

    def __init__(
        self,
        *,
        config: Config,
        database: Database,
        counter: TokenCounter,
        ownership: ThreadOwnership,
        cache: ThreadCache,
        memory_service: MemoryService,
        factory: ThreadFactory,
        tasks: Tasks,
    ) -> None:
        self._config = config
        self._database = database
        self._counter = counter
        self._ownership = ownership
        self._cache = cache
        self._memory_service = memory_service
        self._factory = factory
        self._pieces = PieceJoiner(config, tasks)

    async def restore(self, wanted: wire.Restore) -> wire.Transferred:
        """Restore a batch of records. A thread that fails is reported, and the others go on."""
        if wanted.header.version != wire.VERSION:
            raise InvalidParams(
                f"The export is of version {wanted.header.version}, and this is {wire.VERSION}.",
                "Upgrade sessiond.",
            )
        if wanted.agent:
            self._config.agents.require_somewhere(wanted.agent)
        records = list(wanted.records)
        if wanted.piece and (joined := await self._pieces.add(wanted.piece)):
            records.append(joined)
        await self._counter.settled()
        names = IdMapping(
            self._database, self._memory_service.backend, wanted.identity, wanted.header.identity
        )
        memories = [
            await _renamed(names, fields.memory(record.memory, wanted.identity))
            for record in records
            if isinstance(record, wire.MemoryRecord)
        ]
        added = await self._memory_service.restore(memories) if memories else 0
        result = wire.Transferred(
            threads=[], memories_added=added, memories_known=len(memories) - added
        )
        rest = (record for record in records if not isinstance(record, wire.MemoryRecord))
        for source_id, group in groupby(rest, lambda record: record.thread_id):
            result.threads.append(outcome := wire.Outcome(source_id=source_id))
            try:
                await self._restore_thread(names, wanted.agent, list(group), outcome)
            except (Conflict, InvalidParams, NotFound) as error:
                outcome.error = str(error)
        return result

    async def _restore_thread(
        self,
        names: IdMapping,
        agent: str | None,
        records: Sequence[wire.OfThreadRecord],
        outcome: wire.Outcome,
    ) -> None:
        thread_id, exists = await names.thread(outcome.source_id)
        if not exists:
            if not isinstance(records[0], wire.ThreadRecord):
                raise fields.damaged("thread", "it is missing")
            await self._create(names, agent, thread_id, records[0])
        outcome.thread_id, outcome.created = thread_id, not exists
        async with loading(self._cache, self._ownership, thread_id) as lock:
            replay = ThreadRestorer(
                lock,
                names,
                outcome,
                database=self._database,
                counter=self._counter,
                memory_service=self._memory_service,
            )
            for step in _steps(records):
                if isinstance(step, list):
                    await replay.add_messages(step)
                elif isinstance(step, wire.GenerationRecord):
                    await replay.open_generation(step)
                elif isinstance(step, wire.EndRecord):
                    await replay.finish(step)

    async def _create(
        self, names: IdMapping, agent: str | None, thread_id: str, record: wire.ThreadRecord
    ) -> None:
        read = self._database.read
        given = {name: value for name, value in record.thread.items() if name not in fields.AT_END}
        thread = fields.thread(
            given | {"last_write_at": 0}, pk=0, id=thread_id, identity=names.identity
        )
        if agent:
            self._config.agents.require_for(agent, thread.app)
        # Older than any `end` record, which is how `finish` knows that there is something to do.
        thread = replace(thread, agent=agent or thread.agent, last_write_at=thread.created_at - 1)
        thread = replace(thread, allowed_tools=None)  # The file may be someone else's.
        thread = await _linked(names, thread, agent)
        if thread.external_id is not None:
            rival = await read(
                transfer.by_external_ids, thread.identity, [(thread.app, thread.external_id)]
            )
            thread = replace(thread, external_id=None) if rival else thread
        head, tools = (
            Generation(0, "start", thread.created_at, _NO_PREFIX, Branch(())),
            Toolset.of(record.tools),
        )
        if record.shares is None:
            await self._factory.store(threads.Stored(thread, tools, head))
            return
        for tip_id, stored in await names.copies(thread_id, record.shares):
            async with (
                self._ownership.claimed(stored.owner.thread_id, "wait"),
                self._cache.serialized(stored.owner.thread_id) as source,
            ):
                generation = await read(generations.newest_holding, source.thread.pk, stored.place)
                if generation:
                    length = stored.place[2] + 1
                    tokens = await read(messages.tokens, generation.branch, [range(length)])
                    thread = replace(thread, length=length, tip_id=tip_id, tokens=tokens)
                    head = replace(head, branch=generation.branch)
                    await self._factory.store(threads.Stored(thread, tools, head))
                    return
        raise NotFound("The thread that it was forked from is missing.", "Import the whole export.")


async def _renamed(names: IdMapping, memory: Memory) -> Memory:
    return replace(
        memory,
        id=await names.memory(memory.id),
        supersedes=await names.maybe_memory(memory.supersedes),
        superseded_by=await names.maybe_memory(memory.superseded_by),
    )


def _steps(
    records: Sequence[wire.OfThreadRecord],
) -> Iterator[wire.OfThreadRecord | list[wire.MessageRecord]]:
    """Yield the records, with each generation's messages gathered into runs."""
    run: list[wire.MessageRecord] = []
    for record in records:
        is_message = isinstance(record, wire.MessageRecord)
        if run and (not is_message or len(run) == RUN or vars(record)["number"] != run[0].number):
            yield run
            run = []
        if isinstance(record, wire.MessageRecord):
            run.append(record)
        else:
            yield record
    if run:
        yield run


async def _linked(names: IdMapping, thread: Thread, agent: str | None) -> Thread:
    """Give a thread its relatives' ids as they are here.

    A sub-agent with no parent here stands alone.
    """
    if thread.forked_from:
        thread = replace(thread, forked_from=(await names.thread(thread.forked_from))[0])
    if not (thread.parent_id and (assignment := thread.assignment)):
        return thread
    parent_id, exists = await names.thread(thread.parent_id)
    if not exists:
        return replace(thread, parent_id=None, assignment=None)
    assignment = assignment | {
        "root_id": (await names.thread(assignment["root_id"]))[0],
        "ancestors": [agent or each for each in assignment["ancestors"]],
    }
    return replace(thread, parent_id=parent_id, assignment=assignment)
