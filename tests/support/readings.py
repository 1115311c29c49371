"""Reads a recorded reply without any of sessiond's code, for the daemon's reading to be held to.

Messages streams are read by Anthropic's SDK. A Responses reply is read from its final object alone,
where the daemon follows the deltas.
"""

import json
from dataclasses import dataclass, field


@dataclass
class Reading:
    text: str = ""
    reasoning: str = ""
    calls: list = field(default_factory=list)
    """Each is a name and its parsed arguments."""
    usage: tuple = ()
    """The tokens of input, those read from the cache and written to it, and those of output."""
    cost: float | None = None
    loses_something: bool = False
    cited: list = field(default_factory=list)
    """Each is a URL and the words of the reply that it supports, if those are known."""


def events_of(body):
    lines = (line[5:].strip() for line in body.splitlines() if line.startswith("data:"))
    return [json.loads(line) for line in lines if line != "[DONE]"] or [json.loads(body)]


def of_chat(chunks):
    found, calls = Reading(), {}
    for chunk in chunks:
        found.cited = [(url, None) for url in chunk.get("citations", ())] or found.cited
        for choice in chunk.get("choices") or []:
            said = choice.get("delta") or choice.get("message") or {}
            content = said.get("content") or ""
            for part in [{"text": content}] if isinstance(content, str) else content:
                found.text += part.get("text", "")
                found.reasoning += "".join(each["text"] for each in part.get("thinking", []))
            details = "".join(
                each.get("text") or "" for each in said.get("reasoning_details") or []
            )
            found.reasoning += said.get("reasoning_content") or said.get("reasoning") or details
            for place, call in enumerate(said.get("tool_calls") or []):
                pair = calls.setdefault(call.get("index", place), ["", ""])
                pair[0] += call["function"].get("name") or ""
                pair[1] += call["function"].get("arguments") or ""
    found.calls = [(name, json.loads(arguments)) for name, arguments in calls.values()]
    usage = [chunk["usage"] for chunk in chunks if chunk.get("usage")][-1]
    details = usage.get("prompt_tokens_details") or {}
    found.usage = (
        usage["prompt_tokens"],
        details.get("cached_tokens") or usage.get("num_cached_tokens") or 0,
        details.get("cache_write_tokens") or 0,
        usage["total_tokens"] - usage["prompt_tokens"],
    )
    ticks = usage.get("cost_in_usd_ticks")
    found.cost = ticks / 1e10 if ticks else usage.get("cost")
    return found


def of_message(message):
    blocks, usage = message["content"], message["usage"]
    read, written = (usage.get(f"cache_{each}_input_tokens") or 0 for each in ("read", "creation"))
    known = ("text", "thinking", "redacted_thinking", "tool_use")
    return Reading(
        text="".join(block["text"] for block in blocks if block["type"] == "text"),
        reasoning="".join(block["thinking"] for block in blocks if block["type"] == "thinking"),
        calls=[(block["name"], block["input"]) for block in blocks if block["type"] == "tool_use"],
        usage=(usage["input_tokens"] + read + written, read, written, usage["output_tokens"]),
        loses_something=any(each["type"] not in known for each in blocks),
        cited=[(c["url"], each["text"]) for each in blocks for c in each.get("citations") or ()],
    )


def of_response(response):
    found, texts, thoughts = Reading(), [], []
    for item in response["output"]:
        if item["type"] == "message":
            texts.append("".join(part["text"] for part in item["content"]))
            found.cited += [
                (cited["url"], part["text"][cited["start_index"] : cited["end_index"]])
                for part in item["content"]
                for cited in part.get("annotations") or ()
            ]
        elif item["type"] == "reasoning":
            thoughts += [part["text"] for part in item.get("content") or item["summary"]]
        elif item["type"] == "function_call":
            found.calls.append((item["name"], json.loads(item["arguments"])))
        else:
            found.loses_something = True
    found.text, found.reasoning = "\n\n".join(texts), "\n\n".join(thoughts)
    usage = response["usage"]
    details = usage.get("input_tokens_details") or {}
    cached = (details.get(name) or 0 for name in ("cached_tokens", "cache_write_tokens"))
    found.usage = (usage["input_tokens"], *cached, usage["output_tokens"])
    found.cost = usage.get("cost")
    return found
