"""Turns a text dialect's blocks into calls, and stored calls back into blocks."""

import json
import re
from collections import defaultdict
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import Any

from sessiond.core import jsontext
from sessiond.core.errors import ProviderError
from sessiond.core.ids import new_id
from sessiond.core.messages import ToolCall
from sessiond.core.text import clean
from sessiond.core.toolsets import Toolset, named_call
from sessiond.prompt.dialects import DIALECTS, TextDialect
from sessiond.prompt.dialects.literals import BadCall, read_script
from sessiond.prompt.dialects.scanner import CLOSER, OPENER, Scanner
from sessiond.providers.pacing import CHARS_PER_ROUND
from sessiond.providers.types import MAX_CALLS, Forwarder, Listener, Reply

_MAX_BLOCK_CHARS = 2**20
_LONGEST_START = 70
_CALL = re.compile(r"(?:await +)?(?:functions\.)?([\w./-]{1,200}) *\((.*)\) *;?", re.DOTALL)
_NAME = re.compile(r"[\w./-]{1,64}(?= *\()")
_FENCE = re.compile(r"\A```\w*\n|\n?```\Z")


def write_call(call: ToolCall, dialect: TextDialect, tools: Toolset) -> str:
    arguments = call.parsed_arguments()
    if call.problem:
        return f"{OPENER}{call.arguments}{CLOSER}"
    written = call.arguments if arguments is None else dialect.write_arguments(arguments)
    return f"{OPENER}{tools.to_wire(call.name)}({written}){CLOSER}"


def read_call(block: str, dialect: TextDialect, tools: Toolset) -> ToolCall:
    """Parse a block as a tool call.

    One that cannot be read keeps its text as its arguments, and says why.
    """
    try:
        if len(block) > _MAX_BLOCK_CHARS:
            raise BadCall(f"the call is over {_MAX_BLOCK_CHARS:,} characters long")
        name, arguments = _parse(_FENCE.sub("", block).strip(), dialect, tools)
        return ToolCall(new_id("call"), name, jsontext.dumps(jsontext.loads(json.dumps(arguments))))
    except BadCall as error:
        problem = str(error)
    except ValueError:
        problem = "a number is not finite, or is too long"
    named = _NAME.match(block)
    return ToolCall(new_id("call"), named[0] if named else "tool", block, problem)


def written_calls(text: str, tools: Toolset) -> tuple[str, tuple[ToolCall, ...]] | None:
    """Find calls that a model wrote as text, because its server did not make them native ones.

    Returns None if there is no block, and otherwise the text before the blocks and their calls.
    There are no calls unless each is to a known tool and they end the reply: a quotation may not.
    """
    if OPENER not in text:
        return None
    scanner = Scanner()
    shown = scanner.feed(text) + scanner.finish()
    if not scanner.blocks:
        return None
    calls = tuple(_read_calls(scanner.blocks, DIALECTS["python"], tools))
    are_meant = text.rstrip().endswith(CLOSER) and all(
        not call.problem and tools.from_wire(call.name) in tools for call in calls
    )
    return shown, calls if are_meant else ()


def _read_calls(blocks: list[str], dialect: TextDialect, tools: Toolset) -> list[ToolCall]:
    """Parse a reply's blocks. Those past the limit become one call that says so."""
    calls = [read_call(block, dialect, tools) for block in blocks[:MAX_CALLS]]
    if left := len(blocks) - len(calls):
        problem = (
            f"a reply may make {MAX_CALLS:,} calls, so this and {left - 1:,} more are too many"
        )
        calls.append(replace(read_call(blocks[MAX_CALLS], dialect, tools), problem=problem))
    return calls


def _parse(text: str, dialect: TextDialect, tools: Toolset) -> tuple[str, dict[str, Any]]:
    if text.startswith("{"):  # Many models were trained on this form, and slip back into it.
        named = named_call(read_script(text, []))
        if named and isinstance(named[1], dict):
            return clean(named[0]), named[1]
    if not (found := _CALL.fullmatch(text)):
        raise BadCall(f"write one call in each block, as {dialect.example}")
    properties = tools.parameters(tools.from_wire(found[1])).get("properties")
    names = list(properties) if isinstance(properties, dict) else []
    return found[1], dialect.read_arguments(found[2], names)


@dataclass
class _Begun:
    """A call whose block is being written."""

    id: str = field(default_factory=lambda: new_id("call"))
    name: str | None = None
    held: str = ""


class CallReader(Forwarder):
    """Passes a reply's visible text on to another listener, and keeps its calls."""

    def __init__(self, inner: Listener, dialect: TextDialect, tools: Toolset) -> None:
        super().__init__(inner)
        self._dialect = dialect
        self._tools = tools
        self._start_over()

    def _start_over(self) -> None:
        self._scanner = Scanner(self._note)
        self._shown: list[str] = []
        self._begun: dict[int, _Begun] = defaultdict(_Begun)
        self._untold: list[tuple[int, str]] = []

    def text(self, piece: str) -> None:
        self._show(self._scanner.feed(piece))
        if self._scanner.has_call:
            self._inner.calling()
        untold, self._untold = self._untold, []
        for index, run in groupby(untold, key=lambda each: each[0]):
            self._tell(self._begun[index], "".join(piece for _, piece in run))

    def retrying(self, attempt: int, wait_s: float, error: ProviderError) -> None:
        self._start_over()
        super().retrying(attempt, wait_s, error)

    def read_ending(self) -> tuple[str, list[ToolCall]]:
        """Return the last of the text and all the calls. For a long reply, use a worker thread."""
        text = self._scanner.finish()
        return text, _read_calls(self._scanner.blocks, self._dialect, self._tools)

    def finish(self, reply: Reply, text: str, calls: list[ToolCall]) -> Reply:
        """Return the reply with its blocks taken out of its text and added to its calls."""
        for start in range(0, len(text), CHARS_PER_ROUND):
            self._show(text[start : start + CHARS_PER_ROUND])
        calls = [replace(call, id=self._begun[index].id) for index, call in enumerate(calls)]
        if reply.cut_off and self._scanner.left_open:
            cut = {"arguments": self._scanner.blocks[-1], "problem": "the call was cut off"}
            calls[-1] = replace(calls[-1], **cut)
        return replace(reply, text="".join(self._shown), calls=(*calls, *reply.calls))

    def _note(self, index: int, piece: str) -> None:
        if piece and index < MAX_CALLS:
            self._untold.append((index, piece))

    def _tell(self, call: _Begun, piece: str) -> None:
        """Pass on what follows a call's name, once that is known. The JSON form has none."""
        if call.name is None:
            piece = call.held = (call.held + piece).lstrip()
            named = _NAME.match(piece)
            if not named and len(piece) < _LONGEST_START and not piece.startswith("{"):
                return
            call.name = named[0] if named else ""
        self._inner.arguments(
            call.id, call.name, piece.removeprefix(call.name) if call.held else piece
        )
        call.held = ""

    def _show(self, text: str) -> None:
        if text:
            self._shown.append(text)
            self._inner.text(text)
