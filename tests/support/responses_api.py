"""The scripted provider's OpenAI Responses side: what it refuses, and how it streams.

Scripts are written once, as chat-completions chunks, and translated here. A delta may also have a
`phase`, which begins a new message, or an `item`, which is sent as it is.
"""

import hashlib
import itertools
import re

from tests.support.messages_api import event
from tests.support.strict import NAME, is_image, is_object, require

FIELDS = {"model", "input", "instructions", "tools", "tool_choice", "parallel_tool_calls", "stream"}
FIELDS |= {"store", "include", "max_output_tokens", "temperature", "top_p", "top_logprobs"}
FIELDS |= {"reasoning", "text", "prompt_cache_key"}
ITEM_FIELDS = {
    "message": {"role", "content", "phase", "status"},
    "reasoning": {"summary", "content", "encrypted_content"},
    "function_call": {"call_id", "name", "arguments"},
    "function_call_output": {"call_id", "output"},
}
PARTS = {"user": ("input_text", "input_image", "input_file"), "assistant": ("output_text",)}
INCOMPLETE = {"length": "max_output_tokens", "content_filter": "content_filter"}

_numbers = itertools.count(1)


def encrypted(account, model, item_id):
    """Only the account and the model that made it can read it."""
    return "gAAAA" + hashlib.sha256(f"{account} {model} {item_id}".encode()).hexdigest()


def check_request(body, account="", more_fields=(), issued=()):
    require(set(body) <= {*FIELDS, *more_fields}, f"Unknown parameter: {set(body) - FIELDS}")
    require(body.get("store") is False, "this account keeps no data, so store must be false")
    require(body.get("max_output_tokens", 16) >= 16, "'max_output_tokens': expected a value >= 16")
    require(len(body.get("prompt_cache_key", "")) <= 64, "'prompt_cache_key': string too long")
    require("tools" in body or "tool_choice" not in body, "tool_choice without tools")
    require("summary" not in body.get("reasoning", {}) or account == "verified", "not verified")
    for tool in body.get("tools", []):
        require(NAME.fullmatch(tool.get("name", "")), "Missing required parameter: 'tools[0].name'")
        require(tool.get("strict") is False, "a strict tool must require every property")
    items, awaited, seen = body["input"], [], set()
    for index, item in enumerate(items):
        at, kind = f"input[{index}]", item.get("type", "message")
        require(set(item) <= {"type", "id", *ITEM_FIELDS[kind]}, f"{at} has an unknown field")
        require(not re.search("[\0\ud800-\udfff]", "".join(map(str, item.values()))), f"{at}: text")
        if "id" in item:
            require(item["id"] not in seen, f"Duplicate item found with id {item['id']}")
            seen.add(item["id"])
            _check_links(items, index)
        if kind == "function_call":
            require(NAME.fullmatch(item["name"]), f"{at} calls a bad name")
            require(is_object(item["arguments"]), f"{at} has bad arguments")
            require(item["call_id"] not in seen, f"{at} repeats a call id")
            seen.add(item["call_id"])
            awaited.append(item["call_id"])
        elif kind == "function_call_output":
            require(item["call_id"] in awaited, "No tool call found for function call output")
            awaited.remove(item["call_id"])
            if isinstance(item["output"], list):
                _check_message(at, {"role": "user", "content": item["output"]})
        elif kind == "reasoning":
            _check_reasoning(at, item, {encrypted(account, body["model"], item["id"]), *issued})
        else:
            require(not awaited or "id" in item, f"No tool output found for tool call {awaited}")
            _check_message(at, item)
    require(not awaited, f"No tool output found for tool call {awaited}")
    require(items and items[-1].get("role") != "assistant", "there is nothing to answer")


def _check_links(items, index):
    """An id that this server made is `KIND_REPLY_PLACE`, with `r` after it once it has reasoned."""
    if not (found := re.fullmatch(r"(rs|msg|fc)_(\d+)_(\d+)(r?)", item_id := items[index]["id"])):
        return
    kind, reply, place, has_reasoned = found.groups()
    if kind == "rs":
        following = items[index + 1].get("id", "") if index + 1 < len(items) else ""
        require(
            following.endswith(f"_{reply}_{int(place) + 1}r"),
            f"Item '{item_id}' of type 'reasoning' was provided without its required "
            "following item.",
        )
    elif has_reasoned:
        require(
            any(each.get("id", "").startswith(f"rs_{reply}_") for each in items[:index]),
            f"Item '{item_id}' was provided without its required 'reasoning' item",
        )


def _check_reasoning(at, item, readable):
    require("summary" in item, f"Missing required parameter: '{at}.summary'")
    if not item.get("content"):
        require("encrypted_content" in item, f"Item with id '{item['id']}' not found")
        require(
            item["encrypted_content"] in readable,
            f"The encrypted content for item {item['id']} could not be verified.",
        )


def _check_message(at, item):
    role, content = item["role"], item["content"]
    require(content and str(content).strip(), f"{at} is empty")
    require(role != "assistant" or "type" in item, "Cannot determine type of 'item'")  # llama.cpp
    require("phase" not in item or role == "assistant", f"{at}: only a reply has a phase")
    require("id" not in item or isinstance(content, list), f"{at}: an output message has parts")
    for part in content if isinstance(content, list) else []:
        require(part["type"] in PARTS[role], f"Invalid value: '{part['type']}' in {at}")
        if part["type"] == "input_image":
            require(is_image(part["image_url"]), f"{at} has a broken image")
        if part["type"] == "input_file":
            is_pdf = part["file_data"].startswith("data:application/pdf;base64,")
            require(is_pdf and part["filename"], f"Invalid file data: '{at}.content[0].file_data'")


class Translator:
    def __init__(self, body, usage, account=""):
        self._body, self._usage, self._account = body, usage, account
        self._number, self._sequence = next(_numbers), itertools.count()
        self._output, self._open = [], None

    def opening(self):
        return self._event("created", response=self._response("in_progress"))

    def chunk(self, chunk):
        if "error" in chunk:
            return self._event("failed", response=self._response("failed", error=chunk["error"]))
        delta, sent = chunk["choices"][0]["delta"], b""
        if "item" in delta:
            prefix = "rs" if delta["item"]["type"] == "reasoning" else "other"
            sent += self._close() + self._begin(prefix, **delta["item"]) + self._close()
        if (thought := delta.get("reasoning_content")) is not None:
            if not self._is_open("reasoning"):
                sent += self._close() + self._begin("rs", type="reasoning", summary=[])
            if thought:
                self._open["summary"] = self._open["summary"] or [_part("summary_text")]
                self._open["summary"][0]["text"] += thought
                sent += self._of_item(
                    "reasoning_summary_text.delta", summary_index=0, delta=thought
                )
        if text := delta.get("content"):
            sent += self._text(text, {"phase": delta["phase"]} if "phase" in delta else {})
        for cited in delta.get("annotations", ()):
            flat = {"type": "url_citation", **cited["url_citation"]}
            self._open["content"][0].setdefault("annotations", []).append(flat)
            sent += self._of_item("output_text.annotation.added", content_index=0, annotation=flat)
        for image in delta.get("images", ()):
            sent += self._close() + self._begin("ig", type="image_generation_call", result=None)
            self._open["result"] = image["image_url"]["url"].partition(",")[2]
        for call in delta.get("tool_calls", ()):
            name, arguments = call["function"]["name"], call["function"]["arguments"]
            if name:
                fields = {"call_id": call["id"], "name": name, "arguments": ""}
                sent += self._close() + self._begin("fc", type="function_call", **fields)
            self._open["arguments"] += arguments
            sent += self._of_item("function_call_arguments.delta", delta=arguments)
        return sent

    def ending(self, finish):
        sent, more = self._close(), {}
        if usage := self._usage:
            more["usage"] = {
                name.replace("prompt", "input").replace("completion", "output"): value
                for name, value in usage.items()
            }
        if finish in INCOMPLETE:
            more["incomplete_details"] = {"reason": INCOMPLETE[finish]}
        status = "incomplete" if finish in INCOMPLETE else "completed"
        return sent + self._event(status, response=self._response(status, **more))

    def _text(self, text, phase):
        sent = b""
        if phase or not self._is_open("message"):
            sent = self._close()
            sent += self._begin("msg", type="message", role="assistant", content=[], **phase)
            self._open["content"].append(part := _part("output_text") | {"annotations": []})
            sent += self._of_item("content_part.added", content_index=0, part=part)
        self._open["content"][0]["text"] += text
        return sent + self._of_item("output_text.delta", content_index=0, delta=text, logprobs=[])

    def _is_open(self, kind):
        return self._open and self._open["type"] == kind

    def _begin(self, prefix, **fields):
        mark = "r" if any(item["type"] == "reasoning" for item in self._output) else ""
        self._open = {"id": f"{prefix}_{self._number}_{len(self._output)}{mark}", **fields}
        self._output.append(self._open)
        return self._of_item("output_item.added", item=self._open)

    def _close(self):
        if not (item := self._open):
            return b""
        is_asked = "reasoning.encrypted_content" in self._body.get("include", ())
        if item["id"].startswith("rs_") and is_asked and "content" not in item:
            item["encrypted_content"] = encrypted(self._account, self._body["model"], item["id"])
        sent, self._open = self._of_item("output_item.done", item=item), None
        return sent

    def _of_item(self, kind, **fields):
        place = len(self._output) - 1
        return self._event(kind, output_index=place, item_id=self._open["id"], **fields)

    def _event(self, kind, **fields):
        return event(f"response.{kind}", sequence_number=next(self._sequence), **fields)

    def _response(self, status, **more):
        head = {"id": f"resp_{self._number}", "object": "response", "model": self._body["model"]}
        return head | {"status": status, "output": self._output, **more}


def _part(kind):
    return {"type": kind, "text": ""}
