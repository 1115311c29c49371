"""How the daemon's own records look on the wire."""

from contextlib import suppress
from dataclasses import asdict
from typing import Any

from sessiond.core import documents, outputs, references
from sessiond.core.captures import Capture, first_difference
from sessiond.core.clock import to_datetime
from sessiond.core.generations import Generation, Stub
from sessiond.core.memories import Memory, scoped_tags
from sessiond.core.messages import Annotation, Message, Verdict
from sessiond.core.threads import Thread
from sessiond.core.turns import CUT_OFF, Turn
from sessiond.core.usage import ModelCall
from sessiond.protocol import results
from sessiond.protocol.events import MemoryChanged


def message(
    source: Message, stub: Stub | None = None, siblings: list[str] | None = None
) -> results.Message:
    source = stub.applied(source) if stub else source
    return results.Message(
        id=source.id,
        role=source.role,
        author=source.author,
        text=source.text,
        created_at=to_datetime(source.created_at),
        tokens=source.tokens,
        parent_id=source.parent_id,
        sibling_ids=siblings or [source.id],
        turn_id=source.turn_id,
        name=source.name,
        model=source.model,
        content=list(map(documents.without_text, source.parts)) or None,
        attachments=attachments(source),
        annotations=list(map(annotation, source.annotations)),
        context=source.context,
        tool_calls=[
            results.ToolCall(call_id=call.id, name=call.name, arguments=call.arguments)
            for call in source.calls
        ],
        call_id=source.call_id,
        is_error=source.is_error,
        interrupted=source.interrupted,
        approval=source.approval,
        reasoning=(source.reasoning and source.reasoning.text) or None,
        verdicts=list(map(verdict, source.verdicts)),
        withheld=source.withheld,
        cleared=stub is not None,
    )


def by_reference(shown: results.Message) -> results.Message:
    """Return a message with only the id of each attachment in its content."""
    if not (shown.attachments and shown.content):
        return shown
    content = [
        {"type": "attachment", "attachment_id": found.attachment_id}
        if (found := references.of(shown.id, index, part))
        else part
        for index, part in enumerate(shown.content)
    ]
    return shown.model_copy(update={"content": content})


def attachments(source: Message) -> list[results.AttachmentInfo]:
    found = (references.of(source.id, index, part) for index, part in enumerate(source.parts))
    return [results.AttachmentInfo(**each._asdict()) for each in found if each]


def annotation(source: Annotation) -> results.Annotation:
    return results.Annotation(**asdict(source))


def verdict(source: Verdict) -> results.Verdict:
    return results.Verdict(**asdict(source))


def thread(source: Thread) -> results.ThreadInfo:
    return results.ThreadInfo(
        thread_id=source.id,
        identity=source.identity,
        agent=source.agent,
        app=source.app or None,
        external_id=source.external_id,
        title=source.title,
        metadata=source.metadata or {},
        model=source.model,
        options=source.options or {},
        instructions=source.instructions,
        allowed_tools=source.allowed_tools or [],
        memory=source.use_memory,
        learn=source.learn,
        scope=source.scope,
        isolated=source.isolated,
        auto_title=source.auto_title,
        capture=source.capture,
        ephemeral=source.ephemeral,
        status=source.status,
        archived=source.archived,
        forked_from=source.forked_from,
        parent_id=source.parent_id,
        created_at=to_datetime(source.created_at),
        updated_at=to_datetime(source.last_write_at),
        generation=source.head,
        message_count=source.length,
        tokens=source.tokens,
        seq=source.last_seq,
    )


def generation(source: Generation, head_tokens: int) -> results.Generation:
    return results.Generation(
        number=source.number,
        sealed=source.final_length is not None,
        reason=source.reason,
        tokens=head_tokens if source.final_tokens is None else source.final_tokens,
        created_at=to_datetime(source.created_at),
        model=source.prefix.model,
        memory_block=source.block.text,
        summary=source.fold.summary,
        receipt=results.Receipt.model_validate(source.receipt) if source.receipt else None,
    )


def turn_result(source: Turn) -> results.TurnResult:
    return results.TurnResult(
        turn_id=source.id,
        status=source.status,
        text=source.text,
        error=results.TurnError(**source.error) if source.error else None,
        usage=results.TurnUsage(**source.usage or {}),
        timing=results.Timing(**source.timing or {}),
        recall=results.RecallRecord(**source.recall) if source.recall else None,
        warnings=source.warnings or [],
        cut_off=source.status == "completed" and CUT_OFF in (source.warnings or ()),
        model=source.model,
        output=_output(source),
    )


def _output(source: Turn) -> Any:
    with suppress(ValueError):  # A purge may have masked it.
        return outputs.parsed(source.text) if source.has_output else None
    return None


def captures(found: list[Capture]) -> results.Captures:
    """Show each capture with where its request first differs from the one before."""
    shown = []
    for index, each in enumerate(found):
        differs = first_difference(found[index - 1].request, each.request) if index else None
        more = {"sent_at": to_datetime(each.sent_at), "difference": differs and differs._asdict()}
        shown.append(results.Capture.model_validate(vars(each) | more))
    return results.Captures(captures=shown)


def model_call(source: ModelCall) -> results.ModelCall:
    fields: dict[str, Any] = asdict(source) | {"finished_at": to_datetime(source.finished_at)}
    return results.ModelCall.model_validate(fields.pop("usage") | fields)


def memory(source: Memory) -> results.MemoryInfo:
    renamed = {
        "memory_id": source.id,
        "tags": scoped_tags(source.tags, None),
        "scope": source.scope,
        "created_at": to_datetime(source.created_at),
        "said_at": to_datetime(source.said_at),
    }
    revisions = [asdict(each) | {"at": to_datetime(each.at)} for each in source.revisions]
    return results.MemoryInfo.model_validate(asdict(source) | renamed | {"revisions": revisions})


def memory_changed(source: Memory) -> MemoryChanged:
    is_gone = source.status == "forgotten"
    last_action = source.revisions[-1].action if source.revisions else "added"
    return MemoryChanged(
        identity=source.identity,
        memory_id=source.id,
        action="forgotten" if is_gone else last_action,
        memory=None if is_gone else memory(source),
    )
