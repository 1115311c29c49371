"""Decides once for each message whether it gets a recall note, and how long a one. No I/O.

It is a logistic model over how the message is put and how well the history answers it.
"""

import math
import re
from typing import NamedTuple

from sessiond.core import cues, languages, scripts, statements, words
from sessiond.memory import weights
from sessiond.memory.asking import Asked

_OWN = cues.any_of(
    r"""my our we mis? nuestr\w+ mein\w{0,2} unser\w{0,2} mon ma mes notre meu minha mi[oa] mijn
    мо(?:[йяеию]|ей|его|их) наш\w{0,3} benim μου שלי"""
)
_BELONGING = re.compile(rf"{_OWN.pattern} (\w{{1,40}})")
_OWN_AS_WRITTEN = re.compile("我|私|僕|내 |우리|ของฉัน|ของผม|मेर[ाीे]")
_ASKS_AS_WRITTEN = re.compile(r"[؟吗呢]|(?:か|ไหม|อะไร|ไหน)\W?$")
_UNSPACED = re.compile(f"[{scripts.UNSPACED}]")
_NOT_LATIN = re.compile(r"[^\W\x00-\u024f]")
_PAST = cues.any_of(
    r"""did was were had (?:have|has)_(?:i|we) (?:am|do)_i ive i_\w+ed ago yesterday earlier again
    last_(?:time|week|month|year) previous\w* remind remember recall told said mentioned
    fue era recuerda\w* dije war hatte habe_ich nochmal erinner\w+ напомни был[аио]?"""
)
_CITES_A_TALK = cues.any_of(
    r"""(?:you|i)_(?:told|said|mentioned|recommended|suggested|gave) remind_me do_you_remember
    did_(?:you|i|we)_(?:tell|say|mention|recommend|suggest|decide) we_(?:discussed|talked|agreed)
    (?:previous|last|earlier)_(?:chat|conversation) dijiste te_dije recuerdame gesagt erinner\w+"""
)
_ASKS_ADVICE = cues.any_of(
    r"""(?:should|shall|can|could|may)_(?:i|we) (?:for|suits?)_(?:me|us) any_(?:ideas?|tips|advice)
    (?:any|some)_(?:suggestions|recommendations) what_do_you_think deberia puedo soll\w?_ich"""
)
_ORDER = cues.any_of(
    r"""(?:can|could|would|will)_you please (?:id|i_would)_like i_(?:need|want)_(?:to|you) help_me
    how_(?:do|can|to) calculate find search show"""
)
_DETAIL = re.compile(r"\d{1,12}|[`=_{<\[]|(?<!\w)['\"]\w")


class Evidence(NamedTuple):
    """How well the best hits answer a message."""

    coverage: float = 0.0
    """The share of the message's weight that one hit has."""
    rare_words: float = 0.0
    """That weight, counted in words that hardly any message holds."""
    names_a_speaker: float = 0.0
    shares_a_name: float = 0.0
    """Whether the user wrote, in one of them, a rare word that the message has in capitals."""
    shares_a_belonging: float = 0.0
    """Whether the user called the same thing theirs there as here, as in "my passport"."""
    standing: float = 0.0
    """How far the nearest in meaning stands out."""
    fact_standing: float = 0.0
    """The same, among the user's statements about themselves."""


_SHORTEST_SHARE, _LONGEST_SHARE_BY_WORDS = 0.3, 0.65
_SURE = 0.9
_THRESHOLD = 0.5


def belongings(text: str) -> set[str]:
    """Return the term of each word that follows "my" or "our", at the two ends of a text."""
    following = _BELONGING.findall(cues.plain(words.query_ends(text)))
    return set(words.terms(" ".join(following))) - words.CHATTER


def features(asked: Asked, evidence: Evidence) -> dict[str, float]:
    """Measure a message and its best hits, as the inputs of the gate's weights."""
    text = asked.text[-2000:]
    said = cues.plain(text)
    is_a_question = statements.is_question(text) or bool(_ASKS_AS_WRITTEN.search(text))
    is_their_own = bool(_OWN.search(said) or _OWN_AS_WRITTEN.search(text))
    # The cues hardly read another language's tenses, so a question in one counts for half.
    may_look_back = is_a_question and bool(_NOT_LATIN.search(text) or languages.guess(text))
    is_an_order = bool(cues.REQUEST.match(said) or _ORDER.search(said))
    return evidence._asdict() | {
        "bias": 1.0,
        "is_a_question": is_a_question,
        "is_their_own": is_their_own,
        "looks_back": 1.0 if _PAST.search(said) else may_look_back / 2,
        "cites_a_talk": bool(_CITES_A_TALK.search(said)),
        "asks_of_their_own": is_a_question and is_their_own and not is_an_order,
        "fact_for_advice": evidence.fact_standing * bool(_ASKS_ADVICE.search(said)),
        "is_an_order": is_an_order,
        "details": min(len(_DETAIL.findall(text)), 3) / 3,
        "length": math.log1p(len(said.split()) + len(_UNSPACED.findall(text)) / 2),
        "is_a_follow_up": asked.is_follow_up,
    }


def confidence(asked: Asked, evidence: Evidence) -> float:
    """Estimate the chance that a note would help."""
    table = weights.GATE_BY_MEANING if evidence.standing else weights.GATE_BY_WORDS
    given = features(asked, evidence)
    return 1 / (1 + math.exp(-sum(weight * given[name] for name, weight in table.items())))


def share_of_cap(chance: float, has_meaning: bool) -> float:
    """Return the share of `recall_max_tokens` that a note may take. With 0 there is none."""
    if chance < _THRESHOLD:
        return 0.0
    longest = 1.0 if has_meaning else _LONGEST_SHARE_BY_WORDS
    sureness = min(1.0, (chance - _THRESHOLD) / (_SURE - _THRESHOLD))
    return _SHORTEST_SHARE + sureness * (longest - _SHORTEST_SHARE)
