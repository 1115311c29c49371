"""Keeps a clock in an app's system prompt from moving the start of every request. No I/O."""

import re

_DAY = r"(?:Mon|Tues?|Wed(?:nes)?|Thu(?:rs?)?|Fri|Sat(?:ur)?|Sun)(?:day)?"
_MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]{0,6}\.?"
_DATE = (
    r"(?:\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}"
    rf"|{_MONTH} \d\d?(?:st|nd|rd|th)?,? \d{{4}}|\d\d?(?:st|nd|rd|th)? {_MONTH},? \d{{4}})"
)
_CLOCK = r"\d\d?:\d\d(?::\d\d(?:\.\d{1,9})?)?(?:\s?[AaPp]\.?[Mm]\b)?"
_TIME = re.compile(rf"(?:{_DAY},? )?{_DATE}|{_CLOCK}")
_SENTENCE_END = re.compile(r"\n|(?<=[.!?]) (?=[A-Z])")
_NOW = re.compile(
    r"\bnow\b|current|today|\bit(?: i|')s\b|timestamp|local time|(?:^|\n)\W{0,8}(?:date|time)"
    r"|heute|aktuell|actu[ae]l|aujourd|\bhoy\b|当前|现在|今天|現在",
    re.IGNORECASE,
)
_LEAD_CHARS = 80
_NOW_READS = "These lines of the app's instructions now read:"


def without_times(text: str) -> str:
    """Blank each date and time that is given as the present one. Any other is an instruction."""

    def blanked(time: re.Match[str]) -> str:
        lead = text[max(0, time.start() - _LEAD_CHARS) : time.start()]
        return "\0" if _NOW.search(lead.rpartition(". ")[2]) else time[0]

    return _TIME.sub(blanked, text)


def changed_times(kept: str, given: str) -> str | None:
    """Say what `given` has changed, if that is only the present time. It is None if it is more.

    The thread then keeps its instructions, and this goes with the user's message.
    """
    if kept == given:
        return ""
    if without_times(kept) != without_times(given):
        return None
    old = set(_SENTENCE_END.split(kept))
    return "\n".join([_NOW_READS, *(s for s in _SENTENCE_END.split(given) if s not in old)])
