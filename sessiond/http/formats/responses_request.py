"""Reads a request to /v1/responses. No I/O."""

import re
from collections.abc import Mapping
from itertools import takewhile

from sessiond.core.jsontext import Json
from sessiond.http import errors
from sessiond.http.formats import codex, content
from sessiond.http.formats.responses_reply import ResponseWriter
from sessiond.http.formats.responses_tools import ClientTools
from sessiond.http.history import Message
from sessiond.http.request import ChatRequest, Fields, build_request, output_schema

_ITEM_ID = re.compile(r"(?:msg|fc|rs)_([0-9a-f]{16})(?:_\d{1,9})?")
_NEVER_PRESENT = ("reasoning.encrypted_content", "message.input_image.image_url")


def read(body: Json, headers: Mapping[str, str]) -> tuple[ChatRequest, ResponseWriter]:
    fields = Fields(body)
    given = fields.need("input", object)
    items = [{"role": "user", "content": given}] if isinstance(given, str) else given
    if not isinstance(items, list):
        raise errors.invalid("input", "must be a string or a list of items")
    sender = codex.sender(headers)
    tools = ClientTools(may_leave_out=codex.UNASKED_TOOLS if sender else ())
    tools.add(fields.take("tools", list) or [], "tools")
    messages, referred_id = _messages(items, tools, sender)
    is_side = bool(sender and sender.finish(messages))
    passing = fields.take("instructions", str) or ""
    fields.only("background", False)
    fields.take("truncation", str)  # A thread that is too long is compacted either way.
    fields.take("context_management", list)
    for wanted in fields.take("include", list) or ():
        if wanted not in _NEVER_PRESENT:
            raise errors.unsupported("include", repr(wanted))
    reasoning = Fields(fields.take("reasoning", dict) or {}, "reasoning")
    text = Fields(fields.take("text", dict) or {}, "text")
    warnings = [*tools.warnings, *text.wish("verbosity", "medium")]
    shape = Fields(text.take("format", dict) or {}, "text.format")
    options: dict[str, tuple[str, object]] = {
        "reasoning_effort": ("reasoning.effort", reasoning.take("effort", str)),
        "output_schema": (
            "text.format",
            output_schema(shape.take("type", str), shape, "text.format"),
        ),
        "max_output_tokens": ("max_output_tokens", fields.take("max_output_tokens", object)),
        "tool_choice": ("tool_choice", tools.choice(fields.take("tool_choice", object))),
    }
    previous_id, conversation = fields.take("previous_response_id", str), _conversation(fields)
    if previous_id and conversation:
        raise errors.invalid("conversation", "cannot go with `previous_response_id`", "Send one.")
    ids = {"previous_id": previous_id or referred_id, "conversation": conversation}
    request = build_request(
        fields, headers, messages, tools.functions, options, warnings, is_side, passing, **ids
    )
    return request, ResponseWriter(body, tools)


def _conversation(fields: Fields) -> str | None:
    if (given := fields.take("conversation", object)) is None or isinstance(given, str):
        return given
    return Fields(given, "conversation").need("id", str)


def _messages(
    items: list[object], tools: ClientTools, sender: codex.Sender | None
) -> tuple[list[Message], str | None]:
    """Read the items as messages. A reference to an output item stands for all up to its reply.

    So also return the id of the last response that is referred to.
    """
    messages: list[Message] = []
    referred_id = None
    for index, given in enumerate(items):
        if not sender and content.is_plain(given):
            messages.append(given)
            continue
        item = Fields(given, where := f"input[{index}]")
        role = item.take("role", str)
        match item.take("type", str) or ("message" if role else "item_reference"):
            case "message":
                role = content.role(role, where)
                parts = item.take("content", object)
                said = content.read(parts, f"{where}.content", role != "system")
                if sender and role == "user":
                    sender.add(messages, content.parts(parts, f"{where}.content"))
                else:
                    messages.append({"role": role, "content": said})
                if role == "tool":
                    raise errors.unsupported(where, "the role 'tool'", "Use function_call_output.")
            case "function_call" | "custom_tool_call" | "tool_search_call" as kind:
                call = tools.read_call(kind, item)
                messages.append({"role": "assistant", "content": "", "tool_calls": [call]})
            case "function_call_output" | "custom_tool_call_output":
                said = content.read(item.take("output", object), f"{where}.output")
                call_id = item.need("call_id", str)
                messages.append({"role": "tool", "content": said, "tool_call_id": call_id})
            case "tool_search_output":
                names = tools.add(item.need("tools", list), f"{where}.tools")
                said = f"You can now call: {', '.join(names)}." if names else "No tool was found."
                call_id = item.need("call_id", str)
                messages.append({"role": "tool", "content": said, "tool_call_id": call_id})
            case "additional_tools":
                tools.add(item.need("tools", list), f"{where}.tools")
            case "item_reference":
                if not (found := _ITEM_ID.fullmatch(item.need("id", str))):
                    raise errors.invalid(f"{where}.id", "is not the id of an output item")
                messages = list(takewhile(lambda each: each["role"] == "system", messages))
                referred_id = f"resp_{found[1]}"
            case "reasoning":
                pass  # The thread has kept the model's own.
            case kind:
                raise errors.unsupported(where, f"the type {kind!r}")
    return messages, referred_id
