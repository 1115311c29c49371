"""Masks text that has the shape of a key, before it is copied anywhere."""

import re
from collections.abc import Callable

_SHORTEST_KEY = 4
MASK = "[secret]"
_WINDOW, _REACH = 50_000, 1000
"""Characters: how many are searched at once, and how far a pattern looks to know that it fits."""

# Each pattern opens with the characters that a match can begin with, which halves the time.
_SHAPES = re.compile(
    r"""(?=[-Aghnprswx]) (?:
      -----BEGIN[ A-Z]{0,30}PRIVATE\ KEY-----[\w\s+/=\\:,]*(?:-----END[ A-Z]{0,40}-----)?
    | (?: (?<![A-Za-z0-9])(?<![A-Za-z0-9]-) | (?<=\\[nrt]) | (?<=[\[\d]m) ) (?:
        # Not a name made of words and short numbers, such as a primary key's.
        (?:sk|pk|rk) (?! (?:_(?:[A-Za-z][a-z]{0,19}\d{0,2}|\d{1,8})){2,12} (?![\w-]) )
        [-_](?=[\w-]{0,200}[0-9A-Z])[\w-]{16,}
      | (?:gh[pousr]|github_pat|hf|npm|gsk|whsec)_(?=\w{0,200}[0-9A-Z])\w{20,}
      | (?:glpat|xox[abeprs]|xapp|xai|pypi)-(?=[\w-]{0,200}[0-9A-Z])[\w-]{16,}
      | (?:AKIA|ASIA)[0-9A-Z]{16}
      | AIza[\w-]{30,}
    ))
    """,
    re.VERBOSE | re.ASCII,
)
# It takes the first part even if no more follows, so that no "eyJ" in that is tried again.
_WEB_TOKEN = re.compile(
    r"""eyJ (?: (?<![A-Za-z0-9]eyJ)(?<![A-Za-z0-9]-eyJ) | (?<=\\[nrt]eyJ) | (?<=[\[\d]meyJ) )
    [\w-]{8,}+ (?P<rest> \.[\w-]{8,}+\.[\w-]{8,} )?""",
    re.VERBOSE | re.ASCII,
)
_VALUES = re.compile(
    r"""(?=[:abpst]) (?:
      (?P<label> \b(?:bearer|basic)\ (?=[\w.~+/=-]{16})
               | (?:api[_-]?key|access[_-]?key|secret[_-]?key|secret|token|passw(?:or)?d)
                 \\?["']?\ ?[:=]\ ?\\?["']? )
      (?=[^\s"'\\,;&]{0,200}\d) [^\s"'\\,;&()<>\[\]{}]{8,}
    | (?P<user> ://[^\s/:@]{1,64}: ) [^\s/@]{1,200} (?=@)
    )""",
    re.VERBOSE | re.IGNORECASE,
)


def without_key(text: str, key: str | None) -> str:
    """Mask a known key. A placeholder such as "x" is left, since it stands in other words."""
    return text.replace(key, MASK) if key and len(key) >= _SHORTEST_KEY else text


def mask_secrets(text: str) -> str:
    text = _replaced(_WEB_TOKEN, lambda found: MASK if found["rest"] else found[0], text)
    text = _replaced(_SHAPES, lambda _: MASK, text)
    return _replaced(_VALUES, lambda found: (found["label"] or found["user"]) + MASK, text)


def _replaced(pattern: re.Pattern[str], by: Callable[[re.Match[str]], str], text: str) -> str:
    """Do what `pattern.sub` does, a window at a time, since a search holds the GIL to its end."""
    parts, done, at = [], 0, 0
    while at < len(text):
        end = at + _WINDOW
        near = pattern.search(text, at, end + _REACH)
        if near and near.start() < end and (found := pattern.match(text, near.start())):
            parts += [text[done : found.start()], by(found)]
            at = done = found.end()
        else:
            at = end
    return "".join([*parts, text[done:]])
