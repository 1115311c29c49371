"""What agent transcripts cost when they are replayed as real turns, with their real pauses.

    python -m benchmarks.billing FOLDER [--only NAME ...]

FOLDER holds transcripts/ (OpenAI chat format), pauses.json (by file, the indexes of the messages
that came after over five minutes) and tiktoken/. The scripted model gives each recorded reply, and
the app answers each call with its recorded result. Every request that reaches the provider is
billed, summaries and extraction too, at one model's prices. The cache serves the longest prefix of
whole messages that was sent since the last pause. "Never" sends the same steps and nothing else.

*Grounding* is the share of the identifiers in the recorded calls, of those that stood earlier in
the transcript, that are in the request which produced the call. A summary is 1,000 tokens that
repeat no identifier.
"""

import argparse
import json
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

from benchmarks import replay
from benchmarks.replay import Prices

LONG_CHARS = 300_000


class Setup(NamedTuple):
    prices: Prices = Prices()
    config: dict = {}  # noqa: RUF012
    player: type = replay.Player


OFF = {"economize": False}
SETUPS = {
    "defaults": Setup(),
    "economize = false": Setup(config={"context": OFF}),
    "compacting at 100k": Setup(
        config={"context": OFF | {"idle_after_s": 0, "prepare_at": 0.1, "compact_at": 0.1}}
    ),
    "reads at 0.05": Setup(Prices(read=0.05)),
    "reads at 0.05, economize = false": Setup(Prices(read=0.05), {"context": OFF}),
    "a summarizer at a fifth": Setup(Prices(summarizer=0.2)),
    "through the openai SDK": Setup(player=replay.SdkPlayer),
}


def scripts(folder):
    pauses = json.loads((folder / "pauses.json").read_text())
    files = sorted((folder / "transcripts").glob("*.json"))
    found = {
        file: replay.steps(json.loads(file.read_text()), pauses.get(file.name, ()))
        for file in files
    }
    long = {f.stem: script for f, script in found.items() if f.stat().st_size > LONG_CHARS}
    short = {f.stem: script for f, script in found.items() if f.stem not in long}
    return {"long": long, "joined": {"joined": replay.joined(long.values())}, "short": short}


def measure(folder, setup, group):
    prices, config, kind = SETUPS[setup]
    with kind(folder, prices, config) as player:
        return {name: player.play(script) for name, script in scripts(folder)[group].items()}


def main(folder, only, groups):
    jobs = [(setup, group) for setup in only for group in groups]
    with ProcessPoolExecutor(2) as pool:
        running = {job: pool.submit(measure, folder.absolute(), *job) for job in jobs}
        measured = {job: future.result() for job, future in running.items()}
    for (setup, group), outcomes in measured.items():
        total = sum(map(Counter, outcomes.values()), Counter())
        each = ", ".join(f"{o['never'] / o['bill']:.2f}" for o in outcomes.values())
        print(
            f"{setup}, {group}: {total['never'] / total['bill']:.2f} times cheaper than never"
            f"{f' ({each})' if group == 'long' else ''}; grounding "
            f"{total['grounded'] / total['needed']:.3f} of {total['needed']}; {total['clear']} "
            f"clearings, {total['summary']} summaries; housekeeping "
            f"{total['housekeeping'] / total['bill']:.1%} of the bill; `usage` estimates "
            f"{total['estimate'] / 1000:,.0f}k saved"
        )
        if (other := measured.get((_without_economy(setup), group))) and other is not outcomes:
            worst, name = max((outcomes[n]["bill"] / other[n]["bill"], n) for n in outcomes)
            print(f"  at most {worst:.3f} times its cost with economize = false ({name})")


def _without_economy(setup):
    return "economize = false" if setup == "defaults" else f"{setup}, economize = false"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", choices=SETUPS, default=list(SETUPS))
    parser.add_argument("--groups", nargs="+", default=["long", "joined", "short"])
    main(**vars(parser.parse_args()))
