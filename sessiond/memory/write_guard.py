"""Keeps a model from bringing back what a person has forgotten, replaced or corrected."""

from collections.abc import Sequence

from sessiond.core import words
from sessiond.core.errors import Conflict
from sessiond.core.memories import Memory, MemoryStatus, TagRule
from sessiond.memory.backend import MemoryBackend
from sessiond.memory.similarity import content_terms, overlaps, restates
from sessiond.memory.topics import topics
from sessiond.store.database import Database
from sessiond.store.queries import retractions

_CANDIDATES = 20


def out_of_date() -> Conflict:
    return Conflict("The user has said otherwise since.", "The newer memory stands.")


async def vet(new: Memory, backend: MemoryBackend, database: Database) -> None:
    """Raise `Conflict` if `new` would bring back what was forgotten, replaced or corrected."""

    async def similar(status: MemoryStatus) -> list[Memory]:
        # What was forgotten outside of any scope stays forgotten in all of them.
        rule = TagRule(
            scopes=frozenset({new.scope, None} if status == "forgotten" else {new.scope})
        )
        found = await backend.search(new.identity, new.text, status, rule, _CANDIDATES)
        twins = await backend.find(new.identity, new.key)
        return [
            *(memory for memory, _ in found),
            *(twin for twin in twins if twin.status == status and rule.admits(twin)),
        ]

    marks = await database.read(retractions.of, [source.message_id for source in new.sources])
    from_forgotten_source = any(mark.current_id is None for mark in marks)
    if from_forgotten_source or any(_revives(new, old) for old in await similar("forgotten")):
        raise Conflict("The user asked for that to be forgotten.", "Only they can add it again.")
    for old in await similar("superseded"):
        successor = await backend.get(old.superseded_by or "")
        if successor and new.said_at < successor.said_at and _said_by(old, new):
            raise out_of_date()
    for edited in await similar("active"):
        is_former_text = _said_by(edited, new) and not restates(edited.text, new.text)
        if is_former_text and new.said_at < edited.said_at:
            raise out_of_date()


def is_forgotten(text: str, said_at: int, forgotten: Sequence[Memory]) -> bool:
    """Whether a message states one of these memories, and was sent before it was forgotten."""
    said = set(words.terms(text))
    return any(
        _states(text, said, wording)
        for memory in forgotten
        if said_at <= _forgotten_at(memory)
        for wording in _wordings(memory)
    )


def _states(text: str, said: set[str], memory: str) -> bool:
    """Whether a text states a memory.

    One word is not enough where it has a topic: "the Porto train" is not "lives in Porto".
    """
    claim = content_terms(memory)
    if not claim or len(claim & said) < 0.75 * len(claim):
        return False
    return len(claim) > 1 or not (about := topics(memory)) or bool(about & topics(text))


def _forgotten_at(memory: Memory) -> int:
    return max((revision.at for revision in memory.revisions), default=0)


def _wordings(memory: Memory) -> set[str]:
    return {memory.text, *(revision.text for revision in memory.revisions)}


def _said_by(old: Memory, new: Memory) -> bool:
    return any(restates(text, new.text) for text in _wordings(old))


def _revives(new: Memory, forgotten: Memory) -> bool:
    """Whether a new memory would bring back a forgotten one.

    Of what was said before the forgetting, anything like it is refused. What the user has said
    since is refused only if it is the same, so that forgetting a dog hides no allergy to dogs.
    """
    if new.said_at <= _forgotten_at(forgotten):
        return any(overlaps(text, new.text) for text in _wordings(forgotten))
    return _said_by(forgotten, new)
