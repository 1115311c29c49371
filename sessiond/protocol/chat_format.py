"""Messages and tools in OpenAI's chat format, as apps hand them in."""

from datetime import datetime
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from sessiond.core import attachments

_T = TypeVar("_T")

Items = Annotated[list[_T], Field(fail_fast=True)]
"""A list that is refused at its first bad item. An error for each of a million takes gigabytes."""


def _check_part(part: dict[str, Any]) -> dict[str, Any]:
    if not isinstance(part.get("type"), str):
        raise ValueError("a content part needs a `type`")
    if part["type"] == "text" and not isinstance(part.get("text"), str):
        raise ValueError("a text part needs `text`")
    return part


def _check_result_part(part: dict[str, Any]) -> dict[str, Any]:
    has_data = part["type"] in ("image_url", "file") and attachments.payload_path(part)
    if part["type"] != "text" and not has_data:
        raise ValueError(
            'a part must be {"type": "text", "text"}, {"type": "image_url", "image_url": {"url"}} '
            'or {"type": "file", "file": {"filename", "file_data"}}'
        )
    return part


def _check_tools(tools: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Accept whole tool objects or bare function schemas, and return the former."""
    checked: dict[str, dict[str, Any]] = {}
    for index, tool in enumerate(tools):
        function = tool.get("function", {k: v for k, v in tool.items() if k != "type"})
        name = function.get("name") if isinstance(function, dict) else None
        if tool.get("type", "function") != "function" or not isinstance(name, str) or not name:
            raise ValueError(
                f'tool {index} must look like {{"type": "function", "function": {{"name": ...}}}}'
            )
        for key, kind in (("parameters", dict), ("description", str)):
            if not isinstance(function.get(key), kind | None):
                raise ValueError(f"the `{key}` of tool {index} has the wrong type")
        if name in checked:
            raise ValueError(f"two tools are named {name[:80]!r}")
        checked[name] = {"type": "function", "function": function}
    return list(checked.values())


def _check_year(moment: datetime) -> datetime:
    if not 1 < moment.year < 9999:
        raise ValueError("the year must be between 2 and 9998")
    return moment


Content = str | Items[Annotated[dict[str, Any], AfterValidator(_check_part)]]
ResultContent = Items[
    Annotated[dict[str, Any], AfterValidator(_check_part), AfterValidator(_check_result_part)]
]
Tools = Annotated[Items[dict[str, Any]], AfterValidator(_check_tools)]
Moment = Annotated[datetime, Field(strict=False), AfterValidator(_check_year)]


class _Foreign(BaseModel):
    """Transcripts come from many programs, so fields that we do not know are passed over."""

    model_config = ConfigDict(strict=True, extra="ignore", defer_build=True)


class ChatFunction(_Foreign):
    """The name and arguments of a tool call, in OpenAI's chat format."""

    name: str
    arguments: str | dict[str, Any] | None = None


class ChatToolCall(_Foreign):
    """A tool call that an assistant message makes, in OpenAI's chat format."""

    id: str | None = None
    function: ChatFunction


class ChatMessage(_Foreign):
    """A message to add to a transcript, in OpenAI's chat format."""

    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: Content | None = None
    name: str | None = None
    tool_calls: Items[ChatToolCall] | None = None
    tool_call_id: str | None = None
    is_error: bool = False
    created_at: Moment | None = None
