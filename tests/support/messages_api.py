"""The scripted provider's Anthropic Messages side: what it refuses, and how it streams.

Scripts are written once, as chat-completions chunks, and translated here.
"""

import hashlib
import json

from tests.support.strict import NAME, is_image, require

FIELDS = {"model", "messages", "system", "tools", "tool_choice", "stream", "max_tokens", "thinking"}
FIELDS |= {"temperature", "top_p", "stop_sequences", "output_config"}
EFFORTS = ("low", "medium", "high", "xhigh", "max")
STOP_REASONS = {"stop": "end_turn", "tool_calls": "tool_use", "length": "max_tokens"}


def unmarked(value):
    if isinstance(value, dict):
        return {key: unmarked(item) for key, item in value.items() if key != "cache_control"}
    return list(map(unmarked, value)) if isinstance(value, list) else value


def signature(body, before, thinking):
    """It binds the model, the system prompt, the tools and every earlier message."""
    bound = [body["model"], body.get("system"), body.get("tools"), body["messages"][:before]]
    return hashlib.sha256(json.dumps([unmarked(bound), thinking]).encode()).hexdigest()


def check_request(body, headers, issued=()):
    require(set(body) <= FIELDS, f"unknown fields {set(body) - FIELDS}")
    require(headers.get("anthropic-version"), "anthropic-version is required")
    require(isinstance(body.get("max_tokens"), int), "max_tokens is required")
    require(json.dumps(body).count('"cache_control":') <= 4, "more than 4 cache_control marks")
    require("tools" in body or "tool_choice" not in body, "tool_choice without tools")
    require(body.get("output_config", {}).get("effort", "low") in EFFORTS, "an unknown effort")
    for tool in body.get("tools", []):
        require(set(tool) <= {"name", "description", "input_schema"}, "a tool has unknown fields")
        require(NAME.fullmatch(tool["name"]), "a tool has a bad name")
        require(tool["input_schema"]["type"] == "object", "input_schema must be an object")
    awaited, seen = [], set()
    for index, message in enumerate(body["messages"]):
        at, blocks = f"messages.{index}", message["content"]
        blocks = [{"type": "text", "text": blocks}] if isinstance(blocks, str) else blocks
        require(message["role"] == ("user", "assistant")[index % 2], f"{at}: roles must alternate")
        require(blocks, f"{at} is empty")
        answered = [block.get("tool_use_id") for block in blocks[: len(awaited)]]
        require(answered == awaited, f"{at} must begin with the results of the calls before it")
        for inner in (block["content"] for block in blocks[: len(awaited)]):
            for block in inner if isinstance(inner, list) else ():
                _check_block(body, index, block)
        for block in blocks[len(awaited) :]:
            if block.get("signature") not in issued:
                _check_block(body, index, block)
        awaited = [block["id"] for block in blocks if block["type"] == "tool_use"]
        require(seen.isdisjoint(awaited), f"{at} repeats a call id")
        seen.update(awaited)
    require(len(body["messages"]) % 2, "the last message must be the user's")


def _check_block(body, index, block):
    at, kind = f"messages.{index}", block["type"]
    kinds = [("text", "image", "document"), ("text", "tool_use", "thinking", "redacted_thinking")]
    require(kind in kinds[index % 2], f"{at} cannot hold a {kind} block")
    require(kind != "text" or block["text"].strip(), f"{at} has a blank text block")
    require(kind != "tool_use" or isinstance(block["input"], dict), f"{at}: bad input")
    require(kind != "tool_use" or NAME.fullmatch(block["name"]), f"{at} calls a bad name")
    if kind == "image" and block["source"]["type"] == "base64":
        require(is_image("," + block["source"]["data"]), f"{at} has a broken image")
    if kind == "thinking":
        signed = signature(body, index, block["thinking"])
        require(block["signature"] == signed, f"{at}: invalid `signature` in `thinking` block")


def event(type, **fields):
    data = json.dumps({"type": type, **fields}, ensure_ascii=False)
    return f"event: {type}\ndata: {data}\n\n".encode(errors="backslashreplace")


class Translator:
    def __init__(self, body, usage):
        self._body, self._usage = body, usage or {}
        self._index, self._open, self._thinking = -1, None, ""

    def opening(self):
        details = self._usage.get("prompt_tokens_details", {})
        read, written = details.get("cached_tokens", 0), details.get("cache_write_tokens", 0)
        usage = {
            "input_tokens": self._usage.get("prompt_tokens", 0) - read - written,
            "cache_read_input_tokens": read,
            "cache_creation_input_tokens": written,
            "output_tokens": 0,
        }
        message = {"id": "msg_1", "type": "message", "role": "assistant", "content": []}
        message |= {"model": self._body["model"], "usage": usage if self._usage else {}}
        return event("message_start", message=message) + event("ping")

    def chunk(self, chunk):
        if "error" in chunk:
            return event("error", error=chunk["error"])
        delta, sent = chunk["choices"][0]["delta"], b""
        if (thought := delta.get("reasoning_content")) is not None:
            sent += self._block("thinking", thinking="", signature="")
            self._thinking += thought
            sent += self._delta("thinking_delta", thinking=thought)
        if text := delta.get("content"):
            sent += self._block("text", text="") + self._delta("text_delta", text=text)
        for cited in (each["url_citation"] for each in delta.get("annotations", ())):
            found = {"type": "web_search_result_location", "url": cited["url"]}
            sent += self._delta("citations_delta", citation=found | {"title": cited["title"]})
        for image in delta.get("images", ()):
            kind, _, data = image["image_url"]["url"].removeprefix("data:").partition(";base64,")
            source = {"type": "base64", "media_type": kind, "data": data}
            sent += self._close() + self._block("image", source=source)
        for call in delta.get("tool_calls", ()):
            function = call["function"]
            if function["name"]:
                sent += self._close()
                sent += self._block("tool_use", id=call["id"], name=function["name"], input={})
            sent += self._delta("input_json_delta", partial_json=function["arguments"])
        return sent

    def ending(self, finish):
        usage = {"output_tokens": self._usage["completion_tokens"]} if self._usage else {}
        stop = {"stop_reason": STOP_REASONS.get(finish, finish), "stop_sequence": None}
        return (
            self._close() + event("message_delta", delta=stop, usage=usage) + event("message_stop")
        )

    def _block(self, kind, **fields):
        if self._open == kind:
            return b""
        sent, self._open, self._index = self._close(), kind, self._index + 1
        block = {"type": kind, **fields}
        return sent + event("content_block_start", index=self._index, content_block=block)

    def _delta(self, kind, **fields):
        return event("content_block_delta", index=self._index, delta={"type": kind, **fields})

    def _close(self):
        sent, kind, self._open = b"", self._open, None
        if kind == "thinking":
            signed = signature(self._body, len(self._body["messages"]), self._thinking)
            sent, self._thinking = self._delta("signature_delta", signature=signed), ""
        return sent + event("content_block_stop", index=self._index) if kind else b""
