"""A request in OpenAI's API: it is refused by name, or gives messages that a thread takes."""

import json

from sessiond.core import jsontext
from sessiond.core.errors import InvalidParams
from sessiond.http import errors, instructions
from sessiond.http.formats import chat, responses_request
from sessiond.http.reply import Piece, Reply
from sessiond.http.side_calls import is_side_call
from sessiond.protocol.params import ThreadAppend
from tests.support.samples import PNG, assistant, result, tool, user

WORDS = [
    *("role", "content", "type", "text", "tool_calls", "function", "arguments", "call_id", "id"),
    *("input_text", "input_image", "input_file", "file", "image_url", "item_reference", "refusal"),
    *("tool_choice", "response_format", "json_schema", "format", "reasoning", "conversation"),
    *("system", "assistant", "tool", "null", "[]", "{}", "true", "0", "stream_options", "include"),
]


def seeds():
    image = {"type": "image_url", "image_url": {"url": PNG, "detail": "low"}}
    file = {"type": "input_file", "filename": "a", "file_data": "YQ=="}
    shape = {"type": "json_schema", "json_schema": {"schema": {}}, "schema": {}}
    said = [user([image]), assistant("a", ("c", "f", {"a": 1})), result("c", "b")]
    clock = {"role": "system", "content": "It is 10:00."}
    call = {"type": "function_call", "call_id": "c", "name": "f", "arguments": "{}"}
    output = {"type": "function_call_output", "call_id": "c", "output": [file]}
    for body in [
        {"messages": [clock, *said], "tools": [tool("f")], "stop": ["a"], "response_format": shape},
        {"input": [{"id": f"msg_{'0' * 16}"}, user("a"), call, output], "text": {"format": shape}},
        {"input": "a", "tools": [{"type": "function", "name": "f"}], "conversation": {"id": "a"}},
    ]:
        yield json.dumps({"model": "m", "stream": True} | body).encode()


def check(data):
    try:
        body = jsontext.loads(data.decode())
    except ValueError:
        return
    for read in (chat.read, responses_request.read) if isinstance(body, dict) else ():
        try:
            request, writer = read(body, {})
        except InvalidParams as error:
            assert errors.response(error).status_code == 400
            assert error.details["param"] is not None and len(error.message) < 1500
            continue
        ThreadAppend(thread_id="t", messages=list(request.history.messages))
        again, _ = read(json.loads(json.dumps(body, sort_keys=True)), {})
        assert (again.asked, is_side_call(again)) == (request.asked, is_side_call(request))
        assert instructions.changed_times(request.instructions, again.instructions) == ""
        reply = Reply("resp_1", "thr_1", 0, "a")
        streamed = [*writer.opening(reply), *writer.piece(reply, Piece("text", "a"))]
        assert all(each.endswith(b"\n\n") for each in [*streamed, *writer.ending(reply)])
