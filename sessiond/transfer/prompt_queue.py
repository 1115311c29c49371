"""Follows the prompts that were typed into Claude Code while a turn was running.

Each is logged as a `queue-operation` when it is typed. Most are logged again as a message, once
the model is given them. Some releases log only that they left the queue, and not which one did.
"""

import re
from dataclasses import dataclass
from typing import Any

from sessiond.core.jsontext import Json
from sessiond.transfer import chat
from sessiond.transfer.sources import Skipped

_MAX_WAITING = 100
"""Past this the oldest is taken to have left, so that matching takes linear time."""
_COMMAND_PART = re.compile("<command-(?:name|args)>([^<]*)")


@dataclass(eq=False)
class Prompt:
    """One entry of the queue."""

    content: Any
    text: str
    at: str | None
    is_logged: bool = False
    """Whether a message of the log holds it."""


class PromptQueue:
    """Tells which queued prompts no message holds, and when they reached the model."""

    def __init__(self, skipped: Skipped) -> None:
        self._skipped = skipped
        self._waiting: list[Prompt] = []
        self._left: list[Prompt] = []
        self._was_dequeued = False

    def apply(self, record: Json) -> None:
        operation, content = record.get("operation"), record.get("content")
        text = _text(content)
        if operation == "enqueue":
            self._waiting.append(Prompt(content, text, chat.moment(record.get("timestamp"))))
            if len(self._waiting) > _MAX_WAITING:
                self._left.append(self._waiting.pop(0))
        elif operation == "dequeue":  # A message follows, which shows which one it was.
            self._was_dequeued = True
            if self._waiting and not self._waiting[0].text:
                del self._waiting[0]
        elif operation == "remove" and record.get("reason") != "pulled_back":
            self._left += self._pop(text)
        elif operation in ("remove", "popOne", "popAll"):  # Back into the editor, unsent.
            for _ in range(len(self._waiting) if operation == "popAll" and not text else 1):
                for prompt in self._pop(text, newest=operation == "popOne"):
                    if not prompt.is_logged and chat.split_injected(prompt.text)[1]:
                        self._skipped["queued prompt that was taken back"] += 1
        else:
            chat.count_unknown(self._skipped, operation)

    def note_message(self, content: Any, begins_turn: bool) -> None:
        """Mark the prompts that a message holds: one as it was typed, or several on their lines."""
        if not (self._left or self._waiting) or not (text := _text(content)):
            return
        unlogged = [p for p in (*self._left[-_MAX_WAITING:], *self._waiting) if not p.is_logged]
        command = " ".join(_COMMAND_PART.findall(text)).strip()
        lines = f"\n{text}\n{command}\n"
        held = [p for p in unlogged if p.text == text][:1] or [
            p for p in unlogged if p.text and f"\n{p.text}\n" in lines
        ]
        for prompt in held:
            prompt.is_logged = True
        if not begins_turn:
            return
        if held or self._was_dequeued:
            self._waiting = [prompt for prompt in self._waiting if prompt not in held]
        elif chat.split_injected(text)[1]:  # Typed at rest, so the queue did not outlive its turn.
            self.close()
        self._was_dequeued = False

    def close(self) -> None:
        """Take all that still wait to have left the queue."""
        self._left += self._waiting
        self._waiting = []

    def take_unlogged(self) -> list[Prompt]:
        """Return, once, the typed prompts that have left the queue and that no message holds."""
        left, self._left = self._left, []
        return [
            p for p in left if not p.is_logged and (not p.text or chat.split_injected(p.text)[1])
        ]

    def _pop(self, text: str, newest: bool = False) -> list[Prompt]:
        """Remove the prompt with this text. Given none, one that is logged, or else the oldest."""
        found = [prompt for prompt in self._waiting if not text or prompt.text == text]
        found = sorted(found[::-1] if newest else found, key=lambda prompt: not prompt.is_logged)
        if found:
            self._waiting.remove(found[0])
        return found[:1]


def _text(content: Any) -> str:
    return "\n".join(b["text"].strip() for b in chat.blocks(content) if b["type"] == "text").strip()
