"""Reads OpenAI chat messages: a list of them, one a line, or objects that each have `messages`."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any

from sessiond.core import jsontext
from sessiond.core.jsontext import Json
from sessiond.transfer import chat
from sessiond.transfer.sources import END_OF_LIST, Skipped
from sessiond.transfer.tree import Tree, text_of

_ROLES = ("system", "developer", "user", "assistant", "tool", "function")
_TEXT_PARTS = ("input_text", "output_text")
"""What the Responses API calls a part of text."""
_KEPT = ("role", "content", "name", "tool_call_id", "is_error")


def recognises(record: Json) -> bool:
    inner = record.get("messages")
    first = inner[0] if isinstance(inner, list) and inner else record
    return isinstance(first, dict) and first.get("role") in _ROLES


def read(values: Iterable[Any], name: str, skipped: Skipped) -> Iterator[Tree]:
    """Yield a tree for each conversation.

    They have no ids, so each is known by its file's name and its first request.
    """
    seen: Counter[str] = Counter()
    for title, messages in _conversations(values):
        tree, opening = Tree("openai"), None
        tree.title = title
        for given in messages:
            with chat.tolerant(skipped):
                tree.think(given.get("reasoning_content") or given.get("reasoning"))
                for message in _messages(given):
                    tree.current = tree.add(tree.current, "", [message])
                    if opening is None and message["role"] == "user":
                        opening = text_of(message)
        seen[digest := jsontext.fingerprint(opening)[:16]] += 1
        tree.external_id = f"{name}/{digest}/{seen[digest]}"
        yield tree


def _conversations(values: Iterable[Any]) -> Iterator[tuple[str, Iterable[Any]]]:
    for are_whole, group in groupby(values, _is_whole):
        if not are_whole:
            yield "", group
            continue
        for value in group:
            if isinstance(value, list):
                yield "", value
            elif value is not END_OF_LIST:
                yield chat.string(value.get("title")), value["messages"]


def _is_whole(value: Any) -> bool:
    if isinstance(value, dict):
        return isinstance(value.get("messages"), list)
    return value is END_OF_LIST or isinstance(value, list)


def _messages(given: Json) -> list[Json]:
    at = chat.moment(given.get("created_at") or given.get("timestamp"))
    message = {name: given[name] for name in _KEPT if given.get(name) is not None}
    message["created_at"] = at
    if calls := given.get("tool_calls"):  # A message is known by them, however they were saved.
        made = ((call.get("id"), call["function"]) for call in calls)
        message["tool_calls"] = [chat.call(id, f["name"], f.get("arguments")) for id, f in made]
    if legacy := given.get("function_call"):
        message["tool_calls"] = [chat.call("", legacy["name"], legacy.get("arguments"))]
    if message["role"] == "function":
        message["role"] = "tool"
    if isinstance(content := message.get("content"), list):
        message["content"] = [
            {"type": "text", "text": part["text"]} if part["type"] in _TEXT_PARTS else part
            for part in content
        ]
    if message["role"] != "user":
        return [message]
    parts = chat.blocks(message.get("content"))
    injected = []
    for index, part in enumerate(parts):
        if part["type"] == "text":
            pieces, own = chat.split_injected(part["text"])
            injected += pieces
            parts[index] = part | {"text": own}
    if not injected:
        return [message]
    parts = [part for part in parts if part["type"] != "text" or part["text"]]
    notice = chat.notice("\n\n".join(injected), at)
    return [*notice, message | {"content": parts}] if parts else notice
