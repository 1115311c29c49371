"""Tells a file's format from its first records."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import Any, NamedTuple

from sessiond.core.jsontext import Json
from sessiond.transfer import chatgpt, claude_ai, claude_code, codex, openai
from sessiond.transfer.sources import END_OF_LIST, Skipped
from sessiond.transfer.tree import Tree

_LOOK_AHEAD = 50


class Format(NamedTuple):
    """One import format: how to recognize its records, and how to read them."""

    name: str
    recognises: Callable[[Json], bool]
    read: Callable[[Iterable[Any], str, Skipped], Iterator[Tree]] | None
    """None for sessiond's own records, which are sent as they are."""


FORMATS = (
    Format("sessiond", lambda record: record.get("type") == "sessiond", None),
    Format("chatgpt", chatgpt.recognises, chatgpt.read),
    Format("claude-ai", claude_ai.recognises, claude_ai.read),
    Format("codex", codex.recognises, codex.read),
    Format("claude-code", claude_code.recognises, claude_code.read),
    Format("openai", openai.recognises, openai.read),
)


def detect(values: Iterator[Any]) -> tuple[Format | None, Iterator[Any]]:
    """Recognize the format from the first values. Return it with the values, from the first."""
    seen: list[Any] = []
    for value in islice(values, _LOOK_AHEAD):
        is_wrapper = isinstance(value, dict) and isinstance(value.get("conversations"), list)
        seen += (inner := value["conversations"] if is_wrapper else [value])
        first = next(iter(inner), None)
        first = first[0] if isinstance(first, list) and first else first
        for candidate in FORMATS:
            if isinstance(first, dict) and candidate.recognises(first):
                whole = chain(seen, values)
                if candidate.read is openai.read:  # Only there does a list's end mean something.
                    return candidate, whole
                return candidate, (each for each in whole if each is not END_OF_LIST)
    return None, iter(seen)
