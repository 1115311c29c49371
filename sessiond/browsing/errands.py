"""Reads what the browser agent is asked to do from a message. No I/O."""

import re
from contextlib import suppress
from dataclasses import dataclass

from sessiond.core import jsontext
from sessiond.core.errors import InvalidParams
from sessiond.core.sites import Sites

_MAX_GOAL_CHARS = 8000
_URL = re.compile(r"https?://[^\s<>\"`]+", re.IGNORECASE)
_SHAPE = 'Give the goal with the address to start at, or {"goal": "…", "url": "…", "allow": []}.'


@dataclass(frozen=True)
class Errand:
    """A goal, the address to start at, and the other sites that may be visited."""

    goal: str
    url: str
    allow: tuple[str, ...] = ()


def read_errand(text: str) -> Errand:
    """Read a JSON object, or else plain words whose first address is the one to start at."""
    errand = _from_json(text) or _from_words(text)
    if not errand.goal.strip():
        raise InvalidParams("The message gives no goal.", _SHAPE)
    if len(errand.goal) > _MAX_GOAL_CHARS:
        raise InvalidParams(f"The goal is over {_MAX_GOAL_CHARS:,} characters.", "Shorten it.")
    Sites(errand.url, errand.allow)
    return errand


def _from_json(text: str) -> Errand | None:
    given = None
    with suppress(ValueError):
        given = jsontext.loads(text)
    if not isinstance(given, dict) or "url" not in given:
        return None
    goal, url, allow = given.get("goal", ""), given["url"], given.get("allow") or []
    if not isinstance(allow, list) or not all(isinstance(v, str) for v in (goal, url, *allow)):
        raise InvalidParams("`goal` and `url` must be texts, and `allow` a list of them.", _SHAPE)
    return Errand(goal, url, tuple(allow))


def _from_words(text: str) -> Errand:
    if not (found := _URL.search(text)):
        raise InvalidParams("The message gives no web address to start at.", _SHAPE)
    url = found[0].rstrip(".,;:!?'")
    if url.endswith(")") and url.count(")") > url.count("("):
        url = url[:-1].rstrip(".,;:!?'")
    return Errand("" if text.strip() == url else text, url)
