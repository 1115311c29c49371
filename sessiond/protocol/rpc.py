"""The JSON-RPC 2.0 envelope: reading a request, and errors in both directions."""

import json
import re
from typing import Any, NamedTuple

from sessiond.core import jsontext
from sessiond.core.errors import (
    InvalidRequest,
    LimitExceeded,
    ParseError,
    SessiondError,
    error_class,
)

PROTOCOL = 1
MAX_RESTORE_DEPTH = 210
"""An export's records wrap what any setting of `max_json_depth` let in, a few levels deeper."""

RequestId = str | int | float | None

_SHAPE = 'Send one object per line: {"jsonrpc": "2.0", "id": 1, "method": "...", "params": {}}.'
_SCALAR = rb'(?:-?\d{1,18}(?=\s*[,}])|"[ !#-\[\]-~]*")'
_LEADING_ID = re.compile(
    rb'\s*\{(?:\s*"(?:jsonrpc|method)"\s*:\s*"[^"]*"\s*,)*\s*"id"\s*:\s*(%s)' % _SCALAR
)


class Request(NamedTuple):
    """A JSON-RPC request or notification, whose parameters are not yet validated."""

    id: RequestId
    method: str
    params: Any
    is_notification: bool
    values: int = 0
    """How many JSON values its frame held."""


def read_request(frame: bytes, max_depth: int, max_values: int) -> Request:
    if (values := jsontext.count_values(frame, max_values)) > max_values:
        raise limit_exceeded("max_json_values", max_values, "The JSON holds too many values")
    try:
        value = _parsed(frame.decode("utf-8-sig"), max_depth)
    except jsontext.TooDeep:
        raise limit_exceeded("max_json_depth", max_depth, "The JSON nests too deeply") from None
    except ValueError as error:
        raise ParseError(f"The line is not UTF-8 JSON: {error}.", _SHAPE) from None
    if not isinstance(value, dict):
        raise InvalidRequest("A request must be one JSON object; batches are not taken.", _SHAPE)
    request_id = value.get("id")
    if isinstance(request_id, bool | list | dict):
        raise InvalidRequest("`id` must be a string or a number.", _SHAPE)
    if value.get("jsonrpc") != "2.0" or not isinstance(value.get("method"), str):
        raise InvalidRequest(
            'A request needs "jsonrpc": "2.0" and a `method`.', _SHAPE, id=request_id
        )
    params = {} if value.get("params") is None else value["params"]
    return Request(request_id, value["method"], params, "id" not in value, values)


def _parsed(text: str, max_depth: int) -> Any:
    try:
        return jsontext.loads(text, max_depth)
    except jsontext.TooDeep:
        value = jsontext.loads(text, MAX_RESTORE_DEPTH)
        if isinstance(value, dict) and value.get("method") == "transfer/restore":
            return value
        raise


def id_of_refused(frame: bytes, error: SessiondError) -> RequestId:
    """Past a limit, a request is not read whole: its id is found if it precedes the parameters."""
    if not isinstance(error, LimitExceeded):
        return error.details.get("id")
    found = _LEADING_ID.match(frame[:256])
    try:
        return json.loads(found[1]) if found else None
    except ValueError:
        return None


def limit_exceeded(setting: str, value: int, what: str) -> LimitExceeded:
    return LimitExceeded(
        f"{what}: limits.{setting} is {value}.",
        f"Stay within the limit, or raise `{setting}` under [limits] in the config file.",
        limit=setting,
    )


def error_response(request_id: RequestId, error: SessiondError) -> dict[str, Any]:
    body = {"code": error.code, "message": error.message, "data": error.data()}
    return {"jsonrpc": "2.0", "id": request_id, "error": body}


def read_error(message: str, data: dict[str, Any]) -> SessiondError:
    details = {k: v for k, v in data.items() if k not in ("kind", "hint", "retryable", "message")}
    return error_class(data.get("kind", ""))(message, data.get("hint", ""), **details)
