"""Puts an approval to the client as a question, and takes its next message as the answer."""

import re
from contextlib import suppress
from typing import NamedTuple

from a2a.helpers import new_data_part
from a2a.types import Message, Part
from a2a.utils.errors import InvalidParamsError, UnsupportedOperationError

from sessiond.core import jsontext
from sessiond.core.errors import Conflict
from sessiond.core.jsontext import Json
from sessiond.http.a2a import parts
from sessiond.http.a2a.contexts import Context
from sessiond.http.caller import Caller
from sessiond.store.queries import turns

_HOW = 'Answer "allow" or "deny", or "deny: " and a reason, in a message with this `taskId`.'
_ALLOW = re.compile(r"(allow|approve|yes)[.!]?", re.IGNORECASE)
_DENY = re.compile(r"(?:deny|reject|no)(?:[.!:,](.*))?", re.IGNORECASE | re.DOTALL)
_FIELDS = {"allow": bool, "reason": str, "approval_id": str}
_LONGEST_REASON = 4000


class _Answer(NamedTuple):
    allow: bool
    reason: str | None = None
    approval_id: str | None = None


def question(approval: Json) -> list[Part]:
    """Ask in words and as data. A result that the guard holds back is not shown."""
    name, arguments = approval["name"], jsontext.dumps(approval["arguments"])
    text = f"May the tool {name} run with {arguments}?"
    if approval["output"] is not None:
        text = f"The guard held back the result of {name} with {arguments}. May the model read it?"
    data = {key: approval[key] for key in ("approval_id", "name", "expires_at")}
    return [Part(text=f"{text} {_HOW}"), new_data_part(data | {"arguments": arguments})]


def of_turn(thread: Json, turn_id: str) -> list[Json]:
    """Return the approvals that a turn waits for, its sub-agents' included."""
    is_running = (thread["running_turn"] or {}).get("turn_id") == turn_id
    return list(thread["pending_approvals"]) if is_running else []


async def answer(call: Caller, context: Context, message: Message) -> None:
    """Settle the approval that a message answers.

    The message's id is first tied to that approval, so that a repeat never allows the next one.
    """
    database = call.host.database
    key = "a2a answer " + jsontext.fingerprint(message.message_id)
    given = _read(message)
    under = (context.thread_pk, key, jsontext.fingerprint([message.task_id, given]))
    if (tied := await database.read(turns.earlier_result, *under)) is None:
        thread = await call("thread/get", thread_id=context.thread_id)
        chosen = _chosen(of_turn(thread, message.task_id), given)
        with suppress(Conflict):  # A twin has just done so.
            await database.write(turns.remember_key, *under, {"approval_id": chosen})
        tied = await database.read(turns.earlier_result, *under)
    assert given and tied
    with suppress(Conflict):  # It is settled already, and the task shows what came of that.
        await call("approval/respond", **tied, allow=given.allow, reason=given.reason)


def _chosen(pending: list[Json], given: _Answer | None) -> str:
    ids: list[str] = [each["approval_id"] for each in pending]
    if not ids:
        raise UnsupportedOperationError(
            "That task is not waiting for input. To begin another in its context, send the "
            "message with its `contextId` and no `taskId`."
        )
    if given is None:
        raise InvalidParamsError(f"The task waits for an approval, and that is no answer. {_HOW}")
    if len(given.reason or "") > _LONGEST_REASON:
        raise InvalidParamsError(f"A reason may have at most {_LONGEST_REASON:,} characters.")
    if given.approval_id not in (None, *ids):
        raise InvalidParamsError("The task is not waiting for that `approval_id`. Get it again.")
    return given.approval_id or ids[0]


def _read(message: Message) -> _Answer | None:
    """Read an answer. Only a plain yes allows: one with a condition is no answer."""
    if len(message.parts) != 1:
        return None
    if (part := message.parts[0]).HasField("data"):
        data = parts.data_of(part)
        if not isinstance(data, dict) or "allow" not in data:
            return None
        fits = all(type(value) is _FIELDS.get(key) for key, value in data.items())
        return _Answer(**data) if fits and not (data["allow"] and data.get("reason")) else None
    if denied := _DENY.fullmatch(part.text.strip()):
        return _Answer(False, (denied[1] or "").strip() or None)
    return _Answer(True) if _ALLOW.fullmatch(part.text.strip()) else None
