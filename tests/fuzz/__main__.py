"""Runs one target under atheris, and keeps one input for each place where a check fails."""

import argparse
import hashlib
import importlib
import os
import signal
import sys
import time
import traceback
from pathlib import Path

import atheris

from tests.fuzz import TARGETS
from tests.fuzz.mutation import mutated

_MAX_INPUT_BYTES = 8192
_CPU_S_PER_INPUT = 5


class TooSlow(BaseException):
    """Not an Exception, so that the code under test cannot catch it."""


class Run:
    def __init__(self, name, check, finds, minutes):
        self._name, self._check, self._folder = name, check, finds
        self._began = time.process_time()
        self._end = self._began + 60 * minutes
        self._runs, self._finds = 0, {}

    def one(self, data):
        self._runs += 1
        signal.setitimer(signal.ITIMER_VIRTUAL, _CPU_S_PER_INPUT)
        try:
            self._check(data)
        except (Exception, TooSlow) as error:
            self._keep(data, error)
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        if time.process_time() > self._end:
            self.finish()

    def finish(self, *_):
        minutes = (time.process_time() - self._began) / 60
        counts = f"{self._runs:,} runs, {len(self._finds)} finds"
        print(f"{self._name}: {counts}, {minutes:.1f} minutes of CPU", flush=True)
        os._exit(bool(self._finds))  # libFuzzer's loop never returns.

    def _keep(self, data, error):
        frames = traceback.extract_tb(error.__traceback__)
        place = type(error), tuple((frame.filename, frame.lineno) for frame in frames[-2:])
        file = self._folder / hashlib.sha256(repr(place).encode()).hexdigest()[:8]
        if place not in self._finds:
            print(f"Find: {file}", *traceback.format_exception(error, limit=-4), flush=True)
        if len(data) < self._finds.get(place, sys.maxsize):
            self._finds[place] = len(data)
            file.write_bytes(data)


def _too_slow(*_):
    raise TooSlow


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target", choices=TARGETS)
    parser.add_argument("--minutes", type=float, default=10, help="of CPU time")
    parser.add_argument("--folder", type=Path, default=Path(".fuzz"), help="for corpus and finds")
    parser.add_argument("--replay", type=Path, help="check this one input, and stop")
    given = parser.parse_args()
    if given.replay:
        importlib.import_module(f"tests.fuzz.{given.target}").check(given.replay.read_bytes())
        return
    with atheris.instrument_imports(include=["sessiond"]):
        target = importlib.import_module(f"tests.fuzz.{given.target}")
    corpus, finds = (given.folder / given.target / name for name in ("corpus", "finds"))
    for folder in (corpus, finds):
        folder.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(target.seeds()):
        (corpus / f"seed{number}").write_bytes(seed)

    def mutate(data, max_size, seed):
        return (mutated(data, target.WORDS, seed) or atheris.Mutate(data, max_size))[:max_size]

    flags = [f"-max_len={_MAX_INPUT_BYTES}", f"-artifact_prefix={finds}/", "-verbosity=0"]
    flags.append("-report_slow_units=86400")  # libFuzzer goes by the clock, so it reports a pause.
    run = Run(given.target, target.check, finds, given.minutes)
    signal.signal(signal.SIGVTALRM, _too_slow)
    signal.signal(signal.SIGTERM, run.finish)
    arguments = [sys.argv[0], str(corpus), "-handle_term=0", *flags]
    atheris.Setup(arguments, run.one, custom_mutator=mutate)
    atheris.Fuzz()


main()
