"""The daemon's own values as the fields of an export, and back.

It works from the dataclasses, so a new field is exported unless it is named here as local: one that
the database derives, or that means nothing in another home.
"""

import re
from dataclasses import replace
from datetime import UTC, datetime
from functools import cache
from itertools import pairwise
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from sessiond.core import jsontext
from sessiond.core.clock import to_instant
from sessiond.core.errors import InvalidParams
from sessiond.core.generations import LAYOUT, Generation, Prefix
from sessiond.core.memories import Memory
from sessiond.core.messages import Message
from sessiond.core.threads import Thread
from sessiond.core.toolsets import Toolset
from sessiond.protocol.chat_format import Content, Tools
from sessiond.protocol.options import Options
from sessiond.protocol.rpc import MAX_RESTORE_DEPTH
from sessiond.protocol.transfer import Fields, Record

T = TypeVar("T")

AT_END = {"last_write_at", "pins", "mined_length", "token_scale"}
"""A thread's fields that are true only once all of its messages are in."""
_OF_THREAD = {"pk", "id", "identity", "head", "length", "tip_id", "last_seq", "tokens"}
_OF_LOCK = {"lock_holder", "fence"}
_OF_SCHEDULER = {
    *("last_turn_at", "last_call", "last_turn_failed", "asking"),
    *("idle_mark", "idle_failures", "idle_retry_at"),
    *("mining_failures", "unusable_answers", "mining_retry_at"),
}
_LOCAL: dict[type, set[str]] = {
    Thread: _OF_THREAD | _OF_LOCK | _OF_SCHEDULER | {"ephemeral", "capture"},
    Generation: {"number", "branch", "final_length", "final_tokens"},
    Message: {"depth"},
    Memory: {"identity"},
}
_TOOL_MARKS = ("builtin", "mcp", "hidden", "instructions")
_MAX_NUMBER = 2**31
_TIMES = range(
    to_instant(datetime(1, 12, 30, tzinfo=UTC)), to_instant(datetime(9999, 1, 3, tzinfo=UTC))
)
"""The years 2 to 9998, which requests may name, in any time zone."""


def of(value: Thread | Message | Memory | Generation) -> Fields:
    """Return a value's fields for export, without those that are local or at their defaults."""
    kind: Any = type(value)
    fields: Fields = _adapter(kind).dump_python(
        value, mode="json", exclude=_LOCAL[kind], exclude_defaults=True
    )
    return fields


def of_generation(generation: Generation, previous: Generation | None) -> Fields:
    """Return a generation's fields for export. The prefix is left out when it has not changed."""
    fields = of(replace(generation, block=replace(generation.block, as_of=0)))
    if previous and previous.prefix == generation.prefix:
        del fields["prefix"]
    else:
        fields["prefix"]["tools"] = generation.prefix.tools.schemas
    return fields


def unsigned(message: Message, depth: int) -> Message:
    """Mark a message's reasoning so that it is not replayed as signed.

    The request that it answered cannot be made again from `depth` on, so no signature holds.
    """
    if message.reasoning is None or message.reasoning.note_depth is not None:
        return message
    return replace(message, reasoning=replace(message.reasoning, note_depth=depth))


def record(line: bytes, most_values: int) -> Record:
    """Parse and check one line of an export."""
    if jsontext.count_values(line, most_values) > most_values:
        raise InvalidParams(
            f"A record of the export holds over {most_values:,} JSON values.",
            "Raise `max_json_values` under [limits], and import the file again.",
        )
    try:
        value = jsontext.loads(line.decode(), MAX_RESTORE_DEPTH)
    except ValueError:
        raise damaged("large", "it is not JSON, or nests too deeply") from None
    read: Record = _checked(Record, value, "large")
    return read


def thread(fields: Fields, **local: Any) -> Thread:
    read = _read(Thread, fields, **local)
    _require(_are_times(read.created_at, read.last_write_at), "thread", "a time")
    _require(_are_counts(read.mined_length, *read.pins), "thread", "a depth")
    _require(0 < read.token_scale < 1000, "thread", "`token_scale`")
    _require((read.parent_id is None) == (read.assignment is None), "thread", "`assignment`")
    if read.options is not None:
        return replace(read, options=_checked(Options, read.options, "thread").chosen())
    return read


def message(fields: Fields) -> Message:
    read = _read(Message, fields)
    _require(_is_id("msg", read.id), "message", "`id`")
    _require(read.turn_id is None or _is_id("turn", read.turn_id), "message", "`turn_id`")
    _checked(Content, list(read.parts), "message")
    _require(_are_times(read.created_at), "message", "`created_at`")
    _require(
        _are_counts(read.tokens, read.shown_chars or 0, read.shown_file_bytes or 0),
        "message",
        "a size",
    )
    _require(abs(read.utc_offset or 0) < 24 * 60, "message", "`utc_offset`")
    return read


def memory(fields: Fields, identity: str) -> Memory:
    read = _read(Memory, fields, identity=identity)
    times = (read.created_at, read.said_at, *(revision.at for revision in read.revisions))
    _require(_are_times(*times), "memory", "a time")
    _require(0 <= read.confidence <= 1, "memory", "`confidence`")
    return read


def generation(fields: Fields, number: int, head: Generation) -> Generation:
    """Read and check an exported generation.

    It has the branch of `head`, and its prefix unless it states one.
    """
    prefix = head.prefix
    if "prefix" in fields:
        given = _checked(Fields, fields["prefix"], "generation")
        prefix = _checked(Prefix, given | {"tools": _tools(given.get("tools", []))}, "generation")
    read = _read(Generation, fields | {"prefix": prefix}, number=number, branch=head.branch)
    fold = read.fold
    depths = (
        fold.end,
        fold.owed_from or 0,
        *fold.kept,
        *read.set_aside,
        *read.released,
        read.first_depth,
    )
    _require(_are_times(read.created_at), "generation", "`created_at`")
    _require(_are_counts(*depths, *read.segments.values()), "generation", "a depth or size")
    _require(all(depth < fold.end for depth in fold.kept), "generation", "`fold.kept`")
    _require(all(0 <= each.depth < fold.end for each in fold.quotes), "generation", "`fold.quotes`")
    cleared = [-1, *(stub.depth for stub in fold.stubs), fold.cleared_at + 1]
    _require(all(a < b for a, b in pairwise(cleared)), "generation", "`fold.stubs`")
    sizes = (fold.cleared_at, fold.folded_tokens, *(stub.saved_tokens for stub in fold.stubs))
    _require(_are_counts(*sizes), "generation", "a depth or size")
    _require(all(0 <= each.rank < 5 for each in fold.quotes), "generation", "`fold.quotes`")
    _require(1 <= prefix.layout <= LAYOUT, "generation", "`prefix.layout`")
    _require(all(len(use) == 2 for use in fold.ledger.values()), "generation", "`fold.ledger`")
    _require(fold.undo_to is None or 0 <= fold.undo_to < number, "generation", "`fold.undo_to`")
    return replace(read, block=replace(read.block, as_of=0))


def damaged(noun: str, problem: str) -> InvalidParams:
    return InvalidParams(f"A {noun} record is damaged: {problem}.", "Export it again.")


def _tools(schemas: Any) -> Toolset:
    """Read and check a prefix's tools. Unlike an app's, a prefix's tools say who runs them."""
    plain = _checked(Tools, schemas, "generation")
    for schema in schemas:
        _checked(tuple[str, str], schema.get("mcp", ("", "")), "generation")
        _checked(str, schema.get("instructions", ""), "generation")
    return Toolset.of(
        checked | {mark: value for mark, value in given.items() if mark in _TOOL_MARKS}
        for checked, given in zip(plain, schemas, strict=True)
    )


def _read(kind: type[T], fields: Fields, **local: Any) -> T:
    given = {name: value for name, value in fields.items() if name not in _LOCAL[kind]}
    read: T = _checked(kind, given | local, kind.__name__.lower())
    return read


def _checked(kind: Any, value: object, noun: str) -> Any:
    try:
        return _adapter(kind).validate_python(value)
    except ValidationError as error:
        problem = error.errors(include_input=False)[0]
        where = ".".join(str(step)[:80] for step in problem["loc"])
        raise damaged(noun, f"`{where}`: {problem['msg']}") from None


@cache
def _adapter(kind: Any) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


def _require(holds: bool, noun: str, what: str) -> None:
    if not holds:
        raise damaged(noun, f"{what} is not valid")


def _is_id(kind: str, given: str) -> bool:
    """Whether an id is well formed, and of this kind.

    Retractions are filed by id alone, so one kind of id must not pass for another.
    """
    return bool(re.fullmatch(rf"{kind}_[A-Za-z0-9_-]{{1,64}}", given))


def _are_counts(*numbers: int) -> bool:
    return all(0 <= number < _MAX_NUMBER for number in numbers)


def _are_times(*instants: int) -> bool:
    return all(instant in _TIMES for instant in instants)
