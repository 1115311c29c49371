"""memory …"""

from collections.abc import Sequence
from typing import Literal

import click

from sessiond.cli.common import full_id, identity_option, json_option, only_match
from sessiond.cli.output import emit, emit_json, emit_table, say
from sessiond.client.sync import Client
from sessiond.protocol.results import MemoryInfo


def emit_memories(found: Sequence[MemoryInfo]) -> None:
    rows = [(each.memory_id, each.kind, f"{each.confidence:.2f}", each.text) for each in found]
    emit_table(("id", "kind", "confidence", "text"), rows)


@click.group()
def memory() -> None:
    """Manage what is remembered about an identity."""


@memory.command()
@click.argument("text", nargs=-1, required=True)
@identity_option
@click.option("--kind", type=click.Choice(["belief", "learning"]), default="belief")
@click.option("--confidence", type=click.FloatRange(0, 1))
@click.option("--tag", "tags", multiple=True)
@json_option
def add(
    text: tuple[str, ...],
    identity: str,
    kind: Literal["belief", "learning"],
    confidence: float | None,
    tags: tuple[str, ...],
    as_json: bool,
) -> None:
    """Remember a belief (about the user) or a learning (about how to work), and print its id."""
    with Client(start=True) as host:
        memory_id = host.add_memory(
            " ".join(text), identity=identity, kind=kind, confidence=confidence, tags=tags or None
        )
    if as_json:
        emit_json({"memory_id": memory_id})
    else:
        emit(memory_id)


@memory.command("list")
@identity_option
@json_option
def list_memories(identity: str, as_json: bool) -> None:
    """List memories, oldest first."""
    with Client() as host:
        found = host.list_memories(identity=identity)
    if as_json:
        emit_json({"memories": found})
    else:
        emit_memories(found)


@memory.command()
@click.argument("memory_id", metavar="MEMORY")
@identity_option
def forget(memory_id: str, identity: str) -> None:
    """Forget a memory. The start of its id is enough."""
    with Client(start=True) as host:
        host.forget_memory(_find_memory(host, memory_id, identity))
    say("Forgotten. A thread that already shows it keeps it until its next compaction.")


def _find_memory(host: Client, given: str, identity: str) -> str:
    start = full_id("mem", given)
    if len(start) >= len("mem_") + 16:
        return start
    ids = [each.memory_id for each in host.list_memories(identity=identity)]
    matching = [memory_id for memory_id in ids if memory_id.startswith(start)]
    return only_match("memory", given, matching, "sessiond memory list")
