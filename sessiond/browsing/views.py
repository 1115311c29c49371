"""Cuts a page into parts that each fit one offer, and makes a view of one of them. No I/O."""

import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace

from sessiond.browsing.snapshots import Item
from sessiond.core import jsontext, words
from sessiond.core.text import shorten

PART_CHARS = 4000
_ALWAYS_OFFERED = 3
"""To go back, to finish and to give up."""
_JUMPS = 2
_SCROLLS = 2 + _JUMPS
_HINT_CHARS = 100


@dataclass(frozen=True)
class View:
    """What the agent sees of a page. As JSON, it is the result of each of the browser's tools."""

    url: str
    title: str
    text: str
    actions: dict[str, str] = field(default_factory=dict)
    """Each key is a verb and its target, as in `click_e5`."""
    part: str = "1 of 1"
    note: str = ""
    """What else came of the last action."""
    over: str = ""
    """For a dialog, the fingerprint of the page under it, to tell it from one of the same words."""

    @classmethod
    def parse(cls, text: str) -> "View | None":
        try:
            return cls(**jsontext.loads(text))
        except (ValueError, TypeError):
            return None

    def as_json(self) -> str:
        return jsontext.dumps({k: v for k, v in asdict(self).items() if v or k != "over"})

    @property
    def fingerprint(self) -> str:
        """The same for two views that look the same, though the driver has renamed the controls."""
        looks = [text for key, text in self.actions.items() if key != "back"]
        return jsontext.fingerprint([self.url, self.part, self.text, looks, self.over])


def split(items: Sequence[Item], max_options: int) -> list[list[Item]]:
    """Cut a page's items into parts, in their order. There is always at least one."""
    whole = _split(items, max_options - _ALWAYS_OFFERED)
    return whole if len(whole) == 1 else _split(items, max_options - _ALWAYS_OFFERED - _SCROLLS)


def view_of(url: str, title: str, parts: Sequence[Sequence[Item]], shown: int, goal: str) -> View:
    """Show one part, with ways to its neighbours and to the parts that best match the goal."""
    actions = {f"{item.verb}_{item.target}": item.text for item in parts[shown] if item.verb}
    if shown + 1 < len(parts):
        actions[f"scroll_{shown + 2}"] = "Scroll down to see more of this page"
    if shown:
        actions[f"scroll_{shown}"] = "Scroll up"
    for place, line in _best_parts(parts, shown, goal):
        way = {shown + 1: "Scroll down", shown - 1: "Scroll up"}.get(place, "Jump")
        actions[f"scroll_{place + 1}"] = f"{way} to: {shorten(line, _HINT_CHARS)}"
    text = "\n".join(item.text for item in parts[shown] if not item.verb)
    return View(url, title, text, actions, f"{shown + 1} of {len(parts)}")


def _split(items: Sequence[Item], most_actions: int) -> list[list[Item]]:
    parts: list[list[Item]] = [[]]
    actions = chars = 0
    for item in _with_short_lines(items):
        more_actions, more_chars = (1, 0) if item.verb else (0, len(item.text) + 1)
        if actions + more_actions > most_actions or chars + more_chars > PART_CHARS:
            parts.append([])
            actions = chars = 0
        parts[-1].append(item)
        actions, chars = actions + more_actions, chars + more_chars
    return parts


def _with_short_lines(items: Sequence[Item]) -> Iterator[Item]:
    for item in items:
        if len(item.text) < PART_CHARS:
            yield item
        else:
            yield from (replace(item, text=t) for t in textwrap.wrap(item.text, PART_CHARS // 4))


def _best_parts(parts: Sequence[Sequence[Item]], shown: int, goal: str) -> list[tuple[int, str]]:
    """Find the other parts whose best line has most of the goal's words. Rare words count more."""
    if len(parts) == 1:
        return []
    wanted = set(words.terms(goal))
    found = [
        (place, item.text, shared)
        for place, part in enumerate(parts)
        for item in part
        if (shared := wanted.intersection(words.terms(item.text)))
    ]
    lines_with = Counter(term for _, _, shared in found for term in shared)
    found.sort(key=lambda each: -sum(1 / lines_with[term] for term in sorted(each[2])))
    best: dict[int, str] = {}
    for place, line, _ in found:
        if place != shown:
            best.setdefault(place, line)
    return list(best.items())[:_JUMPS]
