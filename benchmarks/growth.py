"""How large the database is beside the text that it holds.

    python -m benchmarks.growth [--data FOLDER] [--turns N]

One thread has 2,000 turns through the Python client, with default settings, and is compacted after
every hundredth. Requests and replies have 400 characters, and a summary 2,000. They are drawn from
twelve words, and then, given the FOLDER of benchmarks.recall, cut from LongMemEval's conversations.
Only messages count as text. The size is that of the file once the daemon has stopped.
"""

import argparse
import asyncio
import itertools
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path

from benchmarks.rig import CHARS, Provider, daemon_on, passages
from sessiond import AsyncClient

SUMMARY_PIECES = 5
TURNS_PER_COMPACTION = 100
SHOWN_BYTES = 40_000

PAGES = """SELECT tbl_name, type, sum(pgsize) FROM dbstat JOIN sqlite_master USING (name)
GROUP BY name"""


async def converse(socket, texts, turns):
    async with AsyncClient(socket) as host:
        thread = await host.create_thread()
        for number in range(1, turns + 1):
            request = next(texts)
            assert len((await thread.ask(request)).text) == CHARS
            if number % TURNS_PER_COMPACTION == 0:
                assert (await host.compact_thread(thread.id)).outcome == "compacted"
        assert await host.search_history(request)
        assert not (await host.status()).pending_index
        assert (await thread.get()).message_count == 2 * turns
        reasons = [generation.reason for generation in await thread.generations()]
        assert reasons.count("compact") == turns // TURNS_PER_COMPACTION


def measure(source, turns, data):
    """Bytes: by what holds them, of the file, and of the text."""
    texts = passages(data if source == "real prose" else None)

    async def answer(model, body):
        yield "".join(itertools.islice(texts, 1 if model == "big" else SUMMARY_PIECES))

    with closing(Provider(answer)) as provider, daemon_on(provider.url, data) as daemon:
        daemon.start(lab={"input_price": 3, "cached_price": 0.3, "output_price": 15})
        asyncio.run(converse(daemon.socket, texts, turns))
        daemon.stop()
        daemon.sql("PRAGMA wal_checkpoint(TRUNCATE)")
        sizes = Counter()
        for table, kind, size in daemon.sql(PAGES):
            name = "the word index" if "_words" in table else table
            sizes[f"{name}, indexes" if kind == "index" else name] += size
        ((text,),) = daemon.sql("SELECT sum(length(CAST(text AS BLOB))) FROM messages")
        return sizes, daemon.database.stat().st_size, text


def main(data, turns):
    sources = ["12 words", "real prose"] if data else ["12 words"]
    with ProcessPoolExecutor() as pool:
        measured = pool.map(partial(measure, turns=turns, data=data), sources)
        sizes, files, texts = zip(*measured, strict=True)
    shown = [name for name, size in sum(sizes, Counter()).most_common() if size > SHOWN_BYTES]
    rows = {name: [each[name] for each in sizes] for name in shown}
    listed = [sum(column) for column in zip(*rows.values(), strict=True)]
    rows["the rest, and free pages"] = [a - b for a, b in zip(files, listed, strict=True)]
    rows |= {"the database": files, "its messages' text": texts}
    print(f"{f'kB after {turns:,} turns':<28}", *(f"{name:>11}" for name in sources))
    for name, row in rows.items():
        print(f"{name:<28}", *(f"{size / 1000:11,.0f}" for size in row))
    print(f"{'times the text':<28}", *(f"{a / b:11.2f}" for a, b in zip(files, texts, strict=True)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--turns", type=int, default=2000)
    main(**vars(parser.parse_args()))
