"""Fits a request's options to a model, and works out which one a refusal is about. No I/O.

Which options a model takes changes with each release, and may depend on the others. So an option is
sent unless it is known to be refused, and the provider's answer decides.
"""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from sessiond.config.models import Model
from sessiond.core import jsontext
from sessiond.core.errors import RequestRejected
from sessiond.protocol.options import Options, is_forced
from sessiond.providers.formats.registry import wire_of
from sessiond.providers.types import RequestParts

Changes = Mapping[str, str | None]
"""For each option that was refused, what is sent in its place. None: nothing."""

_NAMED_BY = {
    "parallel_tool_calls": r"parallel[_ ]tool",
    "tool_choice": r"tool[_ ]choice",
    "output_schema": r"response[_ ]format|json[_ ]schema|text\.format|output_(?:config\.)?format"
    r"|structured output|response[_ ]?(?:schema|mime)|json mode|grammar",
    "logprobs": r"logprobs",
    "encrypted_reasoning": r"encrypted[_ ]content.{0,200}not supported|^include\b|[`']include[`']",
    "stream_usage": r"stream_options|include_usage",
    "top_p": r"\btop_?p\b",
    "temperature": r"temperature",
    "seed": r"seed\b",
    "stop": r"\bstop(?:_?sequences)?\b",
    "max_output_tokens": r"max_?(?:completion_|output_?)?tokens",
    "thinking_summary": r"adaptive|thinking\.\w*\.?display",
    "reasoning_effort": r"effort|\breasoning\b(?!_)|\bthinking(?:[_ ](?:level|budget))?\b"
    r"|output_config",
}
"""How providers name each option. A refusal often names two, and the earlier here is blamed."""
_BLAMES_NO_OPTION = {"index", "stale_reasoning", "unsupported", "setting"}
"""The details of an error that show a message, the tools or a setting to be at fault."""
_NEXT_EFFORT = {"none": "minimal", "minimal": "low"}
_ABOUT_TOOLS = ("tool_choice", "parallel_tool_calls")
_SCHEMA_IN_WORDS = (
    "Give your final answer as one JSON value that fits this JSON Schema, and nothing else:\n{}"
)


class Fitted(NamedTuple):
    """A request with only the options that its model takes, and a warning for each of the rest."""

    request: RequestParts
    warnings: tuple[str, ...]


def fit(model: Model, request: RequestParts, changes: Changes) -> Fitted:
    """Add the options that sessiond asks for itself, and take out those that cannot be sent."""
    profile, wire = model.profile, wire_of(model)
    wanted = {"stream_usage": True, **request.options}
    if not request.is_own:  # The reply to sessiond's own question is never sent back.
        wanted["encrypted_reasoning"] = True
    if profile.thinks and not request.is_own:
        wanted["thinking_summary"] = True
    sent: dict[str, Any] = {}
    warnings: list[str] = []
    for name, given in wanted.items():
        value = changes.get(name, given)
        if name in _ABOUT_TOOLS and not request.tools:
            if name == "tool_choice" and is_forced(given):
                warnings.append("The request has no native tools, so tool_choice was left out.")
        elif value is not None and name in wire.options and name not in profile.unsupported_options:
            sent[name] = value
        elif name == "output_schema":
            request = with_schema_in_words(request)
            warnings.append(
                f"{model.name} does not take output_schema, so the schema went in the prompt."
            )
        elif name in Options.model_fields:
            warnings.append(f"{model.name} does not take this {name}, so it was left out.")
    if (limit := profile.output_limit) and sent.get("max_output_tokens", 0) > limit:
        warnings.append(f"max_output_tokens was lowered to {limit:,}, the limit of {model.name}.")
    return Fitted(replace(request, options=sent), () if request.is_own else tuple(warnings))


def with_schema_in_words(request: RequestParts, *, is_enforced: bool = False) -> RequestParts:
    """Ask for the answer's shape at the end of the system prompt.

    The option goes too only if the shape `is_enforced`.
    """
    options = dict(request.options)
    asked = _SCHEMA_IN_WORDS.format(jsontext.dumps(options["output_schema"]))
    if not is_enforced:
        del options["output_schema"]
    system = request.system if asked in request.system else [*request.system, asked]
    return replace(request, system=system, options=options)


def after_refusal(sent: RequestParts, error: RequestRejected) -> Changes:
    """Return the change that may get a refused request accepted. It is empty if none would."""
    if error.details.keys() & _BLAMES_NO_OPTION:
        return {}
    for said in filter(None, (error.details.get("param"), error.message)):
        for name, words in _NAMED_BY.items():
            if name in sent.options and re.search(words, said, re.IGNORECASE):
                is_ours = sent.is_own and name == "reasoning_effort"
                return {name: _NEXT_EFFORT.get(sent.options[name]) if is_ours else None}
    return {}
