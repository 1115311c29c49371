"""Finds the stretch of time that a question names, such as "last week" or "in May 2023".

English only. The periods are generous, because people speak of an event some days after it.
"""

import re
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from sessiond.core.clock import to_datetime, to_instant

_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec".split()  # noqa: SIM905
_WEEKDAYS = "monday tuesday wednesday thursday friday saturday sunday".split()  # noqa: SIM905
_NUMBERS = "a one two three four five six seven eight nine ten".split()  # noqa: SIM905
_DAYS_IN = {"day": 1, "weekend": 6, "week": 7, "month": 30, "year": 365}

_MONTH = (
    r"(?P<month>january|february|march|april|may|june|july|august|september|october|november"
    r"|december|(?:jan|feb|mar|apr|jun|jul|aug|sept?|oct|nov|dec)\b)"
)
_DAY = r"\d{1,2}(?=(?:st|nd|rd|th)?\b)"
_DATE = re.compile(
    rf"(?P<lead>\b(?:in|on|of|during|since|last|early|late) )?(?:(?P<before>\b{_DAY})\w* (?:of )?)?"
    rf"\b{_MONTH}\b(?: (?P<after>{_DAY})\w*)?(?:,? (?P<year>(?:19|20)\d\d)\b)?"
)
_ISO = re.compile(r"\b((?:19|20)\d\d)-(\d\d)-(\d\d)\b")
_YEAR = re.compile(r"\b(?:in|during|of) ((?:19|20)\d\d)\b")
_AGO = re.compile(rf"\b(\d{{1,3}}|{'|'.join(_NUMBERS)}) (day|week|month|year)s? ago\b")
_LAST = re.compile(rf"\b(?:last|past|this) (weekend|week|month|year|{'|'.join(_WEEKDAYS)})\b")


class Period(NamedTuple):
    """A stretch of time between two instants, in milliseconds since the epoch."""

    start: int
    end: int


def named_period(question: str, now: int) -> Period | None:
    text, today = question[-2000:].lower(), to_datetime(now)
    try:
        span = _relative(text, today) or _absolute(text, today)
    except (ValueError, OverflowError):  # Such as 31 February.
        return None
    return Period(to_instant(span[0]), to_instant(span[1])) if span else None


def _relative(text: str, today: datetime) -> tuple[datetime, datetime] | None:
    if found := _AGO.search(text):
        count = int(found[1]) if found[1].isdigit() else max(1, _NUMBERS.index(found[1]))
        unit = _DAYS_IN[found[2]]
        middle, slack = today - timedelta(count * unit), timedelta(1 + unit / 2)
        return middle - slack, middle + slack
    if found := _LAST.search(text):
        if found[1] in _WEEKDAYS:
            day = today - timedelta((today.weekday() - _WEEKDAYS.index(found[1])) % 7 or 7)
            return day - timedelta(1), day + timedelta(2)
        return today - timedelta(_DAYS_IN[found[1]] * 1.5), today
    return (today - timedelta(2), today) if "yesterday" in text else None


def _absolute(text: str, today: datetime) -> tuple[datetime, datetime] | None:
    if found := _ISO.search(text):
        return _around_day(datetime(int(found[1]), int(found[2]), int(found[3]), tzinfo=UTC))
    for found in _DATE.finditer(text):
        day = found["before"] or found["after"]
        if day or found["year"] or found["lead"]:  # A bare "may" or "march" is a verb.
            month = _MONTHS.index(found["month"][:3]) + 1
            year = int(found["year"] or today.year - (month > today.month))
            start = datetime(year, month, int(day or 1), tzinfo=UTC)
            return _around_day(start) if day else (start, start + timedelta(36))
    if found := _YEAR.search(text):
        start = datetime(int(found[1]), 1, 1, tzinfo=UTC)
        return start, start + timedelta(372)
    return None


def _around_day(day: datetime) -> tuple[datetime, datetime]:
    return day - timedelta(2), day + timedelta(6)
