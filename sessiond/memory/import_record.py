"""Reads an exported memory back in."""

from dataclasses import replace

from sessiond.core import jsontext
from sessiond.core.clock import to_instant
from sessiond.core.memories import Memory, Revision, Source, scoped_tags
from sessiond.memory.service import MemoryService
from sessiond.protocol.params import ImportedMemory


def from_record(
    memory_service: MemoryService, record: ImportedMemory, identity: str | None
) -> Memory:
    """Build a memory from an imported record.

    A record with no id is a person's own new memory. One that changes identity gets a new id, the
    same each time, and loses its sources, which are another identity's messages.
    """
    own = record.identity or "default"
    target = identity or own

    def moved(memory_id: str | None) -> str | None:
        if memory_id is None or target == own:
            return memory_id
        return f"mem_{jsontext.fingerprint([target, memory_id])[:16]}"

    plain = record.model_dump(include={"kind", "status", "author", "confidence", "tags", "pinned"})
    fresh = memory_service.new(target, record.text, scope=record.scope, **plain)
    said = record.said_at or record.created_at
    noted_on = record.noted_on or (said and said.date())
    return replace(
        fresh,
        id=moved(record.memory_id) or fresh.id,
        tags=scoped_tags(record.tags, record.scope) if record.memory_id else fresh.tags,
        created_at=to_instant(record.created_at) if record.created_at else fresh.created_at,
        said_at=to_instant(said) if said else fresh.said_at,
        noted_on=noted_on.isoformat() if noted_on else fresh.noted_on,
        supersedes=moved(record.supersedes),
        superseded_by=moved(record.superseded_by),
        sources=tuple(Source(s.message_id, s.thread_id) for s in record.sources if target == own),
        revisions=tuple(
            Revision(to_instant(r.at), r.action, r.author, r.text, r.confidence)
            for r in record.revisions
        ),
    )
