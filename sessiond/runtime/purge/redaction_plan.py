"""Works out all that a redaction changes for one identity. Nothing here writes."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from sessiond.compaction import user_words
from sessiond.compaction.ledger import identifiers
from sessiond.core import workers
from sessiond.core.branches import Branch
from sessiond.core.generations import Fold, Generation, Quote
from sessiond.core.memories import Memory, scoped_tags
from sessiond.core.messages import Message
from sessiond.core.redaction import MASK, Redaction
from sessiond.core.text import fence, windows
from sessiond.core.threads import Thread
from sessiond.memory.block import without
from sessiond.memory.service import MemoryService
from sessiond.store.database import Database
from sessiond.store.purge import redaction as rows
from sessiond.store.queries import threads, turns

_IDENTIFIERS = re.compile(r"(?<=<identifiers>\n).*(?=\n</identifiers>)")
_LONGEST_IDENTIFIER = 400
_KINDS = {"steers": "turns", "tool_calls": "turns", "retractions": "notes"}


@dataclass
class RedactionPlan:
    """The threads, messages, generations, memories and rows that a redaction changes."""

    redaction: Redaction
    threads: dict[int, str] = field(default_factory=dict)
    """The id of each thread that is touched, by its pk."""
    holders: set[int] = field(default_factory=set)
    """Those with a changed message on one of their branches."""
    messages: list[rows.Placed] = field(default_factory=list)
    """As they will be, but with the sizes that they had."""
    generations: dict[tuple[int, int], Generation] = field(default_factory=dict)
    memories: list[str] = field(default_factory=list)
    edits: list[rows.RowEdit] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=Counter)
    target_at: tuple[int, int, int] | None = None
    lost_words: set[str] = field(default_factory=set)
    """The identifiers that only the removed text gave to the identifier ledger."""
    erased_ids: set[str] = field(default_factory=set)
    removed_attachments: list[str] = field(default_factory=list)
    unchecked_attachments: list[str] = field(default_factory=list)

    def summarizes_target(self, generation: Generation) -> bool:
        """Whether a generation has folded the message that is being removed."""
        at = self.target_at
        return bool(at and at[2] < generation.fold.end and generation.branch.holds(*at))

    def fold(self, fold: Fold, branch: Branch, drop_summary: bool = False) -> Fold:
        """Redact a fold.

        A summary that is dropped is owed again, should a rewind come back to it.
        """
        mask = self.redaction.text
        if fold.quotes:
            fold = user_words.with_quotes(fold, self._quotes(fold, branch))

        def stays(word: str) -> bool:
            return word not in self.lost_words and mask(word) == word

        summary = MASK if drop_summary and fold.summary else mask(fold.summary)
        digest = fold.digest.replace(fence("summary", fold.summary), fence("summary", summary))
        digest = _IDENTIFIERS.sub(lambda line: " ".join(filter(stays, line[0].split(" "))), digest)
        changed = {each.place[2] for each in self.messages if branch.holds(*each.place)}
        stubs = (  # A message that changes is sent whole again, until the next clearing.
            stub
            for stub in fold.stubs
            if stub.depth not in changed
            and all(mask(text) == text for text in (stub.text, *stub.arguments))
        )
        return replace(
            fold,
            stubs=tuple(stubs),
            summary=summary,
            digest=mask(digest),
            ledger={word: use for word, use in fold.ledger.items() if stays(word)},
            owed_from=0 if drop_summary and fold.summary else fold.owed_from,
        )

    def _quotes(self, fold: Fold, branch: Branch) -> Iterator[Quote]:
        changed = {each.place[2]: each for each in self.messages if branch.holds(*each.place)}
        for quote in fold.quotes:
            if (placed := changed.get(quote.depth)) is None:
                yield replace(quote, text=self.redaction.text(quote.text))
            elif placed.place != self.target_at:
                yield user_words.requoted(quote, placed.message.text)

    def generation(self, old: Generation) -> Generation:
        """Redact a generation's prefix, memory block and fold."""
        redaction, block = self.redaction, old.block
        if self.erased_ids.intersection(block.memory_ids):
            block = without(block, self.erased_ids)
        lines = (
            f"- {redaction.text(line[2:])}" if line.startswith("- ") else line
            for line in block.text.split("\n")
        )
        prefix = replace(
            old.prefix,
            tools=redaction.tools(old.prefix.tools),
            instructions=redaction.value(old.prefix.instructions, ()),
        )
        return replace(
            old,
            prefix=prefix,
            block=replace(block, text="\n".join(lines)),
            fold=self.fold(old.fold, old.branch, self.summarizes_target(old)),
        )

    def thread_values(self, thread: Thread) -> dict[str, Any]:
        """Return the new values of the fields in a thread's own record that change."""
        redaction, title = self.redaction, thread.title
        new_title = title and redaction.title(title, thread.pk in self.holders)
        # An import keeps the title that it was given there too.
        metadata = thread.metadata and {
            key: redaction.title(value, thread.pk in self.holders) if type(value) is str else value
            for key, value in thread.metadata.items()
        }
        new = {"title": new_title, "metadata": redaction.value(metadata)}
        if redaction.value(thread.external_id) != thread.external_id:
            new["external_id"] = None
        if thread.instructions:
            new["instructions"] = redaction.text(thread.instructions)
        if thread.options:
            new["options"] = redaction.options(thread.options)
        if task := thread.assignment:
            schema = redaction.value(task["output_schema"], ("type", "required", "pattern"))
            new["assignment"] = task | {"output_schema": schema}
        return {name: value for name, value in new.items() if value != getattr(thread, name)}


def learned_from(memories: Sequence[Memory], message_id: str) -> list[Memory]:
    return [m for m in memories if any(source.message_id == message_id for source in m.sources)]


def wordings(memories: Sequence[Memory]) -> set[str]:
    """Collect every text that these memories have had."""
    return {m.text for m in memories} | {each.text for m in memories for each in m.revisions}


def erased(memory: Memory) -> Memory:
    """Return a memory as forgotten, with its text, tags and revisions removed."""
    return replace(memory, text=MASK, status="forgotten", pinned=False, tags=(), revisions=())


def redacted(redaction: Redaction, memory: Memory) -> Memory:
    """Mask the text in a memory, or erase one that was learned from the removed message."""
    if redaction.target and learned_from([memory], redaction.target.id):
        return erased(memory)
    return replace(
        memory,
        text=redaction.text(memory.text),
        tags=scoped_tags(redaction.value(scoped_tags(memory.tags, None)), memory.scope),
        revisions=tuple(replace(each, text=redaction.text(each.text)) for each in memory.revisions),
    )


async def search(
    database: Database,
    memory_service: MemoryService,
    identity: str,
    redaction: Redaction,
    sharing: Collection[int] = (),
) -> RedactionPlan:
    """Find all that a redaction changes for an identity.

    The threads of `sharing` count as touched, whatever they contain.
    """
    found, read, in_thread = RedactionPlan(redaction), database.read, workers.run
    memories = await memory_service.all(identity)
    learned = learned_from(memories, redaction.target.id) if redaction.target else []
    found.erased_ids = {memory.id for memory in learned}
    found.memories = await in_thread(
        lambda: [m.id for m in memories if redacted(redaction, m) != m]
    )
    finder = rows.RowFinder(database, identity, redaction)
    async for candidates in finder.messages():
        await in_thread(_take_messages, found, candidates)
    found.holders = await read(rows.holders, [each.place for each in found.messages])

    async for generations in finder.generations(found.erased_ids, found.holders):
        await in_thread(_take_generations, found, generations)

    found.edits = await finder.edits()
    own_ids = {memory.id for memory in memories}
    found.edits += await finder.retractions(own_ids, wordings(learned))
    quoted = {*found.memories, *(each.message.id for each in found.messages)}
    noted = await finder.notes(quoted)
    pending = await finder.pending_summaries()

    own = await read(threads.of_identity, identity)
    described = await in_thread(lambda: {each.pk for each in own if found.thread_values(each)})
    for thread_id in await finder.threads_with_tools():
        stored = await read(threads.load, thread_id)
        if stored and redaction.tools(stored.tools) != stored.tools:
            described.add(stored.thread.pk)

    unfinished = await read(turns.unfinished_of, identity)  # A text may span a draft's pieces.
    drafts = await in_thread(
        lambda: {turn.thread_id for turn in unfinished if redaction.text(turn.text) != turn.text}
    )

    touched = {*found.holders, *described, *noted, *pending, *sharing}
    touched.update(thread.pk for thread in own if thread.id in drafts)
    touched.update(pk for pk, _ in found.generations)
    touched.update(edit.thread_pk for edit in found.edits if edit.thread_pk)
    found.threads = {thread.pk: thread.id for thread in own if thread.pk in touched}
    found.counts += Counter(
        messages=len(found.messages),
        generations=len(found.generations) + len(pending),
        memories=len(found.memories),
        notes=len(noted),
        details=len(described),
    )
    found.counts.update(_KINDS.get(edit.table, edit.table) for edit in found.edits)
    return found


def _take_messages(found: RedactionPlan, candidates: Sequence[rows.Placed]) -> None:
    target = found.redaction.target
    for placed in candidates:
        old = placed.message
        if target and old.id == target.id:
            found.target_at = placed.place
        elif found.redaction.check.texts:
            for name, is_removed in found.redaction.unmaskable(old):
                listed = found.removed_attachments if is_removed else found.unchecked_attachments
                listed.append(f"{name} in {old.id}")
        if (new := found.redaction.message(old)) != old:
            found.messages.append(placed._replace(message=new))
            found.lost_words |= _identifiers(old) - _identifiers(new)


def _identifiers(message: Message) -> set[str]:
    pieces = windows(message.whole_text, _LONGEST_IDENTIFIER)
    return {word for piece in pieces for word in identifiers(piece)}


def _take_generations(found: RedactionPlan, candidates: dict[tuple[int, int], Generation]) -> None:
    for key, old in candidates.items():
        if (new := found.generation(old)) != old:
            found.generations[key] = new
