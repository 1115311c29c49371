"""How often the note that the provider receives holds the answer, and how often it is uncalled for.

    python -m benchmarks.recall FOLDER [--vectors FILE] [--home FOLDER] [--half fitted]

Each probe of recall_probes.py is a real turn, with the default settings but for a longer deadline.
It is asked today, whenever the set says it was. A note holds evidence if it quotes 60 characters of
a message that the set's authors labelled. An everyday case passes if the answer is in any note of
the request, since recall does not repeat itself. With --vectors the local embedder is used, and its
vectors are kept in FILE between runs. With --home the loaded histories are kept too.
"""

import argparse
import os
import re
import statistics
import tempfile
from collections import defaultdict
from contextlib import closing, contextmanager
from pathlib import Path

import tiktoken

from benchmarks import recall_probes
from benchmarks.rig import settle
from tests.support.daemons import DaemonProcess
from tests.support.provider import ScriptedProvider


@contextmanager
def running(folder, home=None, kind=DaemonProcess, **config):
    with (
        tempfile.TemporaryDirectory() as temporary,
        closing(ScriptedProvider()) as provider,
        closing(kind(home or temporary, provider.url)) as daemon,
    ):
        daemon.env["TIKTOKEN_CACHE_DIR"] = str(folder.absolute() / "tiktoken")
        daemon.configure(**config)
        yield daemon, provider


def load(rpc, identity, threads):
    for messages in threads:
        rpc.thread(identity=identity).append(messages)


def started(daemon, provider, cases, vectors):
    """Start a daemon that has every case, indexed and perhaps embedded."""
    if vectors:
        from benchmarks.cached_embedder import CachedEmbedder

        provider.embed = CachedEmbedder(vectors)
    memory = {"embedder": vectors and "lab/minilm"}
    rpc = daemon.start(memory=memory, database={"synchronous": "normal"})
    for case in (case for some in cases.values() for case in some):
        if not rpc("thread/list", identity=case["id"], limit=1)["threads"]:
            load(rpc, case["id"], case["threads"])
    settle(rpc)
    return rpc


@contextmanager
def with_its_past(rpc, probe):
    threads = [rpc.thread(identity=probe.identity) for _ in probe.past]
    for thread, said in zip(threads, probe.past, strict=True):
        thread.append(recall_probes.exchange(said))
    if threads:
        settle(rpc)
    yield
    for thread in threads:
        thread("thread/delete")


def notes(rpc, provider, probe, before_asking=lambda: None):
    """Returns the note on the probe's message, and all the notes in that request."""
    with with_its_past(rpc, probe):
        thread = rpc.thread(identity=probe.identity)
        for said, reply in probe.turns:
            provider.script(reply)
            thread.turn(said)
        before_asking()
        assert thread.turn(probe.text)["recall"]["outcome"] == "done"
        thread("thread/delete")
    sent = [m["content"] for m in provider.log.pop()["messages"] if m["role"] == "user"]
    found = ["".join(re.findall(r"<recall>.*</recall>", text, re.DOTALL)) for text in sent]
    return found[-1], "\n".join(found)


def main(folder, vectors, home, half):
    cases, results = recall_probes.sets(folder), defaultdict(list)
    with running(folder, home) as (daemon, provider):
        rpc = started(daemon, provider, cases, vectors)
        for probe in recall_probes.probes(folder, cases):
            if probe.is_fitted_on == (half == "fitted"):
                own, every = notes(rpc, provider, probe)
                results[probe.group].append(
                    (probe, probe.passes(every if probe.expect else own), own)
                )
    count = tiktoken.get_encoding("o200k_base").encode_ordinary
    for group, found in results.items():
        share, size = statistics.mean(passed for _, passed, _ in found), f"of {len(found)}"
        if group.startswith(("unrelated", "small talk")):
            print(f"{group}: a note for {1 - share:.1%} {size}")
        else:
            tokens = statistics.mean(len(count(note)) for _, _, note in found if note)
            missed = " ".join(probe.kind for probe, passed, _ in found if probe.kind and not passed)
            print(f"{group}: {share:.1%} {size}; {tokens:.0f} tokens a note; {missed}")


def arguments(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--vectors", type=Path)
    parser.add_argument("--home", type=Path)
    return parser


if __name__ == "__main__":
    parser = arguments(__doc__)
    parser.add_argument("--half", choices=("fitted", "held out"), default="held out")
    given = parser.parse_args()
    os.environ["TIKTOKEN_CACHE_DIR"] = str(given.folder / "tiktoken")
    main(**vars(given))
