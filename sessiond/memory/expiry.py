"""Finds the day on which a memory such as "Dentist on 3 March" stops being news. No I/O.

It reads English, Spanish and German, and ISO dates. In doubt there is no such day: a birthday, a
habit, anything in the past tense and two facts in one all last.
"""

import calendar
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, timedelta

from sessiond.core.cues import any_of, plain

_MONTH_NAMES = """january|jan|enero|januar february|feb|febrero|februar march|mar|marzo|marz
    april|apr|abril may|mayo|mai june|jun|junio|juni july|jul|julio|juli august|aug|agosto
    september|sept|sep|septiembre october|oct|octubre|oktober november|nov|noviembre
    december|dec|diciembre|dezember"""
_WEEKDAY_NAMES = """monday|lunes|montag tuesday|martes|dienstag wednesday|miercoles|mittwoch
    thursday|jueves|donnerstag friday|viernes|freitag saturday|sabado|samstag
    sunday|domingo|sonntag"""


def _numbered(listed: str, first: int) -> dict[str, int]:
    return {name: n for n, names in enumerate(listed.split(), first) for name in names.split("|")}


_MONTHS, _WEEKDAYS = _numbered(_MONTH_NAMES, 1), _numbered(_WEEKDAY_NAMES, 0)
_MONTH, _DAY = f"(?P<month>{'|'.join(_MONTHS)})", r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?"
_YEAR = r"\b(?:,? (?:de )?(?P<year>\d{4}))?"
_DATES = (
    re.compile(r"\b(?P<year>\d{4})-(?P<month>\d\d)-(?P<day>\d\d)\b"),
    re.compile(rf"\b{_DAY} (?:of |de )?{_MONTH}{_YEAR}"),
    re.compile(rf"\b{_MONTH} {_DAY}{_YEAR}"),
)
_WHOLE_MONTH = re.compile(rf"\b(?:in|next|this|until|en|hasta|im|bis) {_MONTH}{_YEAR}")
_WEEKDAY = re.compile(rf"\b(?:on|this|next|el|este|proximo|am|nachsten) ({'|'.join(_WEEKDAYS)})\b")
_DAYS_AHEAD = {
    any_of("today tonight hoy heute"): 0,
    any_of("tomorrow (?<!la_)manana (?<!am_)morgen"): 1,
    any_of("day_after_tomorrow pasado_manana ubermorgen"): 2,
    any_of("this_week(?:end)? esta_semana este_fin_de_semana diese_woche"): 7,
    any_of("next_week(?:end)? proxima_semana semana_que_viene nachste_woche"): 14,
    any_of("next_month proximo_mes mes_que_viene nachsten_monat"): 62,
}
_LASTING = any_of(
    r"""birthday born anniversary every each always usually annual\w* yearly weekly since
    from_now was were had did went got began quit bought sold lost met left won broke took made
    found gave came became and y und
    \w+(?<!ne)(?<!book)(?<!plann)(?<!schedul)(?<!marri)(?<!call)(?<!nam)ed starts? starting
    moves moving retir\w+ cumpleanos naci\w+ aniversario cada todos desde fue empie\w+ muda
    geburtstag geboren jahrestag jede[nsr]? seit war hatte beginnt zieht"""
)
_TITLE = re.compile(r"\w (?:Today|Tonight|Tomorrow)\b")
_PLANNED = any_of(
    r"""will going getting flying travel+ing visiting plan\w* trip holiday vacation wedding exams?
    appointment due next until va viaj\w+ vuel\w+ boda cita examen wird fliegt \w*reis[et] urlaub
    hochzeit termin prufung"""
)


def last_day(text: str, said_on: date) -> date | None:
    """The last day of what a memory announces. None if it announces nothing that will pass."""
    said = plain(text[:1000])
    if _LASTING.search(said) or _TITLE.search(text[:1000]):
        return None
    with suppress(OverflowError):  # A date at the end of the calendar.
        days = list(_named(said, said_on)) or list(_relative(said, said_on))
        return max(days) if days and max(days) >= said_on else None
    return None


def _named(said: str, said_on: date) -> Iterator[date]:
    for pattern in (*_DATES, _WHOLE_MONTH) if _PLANNED.search(said) else _DATES:
        for found in pattern.finditer(said):
            if pattern is _WHOLE_MONTH and re.match(r" \d", said[found.end() :]):
                continue
            month = _MONTHS.get(found["month"]) or int(found["month"])
            day = int(found.groupdict().get("day") or 31)
            year = int(found["year"] or said_on.year + ((month, day) < said_on.timetuple()[1:3]))
            with suppress(ValueError):  # Such as a thirteenth month.
                yield date(year, month, min(day, calendar.monthrange(year, month)[1]))


def _relative(said: str, said_on: date) -> Iterator[date]:
    yield from (said_on + timedelta(days) for cue, days in _DAYS_AHEAD.items() if cue.search(said))
    for found in _WEEKDAY.finditer(said):
        days = (_WEEKDAYS[found[1]] - said_on.weekday() - 1) % 7 + 1
        is_next = found[0].startswith(("next", "proximo", "nachsten"))  # It may mean the one after.
        if _PLANNED.search(said):
            yield said_on + timedelta(days + 7 if is_next else days)
