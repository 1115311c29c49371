"""Masks text that has the shape of a key, before it is copied anywhere."""

import re

_SHORTEST_KEY = 4
MASK = "[secret]"

# Each pattern opens with the characters that a match can begin with, which halves the time.
_SHAPES = re.compile(
    r"""(?=[-Aeghnprswx]) (?:
      -----BEGIN[ A-Z]{0,30}PRIVATE\ KEY-----[\w\s+/=\\:,]*(?:-----END[ A-Z]{0,40}-----)?
    | (?: (?<![A-Za-z0-9])(?<![A-Za-z0-9]-) | (?<=\\[nrt]) | (?<=[\[\d]m) ) (?:
        # Not a name made of words and short numbers, such as a primary key's.
        (?:sk|pk|rk) (?! (?:_(?:[A-Za-z][a-z]{0,19}\d{0,2}|\d{1,8})){2,12} (?![\w-]) )
        [-_](?=[\w-]{0,200}[0-9A-Z])[\w-]{16,}
      | (?:gh[pousr]|github_pat|hf|npm|gsk|whsec)_(?=\w{0,200}[0-9A-Z])\w{20,}
      | (?:glpat|xox[abeprs]|xapp|xai|pypi)-(?=[\w-]{0,200}[0-9A-Z])[\w-]{16,}
      | (?:AKIA|ASIA)[0-9A-Z]{16}
      | AIza[\w-]{30,}
      | eyJ[\w-]{8,2000}\.[\w-]{8,}\.[\w-]{8,}
    ))
    """,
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
    text = _SHAPES.sub(MASK, text)
    return _VALUES.sub(lambda found: (found["label"] or found["user"]) + MASK, text)
