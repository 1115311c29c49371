"""Works 200 threads against a provider that fails one call in twenty, and watches the daemon.

    python -m tests.torture.soak [--minutes N]

Threads are sent photos and files, and are forked, imported and deleted throughout. Clients come and
go. It fails if a later quarter's peak of any measure is well above the second's. Linux only.
"""

import argparse
import re
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

from sessiond.store.sqlite import integrity
from tests.support.daemons import DaemonProcess
from tests.support.provider import ScriptedProvider
from tests.torture import checker, model
from tests.torture.load import CONFIG, Client

CLIENTS, THREADS_EACH, JOBS_PER_CONNECTION, FAULT_RATE = 10, 20, 40, 0.05
PHOTO_BYTES = 500_000
ALLOWED = {"memory MB": 15, "descriptors": 15, "tasks": 60, "WAL MB": 8}
"""How far above the earlier peak is still flat."""


def measure(daemon, rpc):
    process = Path(f"/proc/{daemon.process.pid}")
    resident_kb = int(re.search(r"VmRSS:\s*(\d+)", (process / "status").read_text())[1])
    return {
        "memory MB": resident_kb // 1024,
        "descriptors": len(list((process / "fd").iterdir())),
        "tasks": rpc("daemon/status")["tasks"],
        "WAL MB": Path(f"{daemon.database}-wal").stat().st_size // 2**20,
    }


def work(daemon, client, stop):
    done = 0
    while not stop.is_set():
        with closing(daemon.connect()) as rpc:
            client.attach(rpc)
            while len(client.threads) < THREADS_EACH:
                client.create()
            for _ in range(JOBS_PER_CONNECTION):
                client.run(client.chance.choice(client.jobs()))
                done += 1
                if stop.wait(0.5):
                    break
    return done


def main(minutes):
    with (
        tempfile.TemporaryDirectory() as home,
        closing(ScriptedProvider()) as provider,
        closing(DaemonProcess(home, provider.url)) as daemon,
        ThreadPoolExecutor(CLIENTS) as pool,
    ):
        model.play(provider, FAULT_RATE)
        rpc, stop = (
            daemon.start(**CONFIG, daemon={"head_cache_bytes": 8 * 2**20}),
            threading.Event(),
        )
        clients = [Client(f"c{n}", n, THREADS_EACH) for n in range(CLIENTS)]
        for client in clients:
            client.photo_bytes, client.turns_may_fail = PHOTO_BYTES, True
        working, peaks = [pool.submit(work, daemon, client, stop) for client in clients], []
        try:
            for quarter in range(1, 5):
                end, samples = time.monotonic() + minutes * 15, []
                while time.monotonic() < end and not any(each.done() for each in working):
                    samples.append(measure(daemon, rpc))
                    time.sleep(1)
                if samples:
                    peaks.append({name: max(each[name] for each in samples) for name in ALLOWED})
                    print(f"quarter {quarter}, peaks: {peaks[-1]}", flush=True)
        finally:
            stop.set()
        jobs = sum(each.result() for each in working)
        found = [line for client in clients for line in checker.violations(daemon, client)]
        found += integrity.examine(daemon.database, thorough=True).problems + provider.refusals
        found += [line for line in daemon.log.splitlines() if " ERROR " in line]
        late = {name: max(each[name] for each in peaks[2:]) for name in ALLOWED}
        found += [f"{k} grew" for k, slack in ALLOWED.items() if late[k] > peaks[1][k] + slack]
        print(
            f"{jobs:,} jobs, {daemon.log.count('time-to-first-visible'):,} turns:", found or "flat"
        )
    raise SystemExit(bool(found))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=20)
    main(**vars(parser.parse_args()))
