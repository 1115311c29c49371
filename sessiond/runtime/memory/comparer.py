"""Finds the memory that a fact repeats or replaces, for extraction and consolidation alike."""

from collections.abc import Awaitable, Callable, Container
from typing import NamedTuple

from sessiond.core import workers
from sessiond.core.memories import Memory, TagRule, is_a_persons
from sessiond.memory import comparison
from sessiond.memory.backend import MemoryBackend
from sessiond.memory.comparison import Hint, Verdict
from sessiond.providers.types import Prompt, Reply

Ask = Callable[[Prompt], Awaitable[Reply]]

_BY_WORDS, _LEADING = 25, 400


class Match(NamedTuple):
    """A stored memory that a new one repeats or contradicts."""

    verdict: Verdict
    """`same`, or `changed`: whichever of the two was said later replaces the other."""
    memory: Memory
    is_unsure: bool = False
    """It would overrule a person, on the word of a model that cannot tell."""


class MemoryComparer:
    """Compares a memory with related ones, by their wording and by asking a model."""

    def __init__(self, backend: MemoryBackend) -> None:
        self._backend = backend
        self._can_tell: dict[str, bool] = {}
        """By model, whether it has passed the control question."""

    async def match(
        self, new: Memory, said: str, model: str, ask: Ask, skip: Container[str] = ()
    ) -> Match | None:
        """Compare `new`, which need not be stored, with the active memories that are related.

        `said` is the user's own wording, which may tell of a change that the fact does not.
        """
        known = [each for each in await self._known(new, said) if each.id not in skip]
        for hint, old in await workers.run(comparison.candidates, new, said, known):
            if hint is Hint.DUPLICATE:
                return Match("same", old)
            if hint is Hint.RELATED and self._can_tell.get(model) is False:
                break
            earlier, later = (new, old) if new.said_at < old.said_at else (old, new)
            verdict = comparison.verdict((await ask(comparison.question(earlier, later))).text)
            if hint is Hint.REPLACED and verdict == "changed":
                is_unsure = is_a_persons(earlier) and not await self._is_trusted(model, ask)
                return Match("changed", old, is_unsure)
            if hint is Hint.ELABORATED and verdict == "same":
                return Match("same", old)
            if not verdict or verdict == "both" or comparison.are_siblings(old, new):
                continue
            if await self._is_trusted(model, ask):
                return Match(verdict, old)
        return None

    async def _is_trusted(self, model: str, ask: Ask) -> bool:
        if model not in self._can_tell:
            answer = await ask(comparison.control_question())
            self._can_tell[model] = comparison.verdict(answer.text) == "both"
        return self._can_tell[model]

    async def _known(self, new: Memory, said: str) -> list[Memory]:
        """Fetch the active memories of its scope to compare with.

        They are those that share words with it, and the leading ones, which may share only a topic.
        """
        query, rule = f"{new.text}\n{said}", TagRule(scopes=frozenset({new.scope}))
        found = await self._backend.search(new.identity, query, "active", rule, _BY_WORDS)
        leading = await self._backend.top(new.identity, rule, _LEADING)
        unique = {each.id: each for each in (*(memory for memory, _ in found), *leading)}
        return [
            each
            for each in unique.values()
            if (each.identity, each.status) == (new.identity, "active") and each.id != new.id
        ]
