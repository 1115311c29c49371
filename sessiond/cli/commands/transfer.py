"""import and export. Their parsers load on use, so that other commands start quickly."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from sessiond.cli.files.write_document import write_out
from sessiond.cli.options import inspecting, json_option
from sessiond.cli.render.output import counted, emit, emit_json, say
from sessiond.cli.thread.group import find_thread
from sessiond.client.sync import Client
from sessiond.core.errors import NotFound
from sessiond.protocol import framing, results

if TYPE_CHECKING:
    from sessiond.cli.files.import_progress import ImportReport

_TOTALS = ("threads_added", "messages_added", "messages_known", "memories_added", "memories_known")


@click.command("import")
@click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=Path)
@click.option("--identity", help="Whose they become.  [default: default, or an export's own]")
@click.option("--agent", help="The agent of new threads.  [default: default, or an export's own]")
@click.option(
    "--app",
    help="The app of new threads, whose agents they can use. sessiond's own exports keep theirs.  "
    "[default: the format's name]",
)
@json_option
def import_paths(
    paths: Sequence[Path],
    identity: str | None,
    agent: str | None,
    as_json: bool,
    app: str | None = None,
) -> None:
    """Bring in conversations from files, folders or zips.

    Reads Claude Code and Codex logs, ChatGPT and Claude.ai exports, OpenAI message lists, and
    sessiond's own exports. Importing again adds only what is new. No model is called.
    """
    from sessiond.cli.files.import_progress import KNOWN_FORMATS, Importer, ImportReport
    from sessiond.transfer import sources

    reports: list[ImportReport] = []

    def note(report: ImportReport) -> None:
        reports.append(report)
        _tell(report, as_json)

    found = []
    for path in paths:
        try:
            found.append((path, list(sources.find(path))))
        except OSError as error:
            note(ImportReport(str(path), errors=[f"{error.strerror or error}."]))
    size = sum(source.size for _, inside in found for source in inside)
    with Client(start=True) as host, _progress(size) as advance:
        importer = Importer(host, identity, agent, app, advance)
        if found:
            importer.check()
        for path, inside in found:
            first = len(reports)
            for source in inside:
                note(importer.run(source))
            if all(report.yielded_nothing for report in reports[first:]):
                note(
                    ImportReport(str(path), errors=[f"It holds no conversations. {KNOWN_FORMATS}"])
                )
    totals = {name: sum(getattr(report, name) for report in reports) for name in _TOTALS}
    if as_json:
        emit_json(totals | {"files": [report.as_json() for report in reports]})
    elif sum(bool(report.format) for report in reports) > 1:
        emit(f"In all: {_summary(totals)}")
    if any(report.errors for report in reports):
        sys.exit(1)


@click.command()
@click.argument("threads", metavar="[THREAD]...", nargs=-1)
@click.option("--identity", help="Whose.  [default: default, or that of the threads named]")
@click.option(
    "--format",
    "form",
    type=click.Choice(["jsonl", "markdown", "openai"]),
    default="jsonl",
    show_default=True,
)
@click.option("--output", "-o", type=click.Path(dir_okay=False, path_type=Path), help="A file.")
def export(threads: Sequence[str], identity: str | None, form: str, output: Path | None) -> None:
    """Write out some threads, or all of an identity's threads and memories.

    jsonl keeps everything, and `sessiond import` reads it back. markdown and openai hold each
    thread's current branch.
    """
    with inspecting() as host:
        named: list[results.ThreadInfo] = [find_thread(host, given).get() for given in threads]
        identity = identity or (named[0].identity if named else "default")
        for thread in named:
            if thread.identity != identity:
                raise NotFound(
                    f"Thread {thread.thread_id} belongs to {thread.identity!r}, not {identity!r}.",
                    "Export one identity at a time.",
                )
        if not named and not host.list_threads(identity=identity, limit=1):
            say(f"The identity {identity!r} has no threads.")
        if form == "jsonl":
            ids = [thread.thread_id for thread in named] or None
            records = _paged(host, "transfer/export", "records", identity=identity, thread_ids=ids)
            write_out((framing.encode(record).decode() for record in records), output)
        else:
            write_out(_documents(host, named or host.list_threads(identity=identity), form), output)


def _documents(host: Client, threads: Sequence[results.ThreadInfo], form: str) -> Iterator[str]:
    from sessiond.transfer import documents

    render = documents.markdown if form == "markdown" else documents.openai
    for thread in threads:
        found = _paged(host, "thread/read", "messages", thread_id=thread.thread_id, limit=200)
        yield from render(thread, map(results.Message.model_validate, found))


def _paged(host: Client, method: str, field: str, **params: Any) -> Iterator[Any]:
    while True:
        page = host.call(method, **params)
        yield from page[field]
        if not (cursor := page["next_cursor"]):
            return
        params["cursor"] = cursor


@contextmanager
def _progress(size: int) -> Iterator[Callable[[int], None]]:
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True, soft_wrap=True)
    with Progress(console=console, transient=True, redirect_stdout=sys.stdout.isatty()) as bar:
        task = bar.add_task("Importing", total=size)
        yield lambda done: bar.advance(task, done)


def _tell(report: "ImportReport", as_json: bool) -> None:
    if report.format and not as_json:
        owner = f", for {report.identity}" if report.identity not in (None, "default") else ""
        emit(f"{report.path} ({report.format}{owner}): {_summary(vars(report))}")
    if report.skipped:
        counts = ", ".join(f"{why} ({count:,})" for why, count in report.skipped.most_common())
        say(f"{report.path}: left out: {counts}")
    for error in report.errors:
        say(f"error: {report.path}: {error}")
    if not report.format and not report.errors:
        say(f"{report.path}: passed over, as it holds no conversations")


def _summary(counts: dict[str, Any]) -> str:
    added = [
        counted(counts["threads_added"], "thread"),
        counted(counts["messages_added"], "message"),
    ]
    if memories := counts["memories_added"]:
        added.append(counted(memories, "memory", "memories"))
    known = counts["messages_known"] + counts["memories_known"]
    return f"added {', '.join(added)}" + (f"; {known:,} known already" if known else "")
