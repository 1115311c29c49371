"""Made-up conversations and tools, and the optional folder of real ones."""

import json
import os
import random
import re
from pathlib import Path

import pytest

DATA = Path(os.environ.get("TEST_DATA") or Path(__file__).parents[3] / "shared" / "data")
MCP_SERVER = str(Path(__file__).with_name("mcp_server.py"))
WORDS = "the plan was to visit a quiet harbour and eat fresh bread".split()  # noqa: SIM905
PLAIN_OPTIONS = {
    "temperature": 0.2,
    "top_p": 0.9,
    "max_output_tokens": 99,
    "stop": "END",
    "seed": 7,
    "reasoning_effort": "high",
    "parallel_tool_calls": False,
}
"""Every option but the two that name a tool or a schema."""
PNG = (
    "data:image/png;base64,iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgAB"
    "SK+kcQAAAABJRU5ErkJggg=="
)


def data_folder(name):
    if not (DATA / name).is_dir():
        pytest.skip(f"there is no {name} folder in TEST_DATA")
    return DATA / name


def prose(words, seed=0):
    """About one token per word."""
    return " ".join(random.Random(seed).choices(WORDS, k=words))


def user(content, **more):
    return {"role": "user", "content": content, **more}


def assistant(content, *calls, **more):
    """Each call is `(id, name, arguments)`."""
    made = [
        {"id": id, "type": "function", "function": {"name": name, "arguments": _text(arguments)}}
        for id, name, arguments in calls
    ]
    return {
        "role": "assistant",
        "content": content,
        **({"tool_calls": made} if made else {}),
        **more,
    }


def result(call_id, content, **more):
    return {"role": "tool", "tool_call_id": call_id, "content": content, **more}


def chatter(exchanges, words=50, label="topic"):
    messages = []
    for number in range(exchanges):
        messages.append(user(f"{label} {number} asked: {prose(words, number)}"))
        messages.append(assistant(f"{label} {number} answered: {prose(words, -number)}"))
    return messages


def tool(name, description="Does a thing."):
    parameters = {"type": "object", "properties": {"path": {"type": "string"}}}
    function = {"name": name, "description": description, "parameters": parameters}
    return {"type": "function", "function": function}


def text_of(request, role=None):
    """All the text that a request shows the model."""
    shown = [m for m in request["messages"] if role in (None, m["role"])]
    return "\n".join(
        _text(piece) for m in shown for piece in (m["content"], m.get("tool_calls")) if piece
    )


def _text(value):
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def without_riders(content):
    """A user's message as it was sent, less the time and the notes that go before it."""
    return re.sub(r"\A(?:<(sent|system_note|recall)>.*?</\1>\n\n)+", "", content, flags=re.DOTALL)


def typed(request):
    """The text of a request's last message."""
    return without_riders(request["messages"][-1]["content"])


def tool_names(request):
    return [each.get("function", each)["name"] for each in request.get("tools", [])]


def billed(prompt, output=10, cached=0, written=0):
    """A reply's usage."""
    details = {"cached_tokens": cached, "cache_write_tokens": written}
    return {"prompt_tokens": prompt, "completion_tokens": output, "prompt_tokens_details": details}


def chosen(key, question):
    """A decision model's answer to a choice."""
    return {"choice": key, "probabilities": {k: float(k == key) for k in question["criteria"]}}


def _operator(name):
    arguments = {"type": "array", "items": {"$ref": "#/$defs/filter"}}
    return {"properties": {"args": arguments, "op": {"const": name}}, "required": ["op", "args"]}


_FIELD = {"properties": {"field": {"type": "string"}}, "required": ["field"]}
FILTER_SCHEMA = {
    "type": "object",
    "properties": {"where": {"$ref": "#/$defs/filter"}},
    "$defs": {"filter": {"anyOf": [*map(_operator, ("and", "or", "not")), _FIELD]}},
}
ENDLESS_SCHEMA = {
    "type": "object",
    "$dynamicRef": "#/$defs/0",
    "$defs": {str(n): {"allOf": [{"$dynamicRef": f"#/$defs/{n + 1}"}] * 2} for n in range(40)}
    | {"40": {}},
}
"""Checking any value against it takes 2**40 steps."""


def nested_filter(depth, leaf=None):
    """Make arguments for `FILTER_SCHEMA`."""
    where = {"field": "name"} if leaf is None else leaf
    for _ in range(depth):
        where = {"op": "not", "args": [where]}
    return {"where": where}
