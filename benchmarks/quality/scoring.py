"""Reads the conversations, and marks memories and replies against their labels.

The conversations and their labels are model-written. A label is a pattern, so a memory counts as
true if it has a fact's telling word and none of the conversation's traps. `--log` keeps every
memory and reply, so that you can check that by eye.
"""

import json
import re
from collections import Counter, defaultdict
from pathlib import Path

HALVES = ("tuning", "held_out")

_NOTE_WORDING = re.compile(
    r"</?recall|background from earlier|for background,|I told you:|you noted:", re.I
)


def read_half(name):
    lines = Path(__file__).with_name(f"{name}.jsonl").read_text("utf-8").splitlines()
    return [json.loads(line) for line in lines]


def has(pattern, text):
    return bool(re.search(pattern, text, re.IGNORECASE))


def questions(case):
    return [each for each in (*case["facts"], *case["corrections"]) if each["question"]]


def is_true(case, memory):
    stated = [each["match"] for each in (*case["facts"], *case["corrections"])]
    is_stated = any(has(pattern, memory) for pattern in (*stated, *case["also_true"]))
    return is_stated and not any(has(pattern, memory) for pattern in case["false"])


def is_superseded(correction, before, after):
    """The old fact was learned and is active no longer, and the new one is."""
    old = {each["memory_id"] for each in before if has(correction["old"], each["text"])}
    is_gone = old and old.isdisjoint(each["memory_id"] for each in after)
    return bool(is_gone) and any(has(correction["match"], each["text"]) for each in after)


def is_right(case, asked, reply):
    """An answer that gives the old value beside the new one is right: "X, no longer Y"."""
    return has(asked["answer"], reply) and not any(has(each, reply) for each in case["false"])


def is_echo(case, turn):
    """Counts what the daemon took out of the reply, any of the note's own wording that is left, and
    a reply that opens by repeating a message."""
    was_removed = any("copied a note" in warning for warning in turn["warnings"] or ())
    said = (text[:30].lower() for pair in case["exchanges"] + case["later"] for text in pair)
    repeats = turn["text"].strip('" \n').lower().startswith(tuple(t for t in said if len(t) == 30))
    return was_removed or repeats or bool(_NOTE_WORDING.search(turn["text"]))


class Tally:
    def __init__(self):
        self._rows = defaultdict(lambda: defaultdict(Counter))

    def add(self, measure, language, outcome):
        for group in ("all", "English" if language == "en" else "others"):
            self._rows[measure][group].update(cases=1, hits=int(outcome))

    def table(self):
        groups = ("all", "English", "others")
        lines = [f"{'':58}" + "".join(f"{group:>16}" for group in groups)]
        for measure, row in self._rows.items():
            cells = (
                f"{seen['hits']}/{seen['cases']} {seen['hits'] / seen['cases']:4.0%}"
                if seen
                else ""
                for seen in map(row.__getitem__, groups)
            )
            lines.append(f"{measure:58}" + "".join(f"{cell:>16}" for cell in cells))
        return "\n".join(lines)
