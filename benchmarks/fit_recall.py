"""Fits recall's two models, and prints their tables for sessiond/memory/weights.py.

    python -m benchmarks.fit_recall FOLDER [--vectors FILE] [--home FOLDER]

Each probe of the fitted half is a real turn with the gate held open. For the gate, a probe is a
positive example if its note holds the answer, and a negative one if it wants no note. The bias is
then set so that few enough of the unrelated requests pass, in every set. For the order, each pair
of a found message that is evidence and one that is not is an example. Each group weighs the same.
"""

import os
from collections import Counter
from typing import NamedTuple
from unittest import mock

import numpy as np

from benchmarks import recall, recall_probes
from sessiond.memory import gate, reranking
from tests.support.daemons import DaemonThread

UNRELATED_THAT_PASS = {"WORDS": 0.035, "MEANING": 0.075}
PENALTY = 1e-3


class Example(NamedTuple):
    probe: recall_probes.Probe
    passes: bool
    given: dict | None
    """The gate's features, if anything was found."""
    found: list
    """Each found message's features, and whether it is evidence."""


def examples(folder, vectors, home):
    cases, asked, found = recall_probes.sets(folder), [], []
    merit = reranking.merit

    def held_open(*arguments):
        asked.append(gate.features(*arguments))
        return 1.0

    def noting(question, match, text, best_score):
        found.append((reranking.features(question, match, text, best_score), text))
        return merit(question, match, text, best_score)

    with (
        recall.running(folder, home, DaemonThread) as (daemon, provider),
        mock.patch.object(gate, "confidence", held_open),
        mock.patch.object(reranking, "merit", noting),
    ):
        rpc = recall.started(daemon, provider, cases, vectors)
        for probe in (each for each in recall_probes.probes(folder, cases) if each.is_fitted_on):
            own, every = recall.notes(rpc, provider, probe, lambda: (asked.clear(), found.clear()))
            answers = (*probe.evidence, *probe.expect)
            judged = [(given, any(each in text for each in answers)) for given, text in found]
            passes = probe.passes(every if probe.expect else own)
            yield Example(probe, passes, asked[0] if asked else None, judged)


def logistic(rows, labels, weights):
    """Newton's method, with a small penalty on the weights' size."""
    found = np.zeros(rows.shape[1])
    for _ in range(30):
        chance = 1 / (1 + np.exp(-rows @ found))
        slope = rows.T @ (weights * (chance - labels)) + PENALTY * found
        curve = (rows.T * weights * chance * (1 - chance)) @ rows + PENALTY * np.eye(len(found))
        found -= np.linalg.solve(curve, slope)
    return found


def balanced(kinds, smallest):
    sizes = Counter(kinds)
    return np.array([1 / max(sizes[kind], smallest) / len(sizes) for kind in kinds])


def table(names, weights):
    return {name: round(float(weight), 2) for name, weight in zip(names, weights, strict=True)}


def fit_gate(measured, passing):
    usable = [e for e in measured if e.given and (e.passes or not e.probe.wants_a_note)]
    names = [name for name in usable[0].given if any(each.given[name] for each in usable)]
    kinds = [(each.probe.group.partition(",")[0], each.probe.wants_a_note) for each in usable]
    rows = np.array([[each.given[name] for name in names] for each in usable], float)
    weights = logistic(rows, np.array([wanted for _, wanted in kinds], float), balanced(kinds, 30))
    scores = {}
    for probe, _, given, _ in measured:
        if probe.group.startswith("unrelated"):
            score = weights @ [given[name] for name in names] if given else -99
            scores.setdefault(probe.group, []).append(score)
    weights[names.index("bias")] -= max(np.quantile(s, 1 - passing) for s in scores.values())
    return table(names, weights)


def fit_order(measured):
    usable = [each for each in measured if len({is_evidence for _, is_evidence in each.found}) == 2]
    names = [n for n in usable[0].found[0][0] if any(f[n] for e in usable for f, _ in e.found)]
    shares = balanced([each.probe.group.partition(",")[0] for each in usable], 100)
    rows, weights = [], []
    for example, share in zip(usable, shares, strict=True):
        right, wrong = (
            np.array([[f[n] for n in names] for f, label in example.found if label is it], float)
            for it in (True, False)
        )
        differences = (right[:, None] - wrong).reshape(-1, len(names))
        rows += list(differences)
        weights += [share / len(differences)] * len(differences)
    return table(names, logistic(np.array(rows), np.ones(len(rows)), np.array(weights)))


if __name__ == "__main__":
    given = recall.arguments(__doc__).parse_args()
    os.environ["TIKTOKEN_CACHE_DIR"] = str(given.folder / "tiktoken")
    way, measured = "MEANING" if given.vectors else "WORDS", list(examples(**vars(given)))
    print(f"GATE_BY_{way} =", fit_gate(measured, UNRELATED_THAT_PASS[way]))
    print(f"ORDER_BY_{way} =", fit_order(measured))
