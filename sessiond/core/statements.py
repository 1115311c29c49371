"""Finds the sentences in which a user speaks for themselves. No I/O.

Models take any "I" for the user, so code first sets apart what is not theirs: quotations, code, a
text handed over for translating or summarizing, a supposition, and the lines of a role-play.

No list of words knows every way to carry on with one of those. So the statements that follow one
are doubtful, until the user says thanks or asks something else.
"""

import re
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from sessiond.core import cues, words
from sessiond.core.messages import Message
from sessiond.core.text import one_line

Kind = Literal["rule", "personal", "remark", "request", "chatter"]
"""A *personal* sentence is in the first person. A *remark* is any other statement, and a *request*
is a question or an order that says nothing of its author."""
_Frame = Literal["role-play", "texts", "maybe role-play", "maybe texts"]
"""What the user's messages are taken to be for now, if not their own words."""

FRAME_MESSAGES = 20
"""A role-play, or a run of texts to work on, is taken to be over after this many of the user's
messages, or after a pause."""
_FRAME_PAUSE_MS = 3_600_000
_PASTE_CHARS, _END_CHARS = 3000, 500

_SET_APART = re.compile(r"```.*?(?:```|\Z)|^[ \t]*>[^\n]*|\{[^{}]*\}", re.DOTALL | re.MULTILINE)
_QUOTED = re.compile(
    r"""["“„«「][^"“„«「”»」]*["”“»」]|(?<!\w)['‘](?:[^'‘’\n]|(?<=\w)['’](?=\w)){1,400}['’](?!\w)"""
)
_NAME_WORDS = 2
"""A quotation this short is a name or a title, and stays in its sentence."""
_LEAD_IN_END = re.compile(r":\s|：|\n")
_SENTENCE_END = re.compile(
    r"(?<=[.!?])(?<!\b[A-Z][a-z]\.)(?<!\b\d\.)(?<!\b\d\d\.)\s+|(?<=[。！？])|\n"
)


class Sentence(NamedTuple):
    """One sentence in which the user speaks for themselves, and its kind."""

    text: str
    kind: Kind
    is_doubtful: bool = False
    """It may carry on a text, a story, a game, or a supposition in the same message."""


def own_sentences(messages: Iterable[Message]) -> dict[int, list[Sentence]]:
    """The user's own sentences in each human message, by its depth."""
    found: dict[int, list[Sentence]] = {}
    frame: _Frame | None = None
    left = last_at = 0
    for message in (each for each in messages if each.author == "human"):
        if not left or message.created_at - last_at > _FRAME_PAUSE_MS:
            frame = None
        found[message.depth], after = _read(message.text, frame)
        left = left - 1 if after == frame else FRAME_MESSAGES
        frame, last_at = after, message.created_at
    return found


def kind_of(sentence: str) -> Kind:
    said = cues.plain(sentence)
    if cues.RULE.search(said):
        return "rule"
    if words.CHATTER.issuperset(words.terms(sentence)):
        return "chatter"
    if cues.FIRST_PERSON.search(said) or cues.FIRST_PERSON_UNSPACED.search(said):
        return "personal"
    is_order = cues.REQUEST.match(said) or cues.TEXT_TASK.search(said)
    return "request" if is_order or is_question(sentence) else "remark"


def is_question(sentence: str) -> bool:
    return sentence.rstrip().endswith(("?", "？")) or bool(
        cues.QUESTION.match(cues.plain(sentence)) and not sentence.endswith((".", "!"))
    )


def _read(text: str, frame: _Frame | None) -> tuple[list[Sentence], _Frame | None]:
    """Find a message's own sentences, and the frame that applies after it."""
    own, is_supposing = [], False
    lead_in, has_payload = _without_payload(text)
    if frame == "maybe texts" and _moves_on(lead_in):
        frame = None
    for sentence in _split(lead_in):
        said = cues.plain(sentence)
        if frame and _ends(frame, said):
            frame = None
        if frame in ("role-play", "texts"):
            continue
        kind, is_doubtful = kind_of(sentence), is_supposing or frame is not None
        if cues.HYPOTHESIS.search(said):
            is_supposing = True
        elif cues.ROLE_PLAY.search(said) and not cues.BACK_TO_REALITY.search(said):
            frame = "role-play"
        elif cues.FICTION.search(said) and kind == "request":
            own.append(Sentence(sentence, "request"))
            frame = frame or "maybe texts"
            break
        elif not has_payload and cues.TEXT_TASK.search(said) and kind != "rule":
            own.append(Sentence(sentence, "request"))  # The text may be in it, unmarked.
            frame = frame or "maybe texts"
        else:
            if cues.CASTING.search(said):
                frame, is_doubtful = "maybe role-play", True
            elif kind == "request" and cues.STORY.search(said):
                frame = frame or "maybe texts"
            own.append(Sentence(sentence, kind, is_doubtful))
    said = cues.plain(lead_in)
    if frame in (None, "maybe texts") and cues.TEXT_TASK.search(said):
        if not has_payload and cues.MORE_TO_COME.search(said):
            return [s for s in own if not cues.MORE_TO_COME.search(cues.plain(s.text))], "texts"
        return own, "maybe texts"
    return own, frame


def _ends(frame: _Frame, said: str) -> bool:
    """Whether a sentence leaves a frame. Thanks end work on texts, but may be a line in a play."""
    is_done = frame in ("texts", "maybe texts") and cues.DONE_WITH_TEXTS.match(said)
    return bool(is_done or cues.BACK_TO_REALITY.search(said))


def _moves_on(text: str) -> bool:
    """Whether a message accepts the last reply, or asks for something. A paste does not count."""
    if cues.ACCEPTANCE.match(cues.plain(text)):
        return True
    sentences = _split(text.partition("\n\n")[0])
    return any(is_question(each) or cues.REQUEST.match(cues.plain(each)) for each in sentences)


def _without_payload(text: str) -> tuple[str, bool]:
    """A message less the text that it quotes or hands over, and whether there was any."""
    whole = text = text.strip()
    if len(text) > _PASTE_CHARS:  # Nobody types this much. People ask before a paste, or after.
        opening, ending = text[:_END_CHARS].split("\n"), text[-_END_CHARS:].split("\n")
        text = "\n".join(opening[:-1][:1] + ending[1:][-1:])
    text = _SET_APART.sub("\n", text)
    text = _QUOTED.sub(lambda it: it[0] if len(it[0].split()) <= _NAME_WORDS else "…", text).strip()
    start = 0
    for end in _LEAD_IN_END.finditer(text):
        if _hands_over(text[start : end.start()]):
            return text[: end.start()], True
        start = end.end()
    before, _, last = text.rpartition("\n")
    if before and cues.TEXT_TASK.search(cues.plain(last)):
        return last, True
    return text, text != whole


def _hands_over(lead_in: str) -> bool:
    """Whether what follows these words, after a colon or on a new line, is a text to work on."""
    said = cues.plain(lead_in)
    if cues.TEXT_TASK.search(said) or cues.FICTION.search(said):
        return True
    if any(cue.search(said[-40:]) for cue in (cues.POINTER, cues.ATTRIBUTION)):
        return True
    last = _SENTENCE_END.split(lead_in.strip())[-1]
    said = cues.plain(last)
    is_order = is_question(last) or cues.REQUEST.match(said)
    return bool(is_order and cues.DEMONSTRATIVE.search(said) and not cues.TO_REMEMBER.search(said))


def _split(text: str) -> Iterator[str]:
    return filter(None, map(one_line, _SENTENCE_END.split(text)))
