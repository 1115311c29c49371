"""Sends one file to the daemon, and keeps count of what became of it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import PurePath
from typing import Any

from pydantic import ValidationError

from sessiond.cli.files.import_requests import send_conversations, send_records
from sessiond.client.sync import Client
from sessiond.core.errors import InvalidParams, LimitExceeded, NotFound
from sessiond.protocol.transfer import Header, Transferred
from sessiond.transfer import batches, formats, sources
from sessiond.transfer.sources import ImportFile, Skipped

KNOWN_FORMATS = (
    "sessiond reads Claude Code and Codex logs, ChatGPT and Claude.ai exports, OpenAI message "
    "lists, and its own exports."
)


@dataclass
class ImportReport:
    """What importing one file added, skipped and failed on."""

    path: str
    format: str | None = None
    identity: str | None = None
    thread_ids: dict[str, None] = field(default_factory=dict)
    threads_added: int = 0
    messages_added: int = 0
    messages_known: int = 0
    memories_added: int = 0
    memories_known: int = 0
    skipped: Skipped = field(default_factory=Skipped)
    errors: list[str] = field(default_factory=list)

    @property
    def yielded_nothing(self) -> bool:
        """Whether it gave no thread, memory or error. A sound export of nothing does not count."""
        if self.format == "sessiond" and not self.skipped:
            return False
        return not (self.thread_ids or self.memories_added or self.memories_known or self.errors)

    def as_json(self) -> dict[str, Any]:
        return vars(self) | {"thread_ids": list(self.thread_ids)}


@dataclass
class Importer:
    """Sends the contents of files to the daemon's import methods."""

    host: Client
    identity: str | None
    agent: str | None
    app: str | None
    advance: Callable[[int], None]

    def check(self) -> None:
        """Check the agent and the identity, so that a bad one fails once and not for each file."""
        if self.agent or self.identity:
            given = {"identity": self.identity or "default", "agent": self.agent or "default"}
            self.host.call("transfer/import", **given, conversations=[])

    def run(self, source: ImportFile) -> ImportReport:
        """Import one file. Faults in the file go in the report, and other errors are raised."""
        report = ImportReport(source.name)
        try:
            with source.open() as file:
                self._send(sources.values(file, report.skipped, self.advance), report)
        except (InvalidParams, LimitExceeded, NotFound) as error:
            report.errors.append(str(error))
        except OSError as error:
            report.errors.append(f"{error.strerror or error}.")
        if report.format is None:
            report.skipped.clear()
        if source.named and report.yielded_nothing:
            report.errors.append(_why_nothing(report) if source.size else "It is empty.")
        return report

    def _send(self, values: Iterator[Any], report: ImportReport) -> None:
        found, values = formats.detect(values)
        if found is None:
            return
        report.format, refused = found.name, set[str]()
        if found.read is None:
            self._restore(values, report)
            return
        report.identity = self.identity or "default"
        agent = self.agent or "default"
        call = partial(self.host.call, "transfer/import", identity=report.identity, agent=agent)
        trees = found.read(values, PurePath(report.path).stem, report.skipped)
        for batch in batches.of_trees(trees, report.skipped):
            if self.app:
                batch = [conversation | {"app": self.app} for conversation in batch]
            for result in send_conversations(call, batch):
                _count(result, report, refused)

    def _restore(self, values: Iterator[Any], report: ImportReport) -> None:
        try:
            header = Header.model_validate(next(values))
        except ValidationError:
            raise InvalidParams("Its first line is damaged.", "Export it again.") from None
        refused: set[str] = set()
        unfinished: dict[str, None] = {}
        call = partial(
            self.host.call, "transfer/restore", agent=self.agent, header=header.model_dump()
        )
        for batch in batches.of_records(values, report.skipped):
            report.identity = report.identity or self._owner(header.identity, batch[0])
            records = [record for record in batch if record.get("thread_id") not in refused]
            for result in send_records(partial(call, identity=report.identity), records):
                _count(result, report, refused)
            for record in records:
                if record["type"] == "thread":
                    unfinished[record["thread_id"]] = None
                elif record["type"] == "end":
                    unfinished.pop(record["thread_id"], None)
        for thread_id in unfinished.keys() - refused:
            report.errors.append(f"{thread_id}: The export ends inside it. Export it again.")

    def _owner(self, named: str, first: dict[str, Any]) -> str:
        """Choose the identity to import into.

        A file alone cannot choose to add to a person who is here, unless it came from them.
        """
        if self.identity or named == "default":
            return self.identity or named
        host = self.host
        if first["type"] == "memory":
            memories = host.export_memories(identity=named)
            is_theirs = any(each["memory_id"] == first["memory"].get("id") for each in memories)
        else:
            threads = host.list_threads(identity=named, id_prefix=first["thread_id"], limit=1)
            is_theirs = any(each.thread_id == first["thread_id"] for each in threads)
        if is_theirs or not (
            host.list_threads(identity=named, limit=1)
            or host.call("memory/export", identity=named, limit=1)["memories"]
        ):
            return named
        raise InvalidParams(
            f"It is an export of {named!r}, who already has other data here.",
            f"Pass --identity {named} to add it to theirs, or another name.",
        )


def _why_nothing(report: ImportReport) -> str:
    if report.format:
        cause = "All that it holds was left out" if report.skipped else "It has only bookkeeping"
        return f"No message was found in it. {cause}. Check that it is the file that you meant."
    return f"Not a known format. {KNOWN_FORMATS}"


def _count(result: Transferred, report: ImportReport, refused: set[str]) -> None:
    report.memories_added += result.memories_added
    report.memories_known += result.memories_known
    for outcome in result.threads:
        report.threads_added += outcome.created
        report.messages_added += outcome.added
        report.messages_known += outcome.known
        if outcome.thread_id:
            report.thread_ids[outcome.thread_id] = None
        if outcome.error and outcome.source_id not in refused:
            refused.add(outcome.source_id)
            report.errors.append(f"{outcome.source_id}: {outcome.error}")
