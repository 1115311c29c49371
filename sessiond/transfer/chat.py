"""Builds chat messages from the pieces that other programs log, and tells who wrote what.

Agents put text of their own in the user's role. It becomes a system message, whose author is the
daemon, so that it is never recalled, learned from or summarized as the user's word.
"""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from typing import Any

from sessiond.core.attachments import image_part
from sessiond.core.clock import to_datetime
from sessiond.core.jsontext import Json
from sessiond.transfer.sources import Skipped
from sessiond.transfer.tree import Tree

_TAGS = (
    "system[-_]reminder",
    "command-(?:name|message|args|contents)",
    "local-command-[a-z]+",
    "bash-(?:input|stdout|stderr|notification)",
    "ide_[a-z_]+",
    "[a-z-]+-hook",
    "[a-z]+[-_]notification",
    "teammate-message",
    "(?:environment|goal)_context",
    "(?:user|permissions|skills|plugins|apps)[_ ]instructions",
    "collaboration_mode",
    "user_shell_command",
    "user_action",
    "turn_aborted",
    "skill",
    "in-app-browser-context",
)
# Elements, one after another from the start of a line. One that is never closed takes the rest.
_ELEMENT = re.compile(
    rf"^(?:[ \t]*+<({'|'.join(_TAGS)})(?: [^>\n]*)?>.*?(?:</\1>|\Z))+", re.M | re.S
)
_WHOLLY_INJECTED = (
    "Caveat: The messages below were generated",
    "This session is being continued from a previous conversation",
    "[Request interrupted by user",
    "# AGENTS.md instructions for ",
)
# Codex puts headed sections of context before what was typed, and tags around each picture.
_IDE_CONTEXT = "# Context from my IDE setup:"
_CODEX_CONTEXT = (_IDE_CONTEXT, "# Files mentioned by the user:")
_CODEX_REQUEST = re.compile("## My request(?: for Codex)?:")
CODEX_IMAGE = re.compile(r"<image(?: name=[^>\n]*)?>|</image>")


@contextmanager
def tolerant(skipped: Skipped) -> Iterator[None]:
    """Count a record that is not shaped as its type says, and go on."""
    try:
        yield
    except (AttributeError, LookupError, TypeError, ValueError, RecursionError):
        skipped["malformed"] += 1


def each_tree(
    conversations: Iterable[Any], build: Callable[[Json, Skipped], Tree], skipped: Skipped
) -> Iterator[Tree]:
    for conversation in conversations:
        tree = None
        with tolerant(skipped):
            tree = build(conversation, skipped)
        if tree:
            yield tree


def count_unknown(skipped: Skipped, kind: object) -> None:
    skipped[f"unknown type {str(kind)[:40]}"] += 1


def moment(value: object) -> str | None:
    """Read a time from RFC 3339, or from seconds or milliseconds since the epoch."""
    with suppress(ValueError, OverflowError, OSError):
        found = None
        if isinstance(value, str):
            found = datetime.fromisoformat(value)
        elif isinstance(value, int | float) and value:
            found = to_datetime(0) + timedelta(seconds=value / 1000 if value > 1e11 else value)
        if found and 1 < found.year < 9999:
            is_odd = len(found.strftime("%z")) > 5  # RFC 3339 has no seconds in an offset.
            return (found.astimezone(UTC) if is_odd else found).isoformat()
    return None


def string(value: object) -> str:
    return value if isinstance(value, str) else ""


def notice(text: str, at: str | None) -> list[Json]:
    return [{"role": "system", "content": text, "created_at": at}] if text.strip() else []


def typed(texts: Iterable[str], at: str | None, images: Iterable[str] = ()) -> list[Json]:
    """A message that holds only what a person wrote."""
    text = "\n\n".join(text for text in texts if text.strip())
    parts = [image_part(url) for url in images]
    if parts and text:
        parts.insert(0, {"type": "text", "text": text})
    return [{"role": "user", "content": parts or text, "created_at": at}] if parts or text else []


def request(texts: Iterable[str], at: str | None, images: Iterable[str] = ()) -> list[Json]:
    """Split what an agent sent as the user into the text that it added, then the person's own."""
    split = [split_injected(text) for text in texts]
    injected = "\n\n".join(piece for pieces, _ in split for piece in pieces)
    return notice(injected, at) + typed((own for _, own in split), at, images)


def split_injected(text: str) -> tuple[list[str], str]:
    """Return the pieces that an agent injected into a user's text, and the person's own text."""
    if text.lstrip().startswith(_WHOLLY_INJECTED) or CODEX_IMAGE.fullmatch(text):
        return [text], ""
    if text.lstrip().startswith(_CODEX_CONTEXT):
        return _split_codex_context(text)
    injected = [found[0].strip() for found in _ELEMENT.finditer(text)]
    own = _ELEMENT.sub("", text).strip() if injected else text
    if own.startswith(_CODEX_CONTEXT):
        context, own = _split_codex_context(own)
        injected += context
    if own.rstrip().endswith("</system-reminder>") and (start := own.find("<system-reminder>")) > 0:
        return [*injected, own[start:].strip()], own[:start].strip()
    return injected, own


def _split_codex_context(text: str) -> tuple[list[str], str]:
    """Split at the heading of the request. An IDE's context may quote one, so there the last."""
    headings = list(_CODEX_REQUEST.finditer(text))
    if not headings:
        return [text], ""
    heading = headings[-1 if text.lstrip().startswith(_IDE_CONTEXT) else 0]
    return [text[: heading.start()].strip()], text[heading.end() :].strip()


def attached(files: Iterable[tuple[object, object]], at: str | None) -> list[Json]:
    """A notice of the files that came with a request: each one's name, and any text of it."""
    distinct = dict.fromkeys((string(name), string(text)) for name, text in files)
    listed = (f"Attached: {name}\n{text}".strip() for name, text in distinct if name or text)
    return notice("\n\n".join(listed), at)


def reply(texts: Iterable[str], at: str | None, calls: Iterable[Json] = ()) -> list[Json]:
    text, made = "\n\n".join(text for text in texts if text.strip()), list(calls)
    message = {"role": "assistant", "content": text, "tool_calls": made, "created_at": at}
    return [message] if text or made else []


def call(call_id: object, name: object, arguments: object) -> Json:
    function = {"name": string(name) or "tool", "arguments": _as_text(arguments or {})}
    return {"id": string(call_id), "type": "function", "function": function}


def result(call_id: object, output: object, at: str | None, is_error: object = False) -> Json:
    return {
        "role": "tool",
        "tool_call_id": string(call_id),
        "content": flattened(output),
        "is_error": bool(is_error),
        "created_at": at,
    }


def flattened(content: object) -> str:
    """A tool's output as text. A picture in it is named, and anything else stays JSON."""
    if isinstance(content, list):
        return "\n".join(map(flattened, content))
    if isinstance(content, dict):
        if isinstance(text := content.get("text"), str):
            return text
        if content.get("type") in ("image", "input_image", "document"):
            return "[an attachment]"
    return "" if content is None else _as_text(content)


def blocks(content: Any) -> list[Json]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else list(content or ())


def _as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
