"""What tools cost in the prompt, and how often tool search finds the right one.

    python -m benchmarks.tools FOLDER [--embedder]

FOLDER holds tiktoken/, transcripts/tools/tau2_airline.json, and tool-search/ with a catalogue and
labelled queries. Weights were tuned on the even-numbered queries. --embedder loads the local one.
"""

import argparse
import json
import os
import statistics
from pathlib import Path

import tiktoken

from benchmarks.recall import running

AGENTS = {
    name: {"tool_dialect": name, "builtin_tools": []} for name in ("python", "typescript")
} | {
    "native": {"builtin_tools": []},
    "full": {
        "builtin_tools": ["history", "memory", "request_plan_review"],
        "subagents": ["default"],
    },
}


def tools_segment(rpc, agent, tools):
    segments = rpc("agent/prompt", name=agent, tools=tools)["segments"]
    assert rpc("daemon/status")["tokenizer"] == "o200k_base"
    return next(segment for segment in segments if segment["name"] == "tools")


def report_sizes(rpc, airline, catalogue):
    native = tools_segment(rpc, "native", airline)["tokens"]
    for dialect in ("python", "typescript"):
        tokens = tools_segment(rpc, dialect, airline)["tokens"]
        print(
            f"airline, {dialect}: {tokens:,} tokens against {native:,}, {tokens / native - 1:.1%}"
        )
    served, encode = (
        tools_segment(rpc, "full", catalogue),
        tiktoken.get_encoding("o200k_base").encode,
    )
    for each in json.loads(served["text"]):
        print(f"{each['function']['name']}: {len(encode(json.dumps(each, separators=(',', ':'))))}")
    print(f"all built-in tools: {served['tokens']}")
    print(f"{len(catalogue):,} tools: {tools_segment(rpc, 'default', catalogue)['tokens']} tokens")


def report_search(name, thread, queries):
    def is_found(query):
        found = thread("tool/search", query=query["query"], limit=5)["tools"]
        return any(each["name"] in query["tools"] for each in found)

    hits = list(map(is_found, queries))
    parts = {"all": hits, "tuned on": hits[::2], "held out": hits[1::2]}
    figures = (f"{part} {statistics.mean(h):.1%} (n={len(h)})" for part, h in parts.items())
    print(f"{name}, right tool in the top 5:", ", ".join(figures))


def main(folder, embedder):
    def read(name):
        return json.loads((folder / name).read_text())

    os.environ["TIKTOKEN_CACHE_DIR"] = str(folder / "tiktoken")
    catalogue, queries = (
        read(f"tool-search/bfcl_{name}.json") for name in ("catalogue", "queries")
    )
    with running(folder, agents=AGENTS) as (daemon, _):
        rpc = daemon.start()
        report_sizes(rpc, read("transcripts/tools/tau2_airline.json"), catalogue)
        thread = rpc.thread(tools=catalogue)
        report_search("Words only", thread, queries)
        if embedder:
            del daemon.env["SESSIOND_OFFLINE"]
            rpc = daemon.restart(memory={"embedder": "local"})
            rpc.socket.settimeout(200)
            report_search("With the embedder", rpc.on(thread), queries)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--embedder", action="store_true")
    main(**vars(parser.parse_args()))
