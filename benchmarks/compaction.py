"""What compaction keeps, and whether anyone waits for it.

    python -m benchmarks.compaction FOLDER [--only retention rendering waiting]

FOLDER holds transcripts/ (OpenAI chat format) and tiktoken/ (the o200k_base vocabulary). Everything
runs through a real daemon. The summary is scripted: 1,000 tokens that repeat no identifier.
"""

import argparse
import json
import os
import statistics
import tempfile
import threading
import time
from collections import Counter, defaultdict
from contextlib import closing, contextmanager
from pathlib import Path

import tiktoken

from benchmarks import retention
from sessiond.config.settings import ContextSettings
from tests.support.daemons import DaemonThread, clean_environment
from tests.support.provider import ScriptedProvider, say
from tests.support.samples import prose

LONG_TOKENS = 50_000
DEFAULTS = ContextSettings()


def count(text):
    return len(tiktoken.get_encoding("o200k_base").encode_ordinary(text))


def size(messages):
    return count(retention.text_of(messages))


def length_class(transcript):
    return "long" if size(transcript) >= LONG_TOKENS else "short"


@contextmanager
def running(**config):
    with (
        tempfile.TemporaryDirectory() as home,
        closing(ScriptedProvider()) as provider,
        closing(DaemonThread(home, provider.url)) as daemon,
    ):
        encoding = tiktoken.get_encoding("o200k_base")
        provider.defaults["small"] = encoding.decode(encoding.encode(prose(1000))[:1000])
        yield daemon, provider, daemon.start(**config)
        assert not provider.refusals


def compacted(rpc, case, rounds):
    """Append the case to a new thread in `rounds` parts, and compact after each."""
    thread, messages = rpc.thread(), case.messages
    keep = min(DEFAULTS.keep_recent_tokens, size(messages) // 10)
    ends = [
        retention.group_start(messages, len(messages) * n // rounds) for n in range(1, rounds + 1)
    ]
    for start, end in zip([0, *ends], ends, strict=False):
        thread.append(messages[start:end])
        outcome = thread.compact(keep_recent_tokens=keep)["outcome"]
        assert outcome == "compacted" or rounds > 1
    return thread


def measure_retention(transcripts):
    runs = {
        "one compaction": ({}, 1),
        "five compactions": ({}, 5),
        "one, with no ledger": ({"ledger_max_tokens": 0}, 1),
        "one, with no kept words": ({"user_words_max_tokens": 0}, 1),
    }
    for name, (context, rounds) in runs.items():
        tally = defaultdict(Counter)
        with running(context=context) as (_, _, rpc):
            for transcript in transcripts:
                for case in retention.cases(transcript):
                    thread = compacted(rpc, case, rounds)
                    thread.turn("Go on.")
                    sizes = {
                        "before": size(case.messages),
                        "after": size(thread.request()["messages"]),
                    }
                    sent = retention.text_of(thread.request()["messages"])
                    ledger = sent.partition("<identifiers>\n")[2].partition("\n</identifiers>")[0]
                    assert count(ledger) <= 1000
                    kept = len(case.needed & retention.identifiers(sent))
                    done = len(thread.generations()) - 1
                    for group in (length_class(transcript), "all"):
                        tally[group].update(
                            cases=1, needed=len(case.needed), kept=kept, compactions=done, **sizes
                        )
        for group in ("long", "short", "all"):
            seen = tally[group]
            print(
                f"retention, {name}, {group}: {seen['kept']}/{seen['needed']} = "
                f"{seen['kept'] / seen['needed']:.1%} in {seen['cases']} cases, "
                f"{seen['compactions']} compactions, "
                f"at {seen['after'] / seen['before']:.1%} of the size"
            )


def measure_rendering(transcripts):
    inputs = defaultdict(list)
    for rendering in ("markers", "full"):
        with running(context={"summarizer_tool_rendering": rendering}) as (_, provider, rpc):
            for transcript in filter(lambda each: length_class(each) == "long", transcripts):
                thread = rpc.thread()
                thread.append(transcript)
                assert thread.compact()["method"] == "summary"
                inputs[rendering].append(size(provider.last("small")["messages"]))
    each = ", ".join(f"{m / f:.1%}" for m, f in zip(inputs["markers"], inputs["full"], strict=True))
    markers, full = sum(inputs["markers"]), sum(inputs["full"])
    print(f"summarizer input: markers {markers:,} / full {full:,} = {markers / full:.1%} ({each})")


def measure_waiting(transcripts, rounds=10):
    samples = defaultdict(list)
    transcript = max(transcripts, key=size)
    with running() as (daemon, provider, rpc):
        summary = provider.defaults["small"]
        for name in ("usual", "mid-compaction") * rounds:
            thread = rpc.thread()
            thread.append(transcript)
            thread.turn()
            rpc("history/search", query="wait for the index")
            if name == "mid-compaction":
                gate = provider.gate()
                provider.script(say(gate, summary), model="small")
                daemon.clock.skip(DEFAULTS.idle_after_s + 1)
                gate.reached()
                threading.Timer(5, gate.set).start()
            time.sleep(0.5)
            started = time.perf_counter()
            assert thread.turn()["status"] == "completed"
            samples[name].append((time.perf_counter() - started) * 1000)
            if name == "mid-compaction":
                assert not gate.is_set()
                gate.wait()
            thread("thread/delete")
    for name, taken in samples.items():
        print(
            f"a turn, {name}: median {statistics.median(taken):.1f} ms, worst {max(taken):.1f} ms"
        )


MEASURES = {
    "retention": measure_retention,
    "rendering": measure_rendering,
    "waiting": measure_waiting,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", choices=MEASURES, default=list(MEASURES))
    arguments = parser.parse_args()
    environment = clean_environment("") | {"TIKTOKEN_CACHE_DIR": str(arguments.folder / "tiktoken")}
    os.environ.clear()
    os.environ.update(environment)
    files = sorted((arguments.folder / "transcripts").glob("*.json"))
    for measure in arguments.only:
        MEASURES[measure]([json.loads(file.read_text()) for file in files])
