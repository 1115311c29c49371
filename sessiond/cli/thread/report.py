"""thread report: one HTML page that needs nothing else, and may load nothing else."""

import base64
import hashlib
from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

import click

from sessiond.cli.files.write_document import write_out
from sessiond.cli.options import inspecting
from sessiond.cli.render import describe
from sessiond.cli.render.output import counted, dollars, percent
from sessiond.cli.thread import charts
from sessiond.cli.thread.group import find_thread, thread_argument
from sessiond.client.sync import Client, Thread
from sessiond.core.text import one_line, printable, shorten
from sessiond.core.version import __version__
from sessiond.protocol.results import Generation

_PAGE = Path(__file__).with_name("page")


@click.command()
@thread_argument
@click.option(
    "--output",
    "-o",
    type=click.Path(dir_okay=False, allow_dash=True, path_type=Path),
    help="A file, or - for stdout.  [default: the thread's id, then .html]",
)
def report(thread_id: str | None, output: Path | None) -> None:
    """Write a web page of a thread: context size, cache, cost, generations and transcript."""
    with inspecting() as host:
        thread = find_thread(host, thread_id)
        facts = _gather(host, thread)
    write_out(_render(facts), output or Path(f"{thread.id}.html"))


def _gather(host: Client, thread: Thread) -> dict[str, Any]:
    generations, calls = thread.generations(), host.model_calls(thread_id=thread.id)[::-1]
    sizes, born_in = _history(thread, generations)
    return {
        "thread": thread.get(),
        "messages": thread.read(),
        "generations": generations,
        "born_in": born_in,
        "total": next(iter(host.usage(by="total", thread_id=thread.id)), None),
        "purposes": host.usage(by="purpose", thread_id=thread.id),
        "context": charts.context_chart(sizes),
        "cache": charts.cache_chart(calls),
        "cost": charts.cost_chart(calls),
    }


def _history(
    thread: Thread, generations: Sequence[Generation]
) -> tuple[list[charts.Size], dict[str, int]]:
    """The context's size at each step, and the generation in which each message was first seen.

    It goes by the stored counts and not by the calls, so an imported thread has a history too.
    """
    sizes: list[charts.Size] = []
    born_in: dict[str, int] = {}
    for generation in generations:
        seen = thread.read(generation=generation.number)
        new = [each for each in seen if each.id not in born_in and not describe.is_summary(each)]
        tokens = max(0, generation.tokens - sum(each.tokens for each in new))
        # What is left over after a compaction is recall notes, which came with later requests.
        requests = sum(each.role == "user" for each in new)
        receipt = generation.receipt if requests else None
        notes = max(0, tokens - receipt.tokens_after) if receipt else 0
        tokens -= notes
        opened_at = min([generation.created_at, *(each.created_at for each in new[:1])])
        sizes.append(charts.Size(opened_at, tokens, generation))
        for message in new:
            note = 0
            if message.role == "user":
                note = notes // requests
                notes, requests = notes - note, requests - 1
            tokens += message.tokens + note
            sizes.append(charts.Size(message.created_at, tokens))
            born_in[message.id] = generation.number
    return sizes, born_in


def _render(facts: dict[str, Any]) -> Iterator[str]:
    import jinja2

    pages = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_PAGE),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters |= {
        "counted": counted,
        "dollars": dollars,
        "percent": percent,
        "stamp": charts.stamp,
        "receipt": describe.receipt_line,
        "extras": describe.extras,
        "saving": describe.saving,
        "number": lambda value: "-" if value is None else f"{value:,}",
        "gist": lambda text: shorten(one_line(text[:1000]), 110),
    }
    assets = {kind: (_PAGE / f"report.{kind}").read_text("utf-8") for kind in ("css", "js")}
    pieces = pages.get_template("report.html").generate(
        **facts,
        assets=assets,
        hashes={kind: _digest(text) for kind, text in assets.items()},
        misses=describe.MISSES,
        version=__version__,
        now=datetime.now().astimezone(),
    )
    return map(printable, pieces)


def _digest(text: str) -> str:
    """Hash text for the page's policy, which lets only its own style and script take effect."""
    return "sha256-" + base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
