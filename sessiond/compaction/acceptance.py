"""Decides whether what the summarizer answered is a summary. No I/O."""

import re

from sessiond.core import cues, words
from sessiond.core.secrets import mask_secrets
from sessiond.core.text import without_reasoning
from sessiond.providers.types import Reply

_WRAPPER = re.compile(r"\A<summary>(.*)</summary>\Z", re.DOTALL)
_TOOL_CALL = re.compile(r"<tool_call>|<function_calls>|\[TOOL_CALLS]|\{\s*\"(?:name|tool\w*)\"\s*:")
_HEADING = re.compile(r"^(?:#{1,4} \w|\*\*\w)", re.MULTILINE)
_FIRST_HEADING = re.compile(r"^[#* ]*Goal\b", re.MULTILINE)
_APOLOGY = cues.any_of(
    """(?:im_|i_am_)?(?:so_|very_)?sorry i_apologi[sz]e unfortunately as_an_ai
    i_(?:cant|cannot|wont) i_(?:can|will)_not i_must_decline (?:im|i_am)_(?:unable|not_able)
    lo_siento lamento no_puedo (?:es_)?tut_mir_leid leider ich_kann (?:je_suis_)?desole
    je_ne_peux desculpe sinto_muito mi_dispiace извините к_сожалению 很?抱歉 对不起 申し訳""",
    before=r"^\W{0,4}",
    after="",
)
_SHORT_CHARS = 600
_OWN_WORDS = frozenset(words.terms("summary user assistant conversation asked discussed"))


class BadSummary(Exception):
    """The summarizer gave no usable summary. The message says why, and is safe to log."""


class Declined(BadSummary):
    """The summarizer would not summarize this text. It may well summarize a part of it."""


def accepted(reply: Reply, source: str) -> str:
    """Return a reply's summary, without reasoning or secrets. Raise BadSummary if it has none."""
    text = _WRAPPER.sub(r"\1", without_reasoning(reply.text)).strip()
    if reply.calls or _TOOL_CALL.match(text):
        raise BadSummary("the summarizer called a tool")
    if reply.cut_off:
        raise BadSummary("the summary was cut off at summarizer_max_output_tokens")
    if reply.looped:
        raise BadSummary("the summarizer kept repeating itself")
    if reply.refused or (text and _is_beside_the_point(text, source)):
        raise Declined("the summarizer refused")
    if not text:
        raise BadSummary("the summary was blank")
    return mask_secrets(text)


def has_headings(text: str) -> bool:
    """Whether a text has the headings that were asked for. They may be translated."""
    return bool(_FIRST_HEADING.search(text)) or len(_HEADING.findall(text)) > 1


def _is_beside_the_point(text: str, source: str) -> bool:
    """Whether a text is a refusal or a pleasantry, in any language.

    Such a text is short, it lacks the headings that were asked for, and most of its words are not
    the transcript's.
    """
    if len(text) >= _SHORT_CHARS:
        return False
    if _APOLOGY.match(cues.plain(text)):
        return True
    if has_headings(text):
        return False
    if text.endswith(("?", "？")):
        return True
    said = set(words.terms(text)) - words.CHATTER
    return not said or 2 * len(said & _OWN_WORDS.union(words.terms(source))) < len(said)
