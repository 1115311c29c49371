"""Carries exact identifiers across compactions, because summaries drop or misspell them.

An identifier gains weight each time it appears, by who wrote it, and fades with the number of
messages since it last did. The ledger shows those that are worth the most for their tokens.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import filterfalse
from typing import Any

from sessiond.core import attachments
from sessiond.core.generations import Ledger
from sessiond.core.messages import Message
from sessiond.core.scripts import UNSPACED
from sessiond.core.secrets import mask_secrets

_MAX_ENTRIES = 400
"""More are stored than are shown, so that one which keeps recurring can rise."""

_WEIGHTS = {"human": 8.0, "call": 6.0, "model": 4.0, "daemon": 2.0, "tool": 1.0}
_HALF_WEIGHT_AFTER = 40
_CROWD = 20
"""In a message with more identifiers than this, such as a listing, each counts for less."""
_MAX_SCANNED_CHARS = 100_000

_ESCAPED_SPACE = re.compile(r"(?<!\\)\\[nrt]|\x1b\[[\d;]*m")  # In JSON output, and colour codes.
_WINDOWS_PATH = re.compile(r"\b[A-Z]:\\\w")
_CHAR = r"[A-Za-z0-9_\u00c0-\u052f./@:\#~+-]"
_CANDIDATE = re.compile(
    rf"""
      https?://[^\s"'`<>\\|{{}}\u3000-\u303f\uff00-\uffef]{{4,300}}
    | \b[A-Z]:\\[\w.\\-]{{3,}}
    # A path in a script without spaces can be told from the words around it only by its ending.
    | /(?>[\w./-]{{0,100}}?[{UNSPACED}])[\w./-]{{0,100}}?\.[a-z0-9]{{1,5}}(?![a-z0-9])
    | {_CHAR}{{4,}}
    """,
    re.VERBOSE,
)
_SHAPES = re.compile(
    r"""
      ^https?:// | ^[A-Z]:\\
    | ^[~.]{0,2}/[^/]+/ | ^[^/]*+/.*[/.]\w          # a path
    | ^(?>.*?\w@\w).*\.\w                           # an address
    | \w\.(?:[a-z]{1,3}|json[l5c]?|ya?ml|toml|html|java|swift|ipynb|lock|conf|[dxp]\w\wx|jpeg)$
    (?<!\.get)(?<!\.set)(?<!\.map)(?<!\.has)(?<!\.add)(?<!\.id)(?<!e\.g)  # a file or host name
    | ^(?=.*\d).*[A-Za-z]                           # letters with digits
    | \d{4} | \d\.\d+\.\d | \d\.\d\d$ | \d-\d{3}    # a long number, a version or an amount
    """,
    re.VERBOSE,
)


def identifiers(text: str) -> list[str]:
    """The distinct identifiers of a text, in order."""
    if len(text) > _MAX_SCANNED_CHARS:
        text = f"{text[: _MAX_SCANNED_CHARS // 2]} {text[-_MAX_SCANNED_CHARS // 2 :]}"
    text = mask_secrets(text)
    if not _WINDOWS_PATH.search(text):
        text = _ESCAPED_SPACE.sub(" ", text)
    found = (match[0] for match in _CANDIDATE.finditer(text))  # `findall` would hold the GIL.
    words = map(_trimmed, filterfalse(str.isalpha, found))
    return [w for w in dict.fromkeys(words) if 4 <= len(w) <= 300 and _SHAPES.search(w)]


def identifiers_of(message: Message) -> set[str]:
    """The identifiers of a message's text, files and calls."""
    return {word for _, text in _sources(message) for word in identifiers(text)}


def updated(ledger: Ledger, messages: Iterable[Message], now: int) -> Ledger:
    """The ledger with `messages` entered. `now` is the depth of the newest message."""
    entries = {word: (entry[0], entry[1]) for word, entry in ledger.items()}
    for message in messages:
        for author, text in _sources(message):
            found = identifiers(text)
            gain = _WEIGHTS[author] * min(1.0, _CROWD / max(1, len(found))) ** 0.5
            for word in found:
                weight, _ = entries.get(word, (0.0, 0))
                entries[word] = (round((weight**2 + gain**2) ** 0.5, 2), message.depth)
    ranked = sorted(entries, key=lambda word: -_worth(entries[word], now))
    return {word: entries[word] for word in ranked[:_MAX_ENTRIES]}


def shown(
    ledger: Ledger,
    still_visible: Sequence[Message],
    now: int,
    max_tokens: int,
    count: Callable[[str], int],
) -> list[str]:
    """The identifiers to send. Those that the model can see anyway take no room."""
    seen = {word for message in still_visible for word in identifiers_of(message)}
    costs = {word: count(f" {word}") for word in ledger if word not in seen}
    chosen = []
    for word in sorted(costs, key=lambda word: -_worth(ledger[word], now) / costs[word] ** 0.5):
        if costs[word] <= max_tokens:
            chosen.append(word)
            max_tokens -= costs[word]
    return sorted(chosen, key=lambda word: ledger[word][1])


def _trimmed(word: str) -> str:
    """Strip the punctuation around a word. A URL ends at a bracket that it did not open."""
    if "://" in word:
        depth = 0
        for at, char in enumerate(word):
            depth += (char in "([") - (char in ")]")
            if depth < 0:
                word = word[:at]
                break
    return word.rstrip(".:,;-#").lstrip(":-")


def _worth(entry: Sequence[float], now: int) -> float:
    weight, last_used = entry
    return weight / (1 + max(0, now - last_used) / _HALF_WEIGHT_AFTER)


def _sources(message: Message) -> Iterator[tuple[str, str]]:
    yield message.author, message.text
    if message.parts:  # A file is no more the user's word than a tool's output is.
        yield "daemon", attachments.describe(message.parts)
    for call in message.calls:
        yield "call", "\n".join(_leaves(call.parsed_arguments() or call.arguments))


def _leaves(value: Any, key: str = "") -> Iterator[str]:
    """Yield each value in JSON behind its key, which is what may mark it as a secret."""
    if isinstance(value, dict):
        for name, child in value.items():
            yield from _leaves(child, f"{name} = ")
    elif isinstance(value, list):
        for child in value:
            yield from _leaves(child, key)
    else:
        yield f"{key}{value}"
