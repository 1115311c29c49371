"""Makes or forks a request's thread, and gives it the request's settings."""

from sessiond.core import jsontext
from sessiond.core.exchanges import Kind, Owner
from sessiond.core.jsontext import Json
from sessiond.core.text import title_of
from sessiond.http import instructions
from sessiond.http.caller import Caller
from sessiond.http.history import text_of
from sessiond.http.holds import Hold
from sessiond.http.models import Target
from sessiond.store.queries.threads import Stored


def kind_of(hold: Hold) -> Kind:
    """Classify a request. One that repeats another, or answers its calls, is of the same kind."""
    request, place = hold.request, hold.place
    before = place.earlier or place.parent
    if before and before.attempt and (place.earlier or request.ends_with_result):
        return before.attempt["kind"]
    return "side" if hold.is_side else "chat" if before or request.name else "lone"


def standing_lines(hold: Hold) -> int:
    """Count the system messages' lines, which a client that sends only what is new keeps."""
    request, parent = hold.request, hold.place.parent
    sends_only_new = request.previous_id or request.conversation or not request.history.replies
    if sends_only_new and not request.standing_lines and parent and parent.attempt:
        return parent.attempt.get("standing_lines", 0)
    return request.standing_lines


async def choose_thread(call: Caller, owner: Owner, hold: Hold, target: Target) -> str:
    """Return the id of the thread that is to answer: the request's own, a fork, or a new one."""
    request, place, kind = hold.request, hold.place, kind_of(hold)
    if place.thread_id and not hold.must_fork:
        return place.thread_id
    after_id = place.parent.message_id if place.parent and not place.at_end else None
    if after_id or place.at_end:
        made = await call("thread/fork", thread_id=place.thread_id, message_id=after_id)
    else:
        made = await call(
            "thread/create",
            **owner._asdict(),
            **target._asdict(),
            instructions=request.instructions or None,
            tools=request.tools,
            title=_title(hold),
            external_id=None if kind == "side" else request.name,
            memory=kind != "side",
            learn=kind == "chat",
        )
    return str(made["thread_id"])


async def update(call: Caller, hold: Hold, target: Target, stored: Stored) -> str | None:
    """Change the settings that differ. Return what to tell the model of times that have changed."""
    request, thread = hold.request, stored.thread
    wanted = target._asdict() | _memory_settings(hold)
    if not (thread.title or hold.place.parent):  # A conversation is made before its first words.
        wanted["title"] = _title(hold)
    kept, given = thread.instructions or "", request.instructions
    if not request.standing_lines and (lines := standing_lines(hold)):
        given = "\n\n".join(filter(None, [given, "\n".join(kept.split("\n")[-lines:])]))
    if (changed_times := instructions.changed_times(kept, given)) is None:
        wanted["instructions"] = given or None
    changes = {
        name: value
        for name, value in wanted.items()
        if value != getattr(thread, "use_memory" if name == "memory" else name)
    }
    if stored.tools.text != jsontext.dumps(request.tools):
        changes["tools"] = request.tools
    if changes:
        await call("thread/update", thread_id=thread.id, **changes)
    return changed_times or None


def _title(hold: Hold) -> str | None:
    said = (text_of(each) for each in hold.request.history.messages if each["role"] == "user")
    return title_of(next(said, "")) or None


def _memory_settings(hold: Hold) -> Json:
    """Set a side call apart. Once a client goes on from a call, it has shown itself a chat."""
    kind, parent = kind_of(hold), hold.place.parent
    if kind == "side":
        return {"memory": False, "learn": False, "archived": True}
    if kind == "lone" or parent is None:
        return {}
    was = parent.attempt["kind"] if parent.attempt else "chat" if parent.is_known else "lone"
    if was == "side":
        return {"memory": True, "learn": True, "archived": False}
    return {"learn": True} if was == "lone" else {}
