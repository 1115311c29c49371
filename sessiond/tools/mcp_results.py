"""Words what an MCP server answered: a result for the model, or a refusal for the user. No I/O."""

import json
from typing import Any

from sessiond.config.settings import McpServer
from sessiond.core import attachments, jsontext
from sessiond.core.text import clean
from sessiond.core.turns import MAX_RESULT_PARTS
from sessiond.tools.builtin import Output

_MAX_ATTACHED_CHARS = 32 * 2**20
"""Of one result, in base64: what an app can send in one frame."""
_SMALLEST_SHARE = _MAX_ATTACHED_CHARS // MAX_RESULT_PARTS
"""What each counts for at least, which bounds their number."""


class McpRefused(Exception):
    """An HTTP server answered 401 or 403, and so ran nothing."""

    def __init__(self, status: int) -> None:
        self.status = status

    def explain(self, server: McpServer) -> str:
        """Name the status and the next step, in words that hold nothing of what the server said."""
        key = f"the key in {server.api_key_env}" if server.api_key_env else "the key in its headers"
        then = "then run `sessiond config reload`"
        if not server.api_key_env and not server.headers:
            name = "Unauthorized" if self.status == 401 else "Forbidden"
            step = f"it was sent no key, so set its api_key_env (there is no OAuth), {then}"
            return f"it answered HTTP {self.status} ({name}); {step}"
        if self.status == 401:
            return f"it answered HTTP 401 (Unauthorized); check or renew {key}, {then}"
        return f"it answered HTTP 403 (Forbidden); check what {key} is allowed to do"


def result_of(parts: list[dict[str, Any]], structured: Any, is_error: bool) -> Output:
    """Make a result of its blocks, as content parts, and its `structuredContent`."""
    blocks = [part["text"] for part in parts if part["type"] == "text"]
    text = clean(result_text(blocks, structured))
    if len(blocks) == len(parts):
        return Output(text, is_error)
    kept, room = [], _MAX_ATTACHED_CHARS
    for part in parts:
        size = 0 if part["type"] == "text" else max(attachments.size([part]), _SMALLEST_SHARE)
        if size <= room:
            kept.append(part)
            room -= size
    more = [text.removeprefix("\n".join(blocks)).lstrip("\n")]
    if left_out := len(parts) - len(kept):
        more.append(f"[{left_out} of its attachments are left out: too many or too large]")
    return Output.of([*kept, *({"type": "text", "text": each} for each in more if each)], is_error)


def result_text(blocks: list[str], structured: Any) -> str:
    """Join a result's text blocks, and add its `structuredContent` unless they say the same."""
    text = "\n".join(blocks)
    if structured is None or (text and _repeats(blocks, structured)):
        return text
    return "\n".join(filter(None, (text, json.dumps(structured, ensure_ascii=False))))


def _repeats(blocks: list[str], structured: Any) -> bool:
    """Whether a block is the same JSON, or the blocks are a list's items.

    Servers on the Python SDK put what is not an object under "result".
    """
    if isinstance(structured, dict) and list(structured) == ["result"]:
        inner = structured["result"]
        if any(_is_written_as(inner, block) for block in blocks):
            return True
        is_listed = isinstance(inner, list) and len(inner) == len(blocks)
        if is_listed and all(map(_is_written_as, inner, blocks)):
            return True
    return any(_is_written_as(structured, block) for block in blocks)


def _is_written_as(value: Any, text: str) -> bool:
    try:
        # Compared as JSON, since Python holds that True equals 1.
        return value == text or jsontext.fingerprint(jsontext.loads(text)) == jsontext.fingerprint(
            value
        )
    except ValueError:
        return False
