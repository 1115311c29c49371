"""The messages that recall is tried on, each with the history that it meets.

FOLDER holds tiktoken/, tool-search/bfcl_queries.json, and recall/ with everyday.json and one
gzipped JSON-lines file per set. A line is a case, which is loaded into an identity of its own:
{id, threads: [[{key, role, name?, content, created_at}]], questions: [{text, evidence, asked_at}]}.
Every other case and message belongs to the half that weights are fitted on. The shared everyday
cases are all in the other half.
"""

import json
import random
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from benchmarks.rig import read_cases
from tests.support.samples import assistant, user

SMALL_TALK = Path(__file__).with_name("small_talk.txt").read_text().splitlines()
OWN_EVERYDAY = Path(__file__).with_name("everyday.json")
_QUOTED_CHARS = 60


class Probe(NamedTuple):
    group: str
    is_fitted_on: bool
    identity: str
    text: str
    evidence: Sequence[str] = ()
    """Messages, of which the note must quote one."""
    expect: Sequence[str] = ()
    """Texts that must all be in the note, after `stale` if that is."""
    stale: str | None = None
    past: Sequence[str] = ()
    """Added to the history for this probe alone, each as a thread."""
    before: Sequence[str] = ()
    """Turns in the probe's own thread, as "message|reply"."""
    kind: str = ""

    @property
    def wants_a_note(self):
        return bool(self.evidence or self.expect)

    @property
    def turns(self):
        return [(said, reply or "ok") for said, _, reply in (t.partition("|") for t in self.before)]

    def passes(self, note):
        if not self.wants_a_note:
            return not note
        if self.evidence:
            return any(_is_quoted(" ".join(text.split()), note) for text in self.evidence)
        at = note.rfind(self.stale) if self.stale else -1
        return all(note.rfind(each) > at for each in self.expect)


def _is_quoted(text, note):
    starts = range(0, max(1, len(text) - _QUOTED_CHARS + 1), 10)
    return any(text[at : at + _QUOTED_CHARS] in note for at in starts)


def sets(folder):
    files = sorted(folder.glob("recall/*.gz"))
    return {file.name.split(".")[0]: read_cases(file) for file in files}


def exchange(said):
    return [user(said), assistant("ok")]


def probes(folder, cases):
    chance = random.Random(0)
    queries = json.loads((folder / "tool-search" / "bfcl_queries.json").read_text())
    for turn, (name, some) in enumerate(cases.items()):
        for number, case in enumerate(some):
            texts = {m["key"]: m["content"] for thread in case["threads"] for m in thread}
            for question in case["questions"]:
                evidence = [texts[key] for key in question["evidence"]]
                yield Probe(name, not number % 2, case["id"], question["text"], evidence)
        unrelated = [each["query"] for each in queries[turn :: len(cases)]]
        for group, texts in (("unrelated", unrelated), ("small talk", SMALL_TALK * 3)):
            for number, text in enumerate(texts):
                identity = chance.choice(some[number % 2 :: 2])["id"]
                yield Probe(f"{group}, {name}", not number % 2, identity, text)
    longest = max(cases.values(), key=len)
    for name, file in (("shared", folder / "recall" / "everyday.json"), ("own", OWN_EVERYDAY)):
        for number, case in enumerate(json.loads(file.read_text())["cases"]):
            is_fitted_on = name == "own" and not number % 2
            for where, identity in (("alone", "nobody"), ("in a history", longest[number]["id"])):
                yield _everyday(f"everyday, {name}, {where}", is_fitted_on, identity, case)


def _everyday(group, is_fitted_on, identity, case):
    text, expect = case["ask"], case.get("expect") or []
    if "paste" in case:
        text = text.replace("{paste}", "".join(case["paste"].format(n=n) for n in range(25)))
    return Probe(
        group,
        is_fitted_on,
        identity,
        text,
        expect=[expect] if isinstance(expect, str) else expect,
        stale=case.get("stale"),
        past=case.get("past", ()),
        before=case.get("before", ()),
        kind=case["kind"],
    )
