"""Has a release store threads on both engines, and records the request that each would send next.

Run it once for each release, from a checkout of that release, so that its code is what runs:

    cd RELEASE && PYTHONPATH=. python PATH/TO/THIS/write.py
"""

import base64
import json
import os
import tempfile
from contextlib import closing
from pathlib import Path

from sessiond.store import schema
from tests.compat import dumps
from tests.support import postgres
from tests.support.daemons import DaemonThread
from tests.support.provider import ScriptedProvider
from tests.support.samples import assistant, chatter, result, tool, user

CONFIG = {"agents": {"texty": {"tool_dialect": "python"}}}
LEASE = base64.b64encode(b"<li>The deposit is held by Quillfeather.</li>").decode()


def fill(rpc):
    rpc("memory/add", text="Has a cat called Miso")
    rpc.thread().append([user("My sister Ana lives in Cusco")])
    noted = rpc.thread(title="noted")
    noted.turn("Where does my sister live?", context="<li>Tea</li>")
    file = {"type": "file", "file": {"filename": "lease.txt", "file_data": LEASE}}
    attached = rpc.thread(title="attached")
    rpc(
        "turn/wait",
        turn_id=attached("turn/start", content=[{"type": "text", "text": "Read this"}, file])[
            "turn_id"
        ],
    )
    texty = rpc.thread(title="dialect", agent="texty", tools=[tool("look")])
    texty.append([user("Go"), assistant(None, ("c", "look", {})), result("c", "<b>Hi</b>")])
    texty.turn("And?")
    folded = rpc.thread(title="folded")
    folded.append([user("I keep bees"), assistant("Nice"), *chatter(2, words=20)])
    folded.compact(keep_recent_tokens=0)
    folded.turn("Hello")
    rpc("history/search", query="wait for the index")
    threads = {"noted": noted, "attached": attached, "dialect": texty, "folded": folded}
    return {title: thread.request() for title, thread in threads.items()}


def rows_of(url):
    """Each table's rows as JSON, and the value of each sequence."""
    tables = postgres.sql(url, "SELECT tablename FROM pg_tables WHERE schemaname = 'public'")
    rows = {
        name: json.loads(postgres.sql(url, f"SELECT json_agg(t) FROM {name} t")[0][0] or "[]")
        for (name,) in sorted(tables)
        if name not in ("alembic_version", "daemons", "commits", "claims")
    }
    counters = "SELECT sequencename, last_value FROM pg_sequences WHERE last_value IS NOT NULL"
    return {"rows": rows, "sequences": dict(postgres.sql(url, counters))}


def main():
    os.environ["SESSIOND_OFFLINE"] = "1"
    with closing(postgres.Postgres()) as server, closing(ScriptedProvider()) as provider:
        for engine, url in (("sqlite", None), ("postgresql", server.create(empty=True))):
            with (
                tempfile.TemporaryDirectory(prefix="sd-") as home,
                closing(DaemonThread(home, provider.url)) as daemon,
            ):
                requests = fill(daemon.start(**CONFIG, database={"url": url}))
                daemon.stop()
                stored = rows_of(url) if url else dumps.dump(daemon.database)
                kept = {"config": CONFIG, "requests": requests, "stored": stored}
                file = Path(__file__).with_name(f"{schema.LATEST}.{engine}.json")
                file.write_text(json.dumps(kept, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    main()
