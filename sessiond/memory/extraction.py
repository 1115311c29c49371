"""Asks a model what one message says of the user, and checks its answer against that message.

No I/O. The model is shown only the user's own sentences, and answers in plain lines. All else is
worked out here, so a fact's source, kind and confidence are never the model's claim.
"""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from sessiond.core import cues, statements, words
from sessiond.core.memories import MemoryKind
from sessiond.core.messages import Message
from sessiond.core.secrets import MASK, mask_secrets
from sessiond.core.text import clean, escape, one_line, without_reasoning
from sessiond.memory import languages, topics
from sessiond.memory.similarity import content_terms, is_among, is_denial, support
from sessiond.providers.types import Prompt, Reply

_PIECE_CHARS = 600
"""The most that one question holds of a message. A longer message takes several."""
_MAX_FACTS, _MAX_FACT_CHARS = 12, 300
_SHORT_ANSWER_WORDS = 8
_SUPPORTED, _DOUBTFUL = 0.6, 0.3
"""The share of a fact's words that the user used. Between the two, it waits for review."""

_MARKER = re.compile(r"^\s*(?:[-*•]+|\d{1,2}[.)])\s*|\*\*")
_NOTHING = cues.any_of(
    "none nothing nada ningun\\w* nichts keine n/a no_(?:\\w+_){0,2}facts?", before=r"^\W*"
)
_CLAIM = cues.any_of("ive_got i_have i_am im mine thats_me")
_PASSING = cues.any_of(
    r"""today tonight this_(?:morning|afternoon|evening) right_now is_feeling feels_better
    is_(?:too_|so_)?(?:tired|sleepy|hungry|bored) wants_to_know wonder(?:s|ing) ask(?:s|ed|ing)
    needs_help thank(?:s|ed|ful) cant_come is_going_to_get
    hoy esta_noche ahora_mismo quiere_saber pregunta heute gerade fragt mochte_wissen"""
)
_ERRAND = cues.any_of(
    r"""(?:has|needs|wants|is_trying|would_like)_to (?:wants|needs)_an? looking_for
    tiene_que necesita busca muss braucht"""
)
_HABIT = cues.any_of("every always daily avoid never cada siempre evitar jeden? immer meiden")
_AGAINST = cues.any_of(
    r"""avoid\w* dislikes? hates? allerg\w+ intoleran\w+ without free unable instead stopped quit
    g[ai]ven?_up evita odia sin meidet hasst ohne"""
)
_CLAUSE_END = re.compile(r"[,;.!?]| (?:but|and|so|pero|y|aber|und) ")
_DENIED_WORDS = 4
"""How far after a "not" its reach is taken to be."""


class Unusable(Exception):
    """The answer held neither a fact that the user stated nor a plain "none"."""


class Excerpt(NamedTuple):
    """Some of the user's own sentences, from one message."""

    source: Message
    sentences: tuple[statements.Sentence, ...]
    asked: str = ""
    """The assistant's question, if they are a short answer to one."""

    @property
    def text(self) -> str:
        return " ".join(sentence.text for sentence in self.sentences)


@dataclass(frozen=True)
class Fact:
    """A statement about the user that was extracted, and checked against their words."""

    text: str
    kind: MemoryKind
    confidence: float
    is_doubtful: bool
    """It may not be what the user meant, or may not last, so a person should look at it."""


def excerpts(messages: Sequence[Message], first_depth: int) -> list[Excerpt]:
    """Pick what is worth a question. Messages before `first_depth` are only read for context."""
    # Masked while whole, since a piece of a key is not known for one.
    messages = [
        replace(m, text="" if m.author == "tool" else mask_secrets(m.text)) for m in messages
    ]
    own, found = statements.own_sentences(messages), []
    for before, message in zip([None, *messages], messages, strict=False):
        if message.depth >= first_depth and (sentences := own.get(message.depth)):
            asked = _question_before(before, message)
            wanted = [
                sentence
                for at, sentence in enumerate(sentences)
                if _may_hold_a_fact(sentence, bool(asked))
                or _is_claimed(sentences[at : at + 2])
                or (at and _is_claimed(sentences[at - 1 : at + 1]))
            ]
            found += [Excerpt(message, piece, asked) for piece in _pieces(wanted)]
    return found


def question(excerpt: Excerpt, language: languages.Language) -> Prompt:
    """Write the prompt that asks a model for the facts in one excerpt."""

    def shown(text: str) -> str:
        return f'{language.label}: "{escape(text)}"'

    asked = f"({escape(excerpt.asked)}) " if excerpt.asked else ""
    examples = tuple((shown(said), noted) for said, noted in language.examples)
    return Prompt(language.instruction, shown(asked + excerpt.text), examples=examples)


def facts(reply: Reply, excerpt: Excerpt) -> list[Fact]:
    """Read the facts out of a reply. Raise Unusable if it is not a list of the user's facts."""
    lines = _lines(without_reasoning(reply.text), reply.cut_off)
    if not lines or reply.refused:
        raise Unusable
    proposed = [line for line in lines if not _NOTHING.match(cues.plain(line))]
    checked = [fact for line in proposed if (fact := _checked(line, excerpt))]
    if len(proposed) == len(lines) and not checked:
        raise Unusable
    lasting = [fact for fact in checked if _lasts(fact)]
    return [fact for fact in lasting if not any(_covers(other, fact) for other in lasting)]


def _question_before(before: Message | None, message: Message) -> str:
    """Find what a short answer answers. "Porto" is a fact only after "Where do you live?"."""
    is_short = len(message.text[:200].split()) <= _SHORT_ANSWER_WORDS and len(message.text) < 200
    if not (is_short and before and before.author == "model" and before.text.endswith("?")):
        return ""
    asked = one_line(re.split(r"[.!\n]\s", before.text[-200:])[-1])
    return asked if topics.topics(asked) else ""


def _may_hold_a_fact(sentence: statements.Sentence, is_answer: bool) -> bool:
    if sentence.kind != "remark":
        return sentence.kind in ("rule", "personal")
    return is_answer or len(set(words.terms(sentence.text)) - words.CHATTER) >= 2


def _is_claimed(pair: Sequence[statements.Sentence]) -> bool:
    """Whether two sentences state one fact: "Is asthma listed there? That's what I have"."""
    if [sentence.kind for sentence in pair] != ["request", "chatter"]:
        return False
    return bool(_CLAIM.search(cues.plain(pair[1].text)))


def _pieces(sentences: Sequence[statements.Sentence]) -> Iterator[tuple[statements.Sentence, ...]]:
    piece: list[statements.Sentence] = []
    for sentence in sentences:
        if piece and sum(len(each.text) for each in (*piece, sentence)) > _PIECE_CHARS:
            yield tuple(piece)
            piece = []
        piece.append(sentence)
    if piece:
        yield tuple(piece)


def _lines(answer: str, cut_off: bool) -> list[str]:
    """Split an answer into its distinct lines, without list markers.

    Some models answer in JSON whatever they are asked. Of each object, only its text counts.
    """
    answer = re.sub(r"```\w*", "", answer).strip()
    lines = answer.split("\n")[: -1 if cut_off else None]
    if answer.startswith(("{", "[")):
        lines = []
        with suppress(ValueError, RecursionError):
            lines = list(_texts(json.loads(answer))) or ["none"]
    plain = (one_line(clean(_MARKER.sub("", line))) for line in lines)
    return list(dict.fromkeys(line for line in plain if line and line[-1] != ":"))[:_MAX_FACTS]


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list):
        for item in value:
            yield from _texts(item)
    elif isinstance(value, dict):
        named = [value[key] for key in ("text", "fact", "memory") if key in value]
        yield from _texts(named[:1] or [each for each in value.values() if isinstance(each, list)])


def _checked(text: str, excerpt: Excerpt) -> Fact | None:
    """Make a fact of a line. Return None unless it is about the user, and rests on their words."""
    if len(text) > _MAX_FACT_CHARS or MASK in mask_secrets(text) or text.endswith(("?", "!")):
        return None
    claim, said = content_terms(text), set(words.terms(excerpt.text))
    if not support(claim, said):
        is_translated = languages.is_translation(text, excerpt.text)
        return Fact(text, "belief", 0.5, True) if claim and is_translated else None
    said.update(words.terms(excerpt.asked))
    # A word that only names the topic is no invention: "a keto diet", for "I eat keto".
    said.update(words.terms(" ".join(topics.topics(f"{excerpt.asked} {excerpt.text}"))))
    share = support(claim, said)
    invents = any(not is_among(term, said) for term in names_and_numbers(text))
    if share < _DOUBTFUL or languages.is_a_reply(text):
        return None
    source = max(excerpt.sentences, key=lambda each: support(claim, words.terms(each.text)))
    is_rule = source.kind == "rule"
    is_flipped = _is_flipped(text, claim, excerpt.text)
    may_pass = _is_errand(text) and not is_rule
    if share < _SUPPORTED or invents or is_flipped or may_pass or source.is_doubtful:
        return Fact(text, "learning" if is_rule else "belief", 0.5, True)
    confidence = 0.8 if is_rule or topics.topics(text) else 0.7
    return Fact(text, "learning" if is_rule else "belief", confidence, False)


def _is_flipped(fact: str, claim: set[str], said: str) -> bool:
    """Whether the fact denies what the user stated, or states what they denied."""
    if is_denial(fact) or _AGAINST.search(cues.plain(fact)):
        return is_denial(fact) and not (is_denial(said) or _AGAINST.search(cues.plain(said)))
    for clause in map(str.split, _CLAUSE_END.split(said)):
        for at in (at for at, word in enumerate(clause) if is_denial(word)):
            if support(claim, words.terms(" ".join(clause[at + 1 :][:_DENIED_WORDS]))) > 0.5:
                return True
    return False


def _is_errand(fact: str) -> bool:
    """Whether it may be a need of the moment. "Needs a wheelchair" reads like "Needs a recipe"."""
    said = cues.plain(fact)
    return bool(_ERRAND.search(said)) and not (_HABIT.search(said) or topics.topics(said))


def _covers(one: Fact, other: Fact) -> bool:
    """Whether `one` says all that `other` does, of the same people, and more."""
    is_fuller = set(words.terms(other.text)) < set(words.terms(one.text))
    same_people = topics.other_people(one.text) == topics.other_people(other.text)
    return is_fuller and same_people and not one.is_doubtful


def names_and_numbers(text: str) -> set[str]:
    """Find the words, after the first, that begin with a capital or a digit."""
    marked = (word for word in text.split()[1:] if word[0].isupper() or word[0].isdigit())
    return content_terms(" ".join(marked))


def _lasts(fact: Fact) -> bool:
    said = cues.plain(fact.text)
    is_passing = _PASSING.search(said) and not _HABIT.search(said)
    return fact.kind == "learning" or not (is_passing or content_terms(said) <= words.CHATTER)
