"""How often recall finds a question's evidence, and how often it speaks when it should not.

    python -m benchmarks.recall FOLDER [--vectors FILE] [--postgres]

FOLDER holds tiktoken/, and recall/ with one gzipped JSON-lines file per set. A line is a case:
{id, threads: [[{key, role, name?, content, created_at}]], questions: [{text, evidence, asked_at}]}.
Each case is loaded into an identity of its own. Weights were tuned on the even-numbered cases.
With --vectors the local embedder is used too, and its vectors are kept in FILE between runs.
"""

import argparse
import random
import statistics
import tempfile
from collections import defaultdict
from contextlib import closing, contextmanager, nullcontext
from pathlib import Path

from benchmarks.rig import read_cases, settle
from tests.support.daemons import DaemonProcess
from tests.support.postgres import Postgres
from tests.support.provider import ScriptedProvider

SMALL_TALK = Path(__file__).with_name("small_talk.txt").read_text().splitlines()
TURNS_PER_KIND = 240


@contextmanager
def running(folder, **config):
    with (
        tempfile.TemporaryDirectory() as home,
        closing(ScriptedProvider()) as provider,
        closing(DaemonProcess(home, provider.url)) as daemon,
    ):
        daemon.env["TIKTOKEN_CACHE_DIR"] = str(folder.absolute() / "tiktoken")
        daemon.configure(**config)
        yield daemon, provider


def load(rpc, identity, threads):
    """Returns each message's key, by its id."""
    keys = {}
    for messages in threads:
        ids = rpc.thread(identity=identity).append(messages)
        keys |= {id: message["key"] for id, message in zip(ids, messages, strict=True)}
    return keys


def report_ranking(rpc, name, cases):
    shares = defaultdict(list)
    for number, case in enumerate(cases):
        for question in case["questions"]:
            wanted = {"query": question["text"], "now": question["asked_at"], "limit": 10}
            hits = rpc("memory/recall", identity=case["id"], **wanted)["hits"]
            found = {case["keys"][hit["id"]] for hit in hits}
            share = statistics.mean(key in found for key in question["evidence"])
            shares["held out" if number % 2 else "tuned on"].append(share)
            shares["all"].append(share)
    figures = (
        f"{part} {statistics.mean(s):.3f} (n={len(s)})" for part, s in sorted(shares.items())
    )
    print(f"{name}, evidence in the top 10:", ", ".join(figures))


def noted(rpc, case, text):
    """The keys of the messages in a real turn's note."""
    thread = rpc.thread(identity=case["id"])
    record = thread.turn(text)["recall"]
    assert record["outcome"] == "done"
    thread("thread/delete")
    return {case["keys"][id] for id in record["ids"]}


def report_notes(rpc, name, cases):
    chance = random.Random(0)
    own = [(case, question) for case in cases for question in case["questions"]]
    own = chance.sample(own, min(TURNS_PER_KIND, len(own)))
    held = [bool(noted(rpc, case, q["text"]).intersection(q["evidence"])) for case, q in own]
    strangers, chats = [], []
    for number in range(TURNS_PER_KIND):
        case, other = chance.sample(cases, 2)
        strangers.append(bool(noted(rpc, case, chance.choice(other["questions"])["text"])))
        chats.append(bool(noted(rpc, case, SMALL_TALK[number % len(SMALL_TALK)])))
    print(
        f"{name}, notes: hold evidence for {statistics.mean(held):.0%} of {len(held)} questions; "
        f"appear for {statistics.mean(strangers):.0%} of another case's questions "
        f"and {statistics.mean(chats):.0%} of small talk ({TURNS_PER_KIND} each)"
    )


def main(folder, vectors, postgres):
    sets = {
        file.name.split(".")[0]: read_cases(file) for file in sorted(folder.glob("recall/*.gz"))
    }
    with (
        closing(Postgres()) if postgres else nullcontext() as server,
        running(folder) as (daemon, provider),
    ):
        rpc = daemon.start(database={"url": server and server.create()})
        for case in (case for cases in sets.values() for case in cases):
            case["keys"] = load(rpc, case["id"], case["threads"])
        for embedder in (None, "lab/minilm") if vectors else (None,):
            if embedder:
                from benchmarks.cached_embedder import CachedEmbedder

                provider.embed = CachedEmbedder(vectors)
                rpc = daemon.restart(memory={"embedder": embedder})
            settle(rpc)
            print("With the embedder" if embedder else "Words only", flush=True)
            for name, cases in sets.items():
                report_ranking(rpc, name, cases)
                report_notes(rpc, name, cases)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--vectors", type=Path)
    parser.add_argument("--postgres", action="store_true", help="use a throwaway server")
    main(**vars(parser.parse_args()))
