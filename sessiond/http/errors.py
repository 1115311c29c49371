"""sessiond's errors in the shape of OpenAI's, each with the status that clients act on."""

import logging
from typing import Any

from starlette.responses import JSONResponse

from sessiond.core.errors import InvalidParams, SessiondError, internal_error, loggable

log = logging.getLogger(__name__)

RETRY_HEADER = "x-should-retry"
"""OpenAI's SDKs go by it before the status."""

_BY_KIND = {
    "not_found": (404, "not_found"),
    "busy": (409, "busy"),
    "conflict": (409, "conflict"),
    "context_overflow": (400, "context_length_exceeded"),
    "rate_limited": (429, "rate_limit_exceeded"),
    "provider_error": (502, "provider_error"),
    "provider_unavailable": (502, "provider_unavailable"),
    "invalid_answer": (502, "invalid_answer"),
    "unavailable": (503, "unavailable"),
    "storage_full": (507, "storage_full"),
    "config": (500, "config"),
    "internal": (500, "server_error"),
}
_BY_LIMIT = {
    "max_frame_bytes": (413, "request_too_large"),
    "max_requests_in_flight": (429, "rate_limit_exceeded"),
    "max_unanswered_bytes": (429, "rate_limit_exceeded"),
    **dict.fromkeys(("max_per_turn", "max_per_thread", "max_per_day"), (429, "insufficient_quota")),
}
_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}


def refusal(
    status: int, code: str, message: str, hint: str, param: str | None = None
) -> InvalidParams:
    """Make an error that only the HTTP listener has."""
    return InvalidParams(message, hint, http=(status, code), param=param)


def invalid(param: str, problem: str, hint: str = "Mend the request.") -> InvalidParams:
    return refusal(400, "invalid_value", f"`{param}` {problem}.", hint, param)


def unsupported(param: str, what: str = "", hint: str = "Leave it out.") -> InvalidParams:
    """Refuse, by name, a part of OpenAI's API that sessiond cannot honour."""
    named = f"{what[:120]} in `{param}`" if what else f"`{param}`"
    return refusal(400, "unsupported_parameter", f"sessiond does not support {named}.", hint, param)


def for_client(error: Exception, what: str) -> SessiondError:
    """Return the error to tell a client of. An unexpected one is logged, and not quoted."""
    if isinstance(error, SessiondError):
        return error
    log.error("[http] %s failed: %s", what, loggable(error))
    return internal_error()


def body(error: SessiondError) -> dict[str, Any]:
    status, code = _status_and_code(error)
    return {
        "message": str(error),
        "type": _TYPES.get(status, "server_error" if status >= 500 else "invalid_request_error"),
        "param": error.details.get("param"),
        "code": code,
    }


def response(error: SessiondError, headers: dict[str, str] | None = None) -> JSONResponse:
    status, code = _status_and_code(error)
    may_pass = error.retryable or code == "rate_limit_exceeded"
    advice = {RETRY_HEADER: "true" if may_pass else "false"}
    advice |= {"www-authenticate": "Bearer"} if status == 401 else {}
    return JSONResponse({"error": body(error)}, status, advice | (headers or {}))


def _status_and_code(error: SessiondError) -> tuple[int, str]:
    limit = error.details.get("limit", "")
    own: tuple[int, str] | None = error.details.get("http")
    return own or _BY_LIMIT.get(limit) or _BY_KIND.get(error.kind, (400, error.kind))
