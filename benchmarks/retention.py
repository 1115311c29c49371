"""The measure of what a compaction must keep. It needs no model.

A transcript is cut at a third, a half and two thirds. An identifier (a file path, or a word with
both letters and digits) is *needed* if it stood before the cut, and a later tool call uses it
before any later user message or tool result has shown it again. The measure shares no code with
the ledger.
"""

import json
import re
from dataclasses import dataclass

SHARES = (0.33, 0.5, 0.67)
MIN_CHARS = 12_000


@dataclass
class Case:
    messages: list
    needed: set


def identifiers(text):
    found = set()
    for word in re.findall(r"[\w./@:#~-]{5,200}", text):
        word = word.strip(".:-#")
        mixed = re.search(r"\d", word) and re.search("[A-Za-z]", word)
        if len(word) >= 5 and (mixed or re.search(r"/.*\.\w+$", word)):
            found.add(word)
    return found


def _strings(value):
    if isinstance(value, dict | list):
        for child in value.values() if isinstance(value, dict) else value:
            yield from _strings(child)
    elif value:
        yield str(value)


def call_text(message):
    texts = []
    for call in message.get("tool_calls") or ():
        try:
            texts += _strings(json.loads(call["function"]["arguments"]))
        except ValueError:
            texts.append(call["function"]["arguments"])
    return " ".join(texts)


def content_text(message):
    return " ".join(_strings(message.get("content")))


def text_of(messages):
    return " ".join(f"{content_text(m)} {call_text(m)}" for m in messages)


def group_start(messages, index):
    """The first index from `index` on that does not part a result from its call."""
    while index < len(messages) and messages[index]["role"] == "tool":
        index += 1
    return index


def cases(transcript):
    messages = [message for message in transcript if message["role"] != "system"]
    for share in SHARES:
        cut = group_start(messages, int(len(messages) * share))
        earlier = text_of(messages[:cut])
        unrepeated, needed = identifiers(earlier), set()
        for message in messages[cut:]:
            if message["role"] == "assistant":
                needed |= unrepeated & identifiers(call_text(message))
            else:
                unrepeated -= identifiers(content_text(message))
        if needed and len(earlier) >= MIN_CHARS:
            yield Case(messages[:cut], needed)
