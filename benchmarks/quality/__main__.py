"""Judge a real model: what it learns, and what it still knows after a compaction.

    python -m benchmarks.quality [--model NAME] [--half tuning] [--only learning]

It runs a real daemon in a temporary home, with the default settings but for longer deadlines on
memory. That daemon sees no key unless you name the variable that holds one.
"""

import argparse
import json
import os
import sys
import tempfile
import time
from contextlib import closing, contextmanager
from pathlib import Path

from benchmarks.quality import parts, scoring
from tests.support.daemons import DaemonProcess

PARTS = ("learning", "answers", "baseline", "echoes", "tools")
_LOCAL_REPLY_TOKENS = 40
"""The embedded model is slow, so an answer must come at the start of its reply to count."""


@contextmanager
def connected(arguments, with_tools=False):
    provider, table = arguments.model.partition("/")[0], {}
    if provider == "local":
        table = {"max_output_tokens": _LOCAL_REPLY_TOKENS, "tools": with_tools}
    table |= {"base_url": arguments.base_url, "api_key_env": arguments.key_env}
    with tempfile.TemporaryDirectory() as home, closing(DaemonProcess(home, "")) as daemon:
        daemon.config = {
            "providers": {provider: table},
            "agents": {"default": {"model": arguments.model}, **parts.AGENTS},
            # A machine that is busy with the model must not make memory late.
            "memory": {"block_deadline_ms": 20_000, "recall_each_turn_ms": 20_000},
        }
        if arguments.key_env:
            daemon.env[arguments.key_env] = os.environ.get(arguments.key_env, "")
        if provider == "local":
            del daemon.env["SESSIOND_OFFLINE"]
            daemon.env["TIKTOKEN_CACHE_DIR"] = "/dev/null/none"  # So it fetches only the model.
            arguments.models.mkdir(parents=True, exist_ok=True)
            (daemon.home / "cache").mkdir()
            (daemon.home / "cache" / "models").symlink_to(arguments.models.absolute())
        rpc = daemon.start()
        rpc.socket.settimeout(None)
        yield rpc


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--model", default="local/HuggingFaceTB/SmolLM2-1.7B-Instruct")
    parser.add_argument("--base-url", help="of the model's provider, if it is not a preset's")
    parser.add_argument("--key-env", metavar="VARIABLE", help="that holds the provider's key")
    parser.add_argument("--half", choices=scoring.HALVES, default="held_out")
    parser.add_argument("--language", choices=("en", "es", "de"))
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--log", type=Path, default=os.devnull, help="keeps each memory and reply")
    parser.add_argument(
        "--models", type=Path, default=Path(sys.prefix, "models"), help="keeps embedded models"
    )
    arguments = parser.parse_args()
    cases = [
        c for c in scoring.read_half(arguments.half) if arguments.language in (None, c["language"])
    ]
    only, tally, started = arguments.only, scoring.Tally(), time.monotonic()
    with Path(arguments.log).open("w", encoding="utf-8", buffering=1) as file:

        def log(**record):
            print(json.dumps(record, ensure_ascii=False), file=file)
            print(".", end="", file=sys.stderr, flush=True)

        with connected(arguments) as rpc:
            run = parts.Run(rpc, tally, log)
            if "learning" in only or "answers" in only:
                run.learning(cases, with_answers="answers" in only)
            if "baseline" in only:
                run.baseline(cases)
            if "echoes" in only:
                run.echoes(cases)
        if "tools" in only:
            with connected(arguments, with_tools=True) as rpc:
                parts.Run(rpc, tally, log).tools()
    minutes = (time.monotonic() - started) / 60
    print(f"\n{arguments.model}, {arguments.half}, {len(cases)} conversations, {minutes:.0f} min")
    print(tally.table())


if __name__ == "__main__":
    main()
