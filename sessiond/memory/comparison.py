"""Decides which known memories a new fact may repeat or replace, and asks a model about each.

No I/O. Small models call any two facts a change, so the words decide first. Where they suggest a
change, the model can only veto it. Where they do not, it counts only if the model also passes a
control question.
"""

import re
from collections.abc import Iterable
from enum import Enum
from typing import Literal, NamedTuple

from sessiond.core import cues
from sessiond.core.memories import Memory
from sessiond.core.secrets import mask_secrets
from sessiond.core.text import escape, one_line, shorten, without_reasoning
from sessiond.memory import topics
from sessiond.memory.similarity import content_terms, fingerprint, is_among, is_denial
from sessiond.providers.types import Prompt

Verdict = Literal["changed", "same", "both"]

_MAX_QUESTIONS = 3
"""For one new fact."""

_SYSTEM = (
    "Compare two notes about a user. Answer changed if the later one makes the earlier one out of "
    "date, same if they say the same thing, and both if both can be true."
)
_EXAMPLES = (
    ("The user lives in Oslo.", "The user has moved to Lima.", "changed"),
    ("The user has a parrot.", "The user has a hamster.", "both"),
    ("The user is a baker.", "The user works in a bakery.", "same"),
    ("The user is a baker.", "The user starts work at five.", "both"),
    ("The user teaches maths.", "The user is now a pilot.", "changed"),
)
_VERDICT = re.compile(r"\b(changed|same|both)\b")
_MAX_CHARS = 400

_ENDING = cues.any_of(
    r"""no_longer any_?more quit g[ai]ven?_up sold traded swapped switched replaced resigned retired
    left_(?:\w+_){0,4}(?:job|company|firm|position|team|band|club) stopped_\w+ing dropped_out
    moved_(?:\w+_){0,2}(?:to|from|into|house|out|away) relocated laid_off
    changed_(?:jobs?|careers?|to|how|my_mind) (?:done|finished)_being
    cancel+ed postponed rescheduled called_off died passed_away broke_up split_up divorced got_rid
    new_job ya_no dej[eo]_(?:de|el|la|mi|su) vendio? cambi[eo] renunci[eo] mud[eo] mudamos
    murio separamos nicht_mehr kein\w*_(?:\w+_)?mehr verkauft gekundigt gewechselt aufgehort
    aufgegeben (?:um)?gezogen hingeschmissen gestorben getrennt verschoben"""
)
_CORRECTION = cues.any_of(
    r"""misspoke (?:my|a)_(?:mistake|typo) mixed_(?:\w+_)?up \d+,?_not_\d+
    (?:was|got|had|told|gave|typed)_(?:\w+_){0,4}wrong
    correction i_meant instead (?:its|is|im|shes|hes)_actually now_not
    me_equivoque me_confundi corrijo en_realidad en_vez_de en_lugar_de
    vertan verwechselt korrektur sondern statt(?:dessen)?"""
)
_NEWS = cues.any_of(
    """now these_days nowadays actually new for_good ahora actualmente nuev[oa] empece
    jetzt inzwischen mittlerweile neuen?"""
)
_PAST = cues.any_of("used_to was were formerly once lived worked antes solia fruher")
_ADDITION = cues.any_of(
    r"also too(?!_\w) as_well another second tambien ademas otr[oa] auch ausserdem"
)


class Hint(Enum):
    """What the words alone say of an earlier memory and a later fact, the strongest first."""

    DUPLICATE = 0
    REPLACED = 1
    ELABORATED = 2
    """One says all that the other does."""
    RELATED = 3


class HintedMemory(NamedTuple):
    """A known memory, with what its words suggest about its relation to a new fact."""

    hint: Hint
    memory: Memory


def candidates(new: Memory, said: str, known: Iterable[Memory]) -> list[HintedMemory]:
    """Pick the memories worth comparing with a new one. `said` is what it was learned from."""
    fact, found = _Later(new.text, said), []
    for old in known:
        is_newer = old.said_at > new.said_at
        hint = _Later(old.text, "").hint(new.text) if is_newer else fact.hint(old.text)
        if hint and not (are_siblings(old, new) and hint in (Hint.REPLACED, Hint.RELATED)):
            found.append(HintedMemory(hint, old))
    found.sort(key=lambda each: (each.hint.value, -fact.closeness(each.memory.text)))
    return found[:_MAX_QUESTIONS]


def are_siblings(one: Memory, other: Memory) -> bool:
    """Whether they come from one message, so that neither can have replaced the other."""
    return not set(one.sources).isdisjoint(other.sources)


def question(earlier: Memory, later: Memory) -> Prompt:
    """Write the prompt that asks whether the later memory changes or repeats the earlier."""
    return _question(earlier.text, later.text)


def control_question() -> Prompt:
    """Return a question that tests the model. One that can compare facts answers "both"."""
    return _question("The user plays the flute.", "The user has a sister who plays tennis.")


def verdict(answer: str) -> Verdict | None:
    """Read a model's answer to `question`. Return None if it gave no verdict."""
    found = _VERDICT.search(without_reasoning(answer).lower())
    verdicts: dict[str, Verdict] = {"changed": "changed", "same": "same", "both": "both"}
    return verdicts[found[1]] if found else None


def tells_of_an_ending(fact: str) -> bool:
    said = cues.plain(fact)
    return bool(_ENDING.search(said) or _PAST.search(said))


def _question(earlier: str, later: str) -> Prompt:
    examples = tuple((_pair(first, second), verdict) for first, second, verdict in _EXAMPLES)
    return Prompt(_SYSTEM, _pair(earlier, later), examples=examples)


def _pair(earlier: str, later: str) -> str:
    first, second = (
        escape(shorten(one_line(mask_secrets(text)), _MAX_CHARS)) for text in (earlier, later)
    )
    return f"Earlier: {first}\nLater: {second}"


class _Later:
    """A new fact, with what the sentences that it came from say of a change."""

    def __init__(self, fact: str, said: str) -> None:
        both = cues.plain(f"{said}. {fact}")
        self._fact = fact
        self._terms, self._said_terms = content_terms(fact), content_terms(said)
        self._topics, self._said_topics = topics.topics(fact), topics.topics(said)
        self._people = topics.other_people(fact)
        self._is_past = bool(_PAST.search(cues.plain(fact)))
        self._has_ended = bool(_ENDING.search(both))
        self._is_correction = bool(_CORRECTION.search(both))
        self._is_news = bool(_NEWS.search(both))
        self._is_addition = bool(_ADDITION.search(both))

    def closeness(self, earlier: str) -> int:
        said = self._terms | self._said_terms
        shared = sum(is_among(term, said) for term in content_terms(earlier))
        its_topics = topics.topics(earlier)
        return shared + 2 * len(its_topics & self._topics) + len(its_topics & self._said_topics)

    def hint(self, earlier: str) -> Hint | None:
        if fingerprint(earlier) == fingerprint(self._fact):
            return Hint.DUPLICATE
        terms = content_terms(earlier)
        if terms and topics.other_people(earlier) == self._people:
            lost = {term for term in terms if not is_among(term, self._terms)}
            if self._replaces(earlier, terms, lost) if lost else self._ends(earlier, terms):
                return Hint.REPLACED
        if terms and self._terms and (terms <= self._terms or self._terms <= terms):
            return Hint.ELABORATED
        return Hint.RELATED if self.closeness(earlier) else None

    def _ends(self, earlier: str, terms: set[str]) -> bool:
        """Whether a fact that has all of the memory's words denies it or puts it in the past."""
        if tells_of_an_ending(earlier):
            return False
        if tells_of_an_ending(self._fact):
            return not topics.slots(earlier) & topics.slots(self._fact)  # Not "moved to Oslo".
        adds = self._terms - terms - content_terms("longer anymore")
        return is_denial(earlier) != is_denial(self._fact) and not adds

    def _replaces(self, earlier: str, terms: set[str], lost: set[str]) -> bool:
        """Whether the fact gives another value for what the memory says."""
        if self._is_addition or self._is_past or self._terms <= terms:
            return False
        if topics.slots(earlier) & topics.slots(self._fact):
            return True
        is_change = self._has_ended or self._is_correction
        if topics.usual_slots(earlier) & topics.usual_slots(self._fact):
            return is_change or self._is_news
        if not is_change:
            return False
        names = terms - content_terms(" ".join(self._people)) - topics.GENERAL_TERMS
        if any(is_among(name, self._said_terms) for name in names) or all(map(str.isdigit, lost)):
            return True
        # A person has several pets or allergies, so one ending says nothing of the others.
        is_swap = self._is_correction or (self._is_news and not tells_of_an_ending(self._fact))
        shared = topics.topics(earlier) & (self._topics or self._said_topics)
        return is_swap and bool(shared - {"home", "work"})
