"""A model's text, and a tool's schema: cuts in the stream change nothing, and calls read back."""

from contextlib import suppress

from sessiond.core import jsontext
from sessiond.core.messages import ToolCall
from sessiond.core.text import clean
from sessiond.core.toolsets import Toolset
from sessiond.core.usage import Usage
from sessiond.prompt.dialects import DIALECTS
from sessiond.prompt.dialects.calls import CallReader, write_call
from sessiond.prompt.dialects.literals import identifier
from sessiond.prompt.dialects.scanner import CLOSER, OPENER
from sessiond.providers.types import Reply
from tests.fuzz.common import Heard, assert_storable, json_lines, pieces
from tests.support.samples import tool

_TOOLS = Toolset.of([tool("f"), tool("a.b")])

WORDS = [
    *(OPENER, CLOSER, "```", "~~~", "`", "\n", '"""', "'", '"', "\\", "**", "\\ud800", "1e999"),
    *("f(", ")", "{", "[", "=", "-", "0x", "true", "None", "NaN", "await ", "/*", "#", "name"),
    *("type", "properties", "required", "items", "anyOf", "allOf", "enum", "const", "$ref"),
    *("#/$defs/a", "object", "array", "description", "default"),
]


def seeds():
    for body in (
        'f("a", n=-1.5, more={"k": [True, None]})',
        "a_b({path: 'a', n: 0x10})",
        '{"name": "f", "arguments": {"path": "</tool_call>"}}',
        '```py\nf(path="""a\nb""")\n```',
    ):
        yield f"Look: `{OPENER}`\n{OPENER}{body}{CLOSER}\n```\n{OPENER}\n```\nDone".encode()
    node = {"type": ["object", "null"], "properties": {"next": {"$ref": "#/$defs/a"}}}
    listed = {"type": "array", "items": {"anyOf": [{"enum": [1, "a"]}, {"description": "d"}]}}
    properties = {"a": {"$ref": "#/$defs/a"}, "b-c": listed}
    yield json_lines({"properties": properties, "required": ["a"], "$defs": {"a": node}})
    yield json_lines({"path": 'a"\\\n', "n": [1, -2.5, None, {"class": True}]})


def check(data):
    text, value = clean(data.decode(errors="replace")), None
    with suppress(ValueError):
        value = jsontext.loads(text, max_depth=50)
    for dialect in DIALECTS.values():
        if isinstance(value, dict):
            _check_signature(value, dialect)
            _check_written(value, dialect)
            continue
        shown, calls = _read([text], dialect, _TOOLS)
        assert (shown, calls) == _read(pieces(text, data), dialect, _TOOLS), "the cuts matter"
        assert_storable([shown, calls])
        if "tool_call>" not in text:
            assert (shown, calls) == (text.rstrip().lstrip("\n"), [])
        for _, arguments, problem in calls:
            assert problem or ToolCall("c", "f", arguments).parsed_arguments() is not None


def _read(stream, dialect, tools):
    reader = CallReader(heard := Heard(), dialect, tools)
    for piece in stream:
        reader.text(piece)
    reply = reader.finish(Reply("", (), False, False, Usage()), *reader.read_ending())
    assert reply.text == heard.said
    return reply.text, [(call.name, call.arguments, call.problem) for call in reply.calls]


def _check_signature(schema, dialect):
    written = dialect.signature({"name": "f", "parameters": schema})
    assert_storable(written)
    assert len(written) < 500 * len(jsontext.dumps(schema)), "it grew without bound"


def _check_written(arguments, dialect):
    """A stored call is shown to the model as a block that means the same call."""
    if len(set(map(identifier, arguments))) < len(arguments):
        return  # Python has one spelling for both `a-b` and `a_b`.
    schema = {"properties": {name: {} for name in arguments}}
    tools = Toolset.of([{"function": {"name": "f", "parameters": schema}}])
    call = ToolCall("c", "f", jsontext.dumps(arguments))
    block = write_call(call, dialect, tools)
    assert _read([block], dialect, tools) == ("", [("f", call.arguments, None)])
