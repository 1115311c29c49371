"""What strict providers and chat templates refuse in a chat-completions request."""

import base64
import json
import re

NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
FIELDS = {"model", "messages", "tools", "tool_choice", "stream", "stream_options"}
FIELDS |= {"max_tokens", "max_completion_tokens", "temperature", "top_p", "stop", "seed"}
FIELDS |= {"reasoning_effort", "parallel_tool_calls", "response_format"}


class Refusal(Exception):
    pass


def require(condition, problem):
    if not condition:
        raise Refusal(problem)


def check_reasoning_model(body):
    """What OpenAI's current models refuse on chat completions, which includes their default."""
    require("max_tokens" not in body, "'max_tokens' is not supported. Use 'max_completion_tokens'.")
    require(
        "tools" not in body or body.get("reasoning_effort") == "none",
        f"Function tools with reasoning_effort are not supported for {body['model']} in "
        "/v1/chat/completions. To use function tools, use /v1/responses or set reasoning_effort "
        "to 'none'.",
    )


def check_request(body, several_system_messages=False, more_fields=()):
    require("tools" in body or "tool_choice" not in body, "tool_choice without tools")
    require(set(body) <= {*FIELDS, *more_fields}, f"unknown fields {set(body) - FIELDS}")
    require(body.get("tools") != [], "tools is empty")
    names = [tool["function"]["name"] for tool in body.get("tools", [])]
    require(len(names) <= 128, "too many tools")
    for schema in (tool["function"].get("parameters", {}) for tool in body.get("tools", [])):
        require(not schema or "properties" in schema, "object schema missing properties")
        require(not {"oneOf", "anyOf", "allOf"} & set(schema), "a union at the top level")
    require(all(map(NAME.fullmatch, names)), "a tool has a bad name")
    require(len(set(names)) == len(names), "two tools share a name")

    previous, awaited, seen = None, [], set()
    for index, message in enumerate(body["messages"]):
        at, role, content = f"messages[{index}]", message["role"], message.get("content")
        calls = message.get("tool_calls") or []
        text = json.dumps(message, ensure_ascii=False)
        require(not re.search("[\ud800-\udfff]", text), f"{at} holds a surrogate")
        require("\0" not in str(content), f"{at} holds NUL")
        require(calls or (content and str(content).strip()), f"{at} is empty")
        for part in content if isinstance(content, list) else []:
            require(part["type"] in ("text", "image_url", "file"), f"{at} has an unknown part")
            require(
                part["type"] != "image_url" or is_image(part["image_url"]["url"]), f"{at}: image"
            )
        if role != "user" and isinstance(content, list):
            require({part["type"] for part in content} == {"text"}, f"{at} can hold only text")
        if role == "tool":
            require(awaited[:1] == [message["tool_call_id"]], f"{at} answers no call")
            awaited.pop(0)
        else:
            require(not awaited, f"{at} comes before a call's result")
            follows = {
                "system": (None, "system") if several_system_messages else (None,),
                "user": (None, "system", "assistant"),
                "assistant": ("user", "tool"),
            }
            require(previous in follows[role], f"{at}: {role} cannot follow {previous}")
        for call in calls:
            require(re.fullmatch("[A-Za-z0-9]{9}", call["id"]), f"{at} has a bad call id")
            require(call["id"] not in seen, f"{at} repeats a call id")
            require(NAME.fullmatch(call["function"]["name"]), f"{at} calls a bad name")
            require(is_object(call["function"]["arguments"]), f"{at} has bad arguments")
            seen.add(call["id"])
            awaited.append(call["id"])
        previous = role
    require(not awaited and previous in ("user", "tool"), "there is nothing to answer")


def is_object(text):
    try:
        return isinstance(json.loads(text), dict)
    except ValueError:
        return False


def is_image(url):
    try:
        ends = (b"IEND\xaeB`\x82", b"\xff\xd9")  # Of a PNG, and of a JPEG.
        return url.startswith("http") or base64.b64decode(url.partition(",")[2]).endswith(ends)
    except ValueError:
        return False
