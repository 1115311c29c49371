"""Every error that sessiond raises, in the daemon and in the client alike.

SessiondError
 ├─ InvalidParams          the request is wrong; resending it cannot help
 │   ├─ ParseError
 │   ├─ InvalidRequest
 │   └─ MethodNotFound
 ├─ NotFound
 ├─ Busy
 ├─ Conflict
 ├─ LimitExceeded
 ├─ StorageFull
 ├─ Unavailable            the daemon or its database cannot be reached
 ├─ ConfigError
 └─ ProviderError          a model call failed; seen as a turn's `error`
     ├─ ProviderUnavailable
     ├─ RateLimited
     ├─ ContextOverflow
     ├─ InvalidAnswer      it does not fit its question or its schema
     └─ RequestRejected
"""

import traceback
from typing import Any, ClassVar


class SessiondError(Exception):
    """The base of every error that sessiond raises.

    `message` names the cause, `hint` the next step, and `details` holds ids and numbers.
    """

    kind: ClassVar[str] = "internal"
    code: ClassVar[int] = -32603
    retryable: ClassVar[bool] = False

    def __init__(self, message: str, hint: str, **details: Any) -> None:
        super().__init__(message, hint)
        self.message = message
        self.hint = hint
        self.details = details

    def __str__(self) -> str:
        return f"{self.message} {self.hint}"

    def data(self) -> dict[str, Any]:
        return {"kind": self.kind, "hint": self.hint, "retryable": self.retryable, **self.details}


def error_record(error: SessiondError) -> dict[str, Any]:
    """Describe an error whole, as a turn's record and the commands' JSON hold it."""
    return {"message": error.message, **error.data()}


class InvalidParams(SessiondError):
    """The request is wrong, so sending it again cannot help."""

    kind, code = "invalid_params", -32602


class ParseError(InvalidParams):
    """A frame could not be read as JSON."""

    kind, code = "parse_error", -32700


class InvalidRequest(InvalidParams):
    """A frame is not a valid JSON-RPC request."""

    kind, code = "invalid_request", -32600


class MethodNotFound(InvalidParams):
    """The request names a method that the daemon does not have."""

    kind, code = "method_not_found", -32601


class NotFound(SessiondError):
    """The thread, turn, memory or other thing that was named does not exist."""

    kind, code = "not_found", -32001


class Busy(SessiondError):
    """Other work is in the way of the request for now."""

    kind, code, retryable = "busy", -32002, True


class Conflict(SessiondError):
    """The request does not fit the present state of what it would change."""

    kind, code = "conflict", -32003


class LimitExceeded(SessiondError):
    """A limit on size, count or spending was reached."""

    kind, code = "limit_exceeded", -32004


class StorageFull(SessiondError):
    """A write failed for lack of disk space."""

    kind, code, retryable = "storage_full", -32005, True


class Unavailable(SessiondError):
    """The daemon, its database or its memory backend cannot be reached."""

    kind, code, retryable = "unavailable", -32006, True


class ConfigError(SessiondError):
    """The settings or the installation must be mended first."""

    kind, code = "config", -32007


class ProviderError(SessiondError):
    """A model call failed. A client sees it as a turn's `error`."""

    kind, code = "provider_error", -32010


class ProviderUnavailable(ProviderError):
    """The provider could not be reached, stalled, or sent a broken reply."""

    kind, retryable = "provider_unavailable", True


class InvalidAnswer(ProviderError):
    """An answer does not fit its output schema, or a decision model's question."""

    kind = "invalid_answer"


class RateLimited(ProviderError):
    """The provider refused a call because of its rate limit."""

    kind, retryable = "rate_limited", True


class ContextOverflow(ProviderError):
    """The request is too large for the model's context window."""

    kind = "context_overflow"


class RequestRejected(ProviderError):
    """The provider refused the request as invalid."""

    kind = "request_rejected"


def error_class(kind: str) -> type[SessiondError]:
    """The class for a `kind`. One from a later release maps to the root."""
    classes = [SessiondError]
    for candidate in classes:
        if candidate.kind == kind:
            return candidate
        classes.extend(candidate.__subclasses__())
    return SessiondError


def attachment_not_found(attachment_id: str) -> NotFound:
    return NotFound(
        f"There is no attachment {attachment_id[:80]!r}.",
        "Use an id from a message's `attachments`. Its thread may have been deleted or redacted.",
    )


def thread_not_found(thread_id: str) -> NotFound:
    return NotFound(f"There is no thread {thread_id[:80]!r}.", "List threads with thread/list.")


def internal_error() -> SessiondError:
    return SessiondError("sessiond met an unexpected error.", "The daemon's log has the traceback.")


def sole(error: Exception) -> Exception:
    """Unwrap an error from the exception groups that task groups put around it."""
    while isinstance(error, ExceptionGroup):
        error = error.exceptions[0]
    return error


def loggable(error: Exception) -> str:
    """Describe an error without its message, which may quote a user's text or a provider's body."""
    error = sole(error)
    if isinstance(error, SessiondError):
        return error.kind
    return f"{type(error).__name__}\n{''.join(traceback.format_tb(error.__traceback__))}".rstrip()
