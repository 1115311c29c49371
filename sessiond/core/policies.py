"""Warns of policies that cost tokens on every call and change nothing. It goes by English words."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

_VIRTUE = (
    r"quality|standards|consistency|correctness|accuracy|clarity|excellence|reliability|safety"
    r"|security|performance|efficiency|readability|maintainability|professionalism|simplicity"
)
_GOOD = r"clean|good|great|readable|maintainable|robust|efficient|elegant|secure|simple|tidy"
_ENDS = r"(?= ?(?:[.,;!]|$|(?:and|or|at all times|throughout|always)\b))"
"""With more after it, as in "security reviews", a virtue may well be part of something precise."""
_VAGUE = re.compile(
    r"\b(?:best practices?|appropriate(?:ly)?|as needed|(?:when|where|if) (?:necessary|possible)"
    r"|be (?:careful|helpful|good|nice|smart|thorough|professional|mindful)|high[- ]quality"
    rf"|(?:maintain|ensure|uphold|keep|prioriti[sz]e|preserve|improve|(?:strive|aim) for|focus on)"
    rf" (?:\w{{1,12}} ){{0,2}}(?:{_VIRTUE}){_ENDS}|keep (?:\w{{1,12}} ){{1,2}}(?:{_GOOD}){_ENDS}"
    rf"|(?:avoid|make no|don['’]t make) (?:mistakes|errors|bugs){_ENDS}|(?:{_GOOD}) (?:code|work)"
    r"|proper(?:ly)?|common sense|your best|try to"
    r"|good judge?ment|and so on|etc)\b",
    re.IGNORECASE,
)
_DIRECTIVE = re.compile(
    r"\b(?:always|never|must|do not|don['’]t|only|before|after|instead|unless|when(?:ever)?|if"
    r"|should|may not|at (?:most|least)|requires?|needs?)\b",
    re.IGNORECASE,
)
_STATEMENT = re.compile(
    r"\b(?:is|are|matters?|counts?|we (?:value|believe|care|love))\b", re.IGNORECASE
)
_DISCOVERABLE = re.compile(
    r"\b(?:(?:project|repo(?:sitory)?|codebase|app) (?:uses|contains|has|is (?:written|built))"
    r"|(?:tests|sources?|files|code|docs) (?:are|is|lives?) (?:located |kept |found )?(?:in|under)"
    r"|(?:directory|folder) (?:structure|layout)|you have (?:access to|the following)"
    r"|(?:standard|existing) (?:conventions|style)|PEP ?8)\b",
    re.IGNORECASE,
)
_ADVICE = {
    "vague": "{found!r} can mean anything. Name the action, the number or the command.",
    "unactionable": "It asks for nothing. Say what to do, and when.",
    "inferable": "The model can find this out ({found!r}). Keep to what it could not.",
}


@dataclass(frozen=True)
class PolicyWarning:
    """Says what is wrong with one policy, and how to improve it."""

    policy: str
    kind: Literal["vague", "unactionable", "inferable"]
    advice: str


def validate_policy_quality(policies: str | Iterable[str]) -> list[PolicyWarning]:
    """Check one policy or several. Good ones give no warning."""
    listed = [policies] if isinstance(policies, str) else policies
    return [warning for policy in listed for warning in _check(policy)]


def _check(policy: str) -> list[PolicyWarning]:
    def warn(kind: Literal["vague", "unactionable", "inferable"], found: str = "") -> None:
        warnings.append(PolicyWarning(policy, kind, _ADVICE[kind].format(found=found)))

    warnings: list[PolicyWarning] = []
    directs = _DIRECTIVE.search(policy)
    if vague := _VAGUE.search(policy):
        warn("vague", vague[0])
    if (known := _DISCOVERABLE.search(policy)) and not directs:
        warn("inferable", known[0])
    elif not directs and (_STATEMENT.search(policy) or (policy.isascii() and " " not in policy)):
        warn("unactionable")
    return warnings
