"""A file to import: it is refused by name, or becomes requests that the daemon accepts."""

import io
from contextlib import suppress
from functools import partial

from sessiond.config.settings import Limits
from sessiond.core.branches import Branch
from sessiond.core.errors import InvalidParams, LimitExceeded
from sessiond.core.generations import Generation, Prefix
from sessiond.core.toolsets import Toolset
from sessiond.protocol import framing, rpc
from sessiond.protocol.transfer import Import, Restore
from sessiond.transfer import batches, fields, formats, sources
from tests.fuzz.common import assert_storable, json_lines
from tests.support import logs
from tests.support.samples import tool

_HEADER = {"type": "sessiond", "version": 1, "identity": "default"}
_HEAD = Generation(0, "start", 0, Prefix("lab/big", Toolset(), {}), Branch(()))

WORDS = """type role content text parts parent message messages conversations id uuid title name
tool_calls tool_call_id function_call tool_result tool_use image_url is_error created_at timestamp
user assistant tool function human attachment queued_command prompt compacted web_search_call
custom-title customTitle isMeta origin current_node recipient reasoning content_references
<system-reminder> </system-reminder> <skill> fold kept ledger calls pins tools mcp
confidence token_scale receipt [ ] { ,
""".split()  # noqa: SIM905


def seeds():
    for name, make in logs.TWINS.values():
        yield json_lines(*make()) if name.endswith(".jsonl") else json_lines(make())
    yield json_lines({"title": "a", "messages": logs.openai()}).decode().encode("utf-16")
    said = {"id": "msg_1", "role": "user", "author": "human", "text": "a", "created_at": 5}
    prefix = {"model": "lab/big", "tools": [tool("f")], "instructions": {"stable": "a"}}
    opened = {"reason": "start", "created_at": 5, "prefix": prefix}
    of_thread = {"thread_id": "thr_1", "number": 0}
    thread = {"agent": "default", "created_at": 5, "last_write_at": 6, "metadata": {"a": 1}}
    memory = {"id": "mem_1", "text": "a", "created_at": 5, "said_at": 5, "noted_on": "1970-01-01"}
    records = {"thread": thread, "generation": opened, "message": said, "memory": memory}
    for kind, given in records.items():
        yield json_lines(_HEADER, {"type": kind, **of_thread, kind: given})


def check(data):
    requests = _requests(data)
    assert requests == _requests(data), "importing it again would add to it"
    for params in requests:
        frame = framing.encode({"jsonrpc": "2.0", "id": 1, "method": "m", "params": params})
        try:
            received = rpc.read_request(frame, 128, Limits().max_json_values).params
        except LimitExceeded:  # The report names the limit.
            return
        if "records" in params:
            _check_records(Restore.model_validate(received).records)
            continue
        for conversation in Import.model_validate(received).conversations:
            known = {None}
            for message in conversation.messages:
                assert message.parent in known, "a message came before its parent"
                known.add(message.key)
            assert conversation.current in known


def _requests(data):
    made, skipped = [], sources.Skipped()
    with suppress(InvalidParams):
        found, values = formats.detect(sources.values(io.BytesIO(data), skipped, lambda _: None))
        if found and found.read:
            for batch in batches.of_trees(found.read(values, "file", skipped), skipped):
                made.append({"conversations": batch})
        elif found:
            for batch in batches.of_records(values, skipped):
                made.append({"header": _HEADER, "records": batch})
    return made


def _check_records(records):
    """What the daemon accepts of an export, it exports again unchanged."""
    for record in records:
        with suppress(InvalidParams):
            if record.type == "message":
                _check_both_ways(record.message, fields.message, fields.of)
            elif record.type == "memory":
                _check_both_ways(record.memory, partial(fields.memory, identity="a"), fields.of)
            elif record.type == "thread":
                read = partial(fields.thread, pk=0, id="", identity="a")
                _check_both_ways(record.thread, read, fields.of)
            elif record.type == "generation":
                _check_both_ways(
                    record.generation,
                    lambda given: fields.generation(given, 1, _HEAD),
                    lambda generation: fields.of_generation(generation, None),
                )


def _check_both_ways(given, read, write):
    written = write(read(given))
    assert_storable(written)
    try:
        assert write(read(written)) == written
    except InvalidParams as error:
        raise AssertionError("its own export is refused") from error
