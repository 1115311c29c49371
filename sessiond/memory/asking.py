"""Works out what a message asks, so that recall searches for that. No I/O.

A long paste is searched by its question, each part of a two-part question by itself, and a short
follow-up together with the turn before it.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from sessiond.core import cues, statements, words
from sessiond.memory.topics import topics

_PASTE_CHARS, _END_CHARS, _QUESTION_CHARS = 600, 1500, 300
_GREETING_LINES, _GREETING_CHARS = 3, 40
_PASTE_LINES, _MOST_PARTS = 5, 3
_FOLLOW_UP_WORDS, _BEFORE_CHARS = 9, 200
_OTHER_PARTS, _TURN_BEFORE = 0.25, 0.6
"""How much their words count, beside those of the part itself."""

_CODE = re.compile(r"```.*?(?:```|\Z)", re.DOTALL)
_SENTENCE_END = re.compile(r"(?<=[.!?])\s|(?<=[。？！])")
_QUESTION_WORD = r"""(?:what|where|when|who|which|why|how|qu[eé]|cu[aá]l|d[oó]nde|cu[aá]ndo|qui[eé]n
    |c[oó]mo|was|wo|wann|wer|wie|welche[rsnm]?)"""
_NEXT_PART = re.compile(
    rf"(?<=[?？])|\b(?:and|also|y|und)\s(?={_QUESTION_WORD}(?:'?s)?\b)", re.IGNORECASE | re.VERBOSE
)
_OPENS_A_FOLLOW_UP = cues.any_of("and also what_about how_about y und et а и", before=r"^\W{0,4}")
_POINTS_BACK = cues.any_of(
    """it its he him his she her they them their that those there this_one the_other
    eso ella el_otro alli er sie es das dort он она они это там"""
)
_REQUEST = re.compile(rf"{cues.REQUEST.pattern}|\W{{0,4}}remind me\b")
_ASKS_FOR_A_FACT = cues.any_of(
    "whats? wheres? when whos? which why how que cual donde cuando quien cuanto was wo wann wer wie"
)
_ASKS_OF_ONESELF = cues.any_of(r"(?:where|what|who|when)_(?:do|did|am)_i")


class Part(NamedTuple):
    """One thing that is asked."""

    text: str
    context: str = ""
    context_weight: float = 0.0

    @property
    def whole(self) -> str:
        """What an embedder is given: a follow-up means little alone."""
        return f"{self.context} {self.text}" if self.context_weight == _TURN_BEFORE else self.text

    def term_weights(self) -> dict[str, float]:
        own = dict.fromkeys(words.query_terms(self.text), 1.0)
        others = (term for term in words.query_terms(self.context) if term not in words.CHATTER)
        return own | {term: self.context_weight for term in others if term not in own}


class Asked(NamedTuple):
    """The words of a message that ask something, and its parts. Small talk has none."""

    text: str
    parts: Sequence[Part]
    is_follow_up: bool = False


def read(message: str, before: Sequence[str] = ()) -> Asked:
    """Find what a message asks. `before` is the user's last message, and the reply to it."""
    is_a_paste = len(message) > _PASTE_CHARS or message.count("\n") >= _PASTE_LINES
    text = _question_in(message) if is_a_paste else message.strip()
    if before and _is_follow_up(text):
        said, *replies = before
        context = [_question_in(said)[:_BEFORE_CHARS], *(r[-_BEFORE_CHARS:] for r in replies[-1:])]
        alone = [Part(text)] if _may_stand_alone(text) else []
        return Asked(text, [Part(text, " ".join(context), _TURN_BEFORE), *alone], is_follow_up=True)
    pieces = [piece for piece in _NEXT_PART.split(text) if _has_a_subject(piece)]
    if len(pieces) <= 1 or len(pieces) > _MOST_PARTS:
        return Asked(text, [Part(text)] if pieces else [])
    return Asked(text, [Part(piece.strip(), text, _OTHER_PARTS) for piece in pieces])


def _has_a_subject(text: str) -> bool:
    if not words.CHATTER.issuperset(words.query_terms(text)):
        return True
    said = cues.plain(text)  # "Work" is chatter in "Did that work?", but not in "Where do I work?"
    return bool(_ASKS_OF_ONESELF.search(said) and topics(text))


def _is_follow_up(text: str) -> bool:
    if len(text.split()) > _FOLLOW_UP_WORDS:
        return False
    said = cues.plain(text)
    if _OPENS_A_FOLLOW_UP.match(said) and _has_a_subject(text):
        return True
    return bool(_POINTS_BACK.search(said) and _ASKS_FOR_A_FACT.search(said))


def _may_stand_alone(follow_up: str) -> bool:
    """Whether it may be on a new subject, which the words of the turn before would drown."""
    said = cues.plain(follow_up)
    is_of_the_last = _POINTS_BACK.search(said) and not cues.FIRST_PERSON.search(said)
    return _has_a_subject(follow_up) and not is_of_the_last


def _question_in(message: str) -> str:
    """Pick out what a person typed around a paste: a short passage at either end that asks."""
    prose = (
        _CODE.sub("\n", message[: 50 * _END_CHARS]) if len(message) < 50 * _END_CHARS else message
    )
    first = _past_greetings(prose[:_END_CHARS].splitlines())
    last = _past_greetings(prose[-_END_CHARS:].splitlines()[::-1])
    ends = [
        first if len(first) <= _QUESTION_CHARS else _SENTENCE_END.split(first)[0],
        last if len(last) <= _QUESTION_CHARS else " ".join(_SENTENCE_END.split(last)[-2:]),
    ]
    asking = [each for each in dict.fromkeys(ends) if _asks(each) and _has_a_subject(each)]
    # "Can you check this log?" only hands the paste over, if something else is asked too.
    specific = [each for each in asking if not cues.DEMONSTRATIVE.search(cues.plain(each))]
    return " ".join(specific or asking) or words.query_ends(message)


def _past_greetings(lines: Sequence[str]) -> str:
    """Return the first line that is more than a greeting, thanks or a signature."""
    for line in list(filter(None, map(str.strip, lines)))[: _GREETING_LINES + 1]:
        if len(line) > _GREETING_CHARS or (_asks(line) and _has_a_subject(line)):
            return line
    return ""


def _asks(line: str) -> bool:
    sentences = filter(None, _SENTENCE_END.split(line)) if len(line) <= 2 * _QUESTION_CHARS else ()
    return any(statements.is_question(s) or _REQUEST.match(cues.plain(s)) for s in sentences)
