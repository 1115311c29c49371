"""Turns what a provider says when it fails into our errors, and decides whether to try again."""

import json
import random
import re
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

from sessiond.config.settings import ProviderSettings
from sessiond.core import jsontext
from sessiond.core.clock import to_datetime, to_instant
from sessiond.core.errors import (
    ContextOverflow,
    ProviderError,
    ProviderUnavailable,
    RateLimited,
    RequestRejected,
)
from sessiond.core.secrets import mask_secrets
from sessiond.core.text import clean, one_line, shorten

TRY_LATER = "Check that the provider is up, then send the message again."

_OVERFLOW = re.compile(
    r"context[_ ](?:length|size|window)|prompt is too long|input is too long"
    r"|maximum number of tokens|maximum prompt length|exceed context limit",
    re.IGNORECASE,
)
_WINDOW = re.compile(r'(?:"n_ctx": ?|maximum context length is |tokens > )(\d{3,9})')
_MESSAGE_INDEX = re.compile(r"messages(?:\.?\[|\.)(\d{1,9})")
_STATUS_OF_TYPE = {"rate_limit_error": 429, "invalid_request_error": 400}
_YEAR_S = 365 * 86400


def from_response(status: int, body: str, retry_after: str | None, now: int) -> ProviderError:
    """Convert a failed HTTP response to one of our errors, with any wait that it asks for."""
    error = _classify(status, body)
    if error.retryable and retry_after and (wait := _seconds(retry_after, now)) is not None:
        error.details["retry_after_s"] = wait
        error.details["retry_at"] = to_datetime(now + round(wait * 1000)).isoformat("T", "seconds")
    return error


def from_event(event: dict[str, Any]) -> ProviderError:
    """Convert an error that arrived inside a stream, after HTTP 200, to one of ours."""
    error = event.get("error")
    code = error.get("code") if isinstance(error, dict) else None
    body = json.dumps({"error": error})
    if isinstance(error, dict):
        code = _STATUS_OF_TYPE.get(str(error.get("type")), code)
    if not isinstance(code, int) or not 400 <= code < 600:
        code = 400 if _OVERFLOW.search(body) else 502
    return _classify(code, body)


def retry_wait(
    error: ProviderError, attempt: int, attempts: int, profile: ProviderSettings
) -> float:
    """How long to wait after failed attempt number `attempt`. Raises when it is time to stop."""
    asked: float | None = error.details.get("retry_after_s")
    if asked is not None and asked > profile.max_retry_wait_s:
        raise type(error)(
            f"{error.message} It asks to wait until {error.details['retry_at']}.",
            "Send the message again after that time, or use another model.",
            **error.details,
        )
    if not error.retryable or attempt >= attempts:
        raise error
    backoff = profile.retry_delay_s * 2.0 ** min(attempt - 1, 20) * random.uniform(0.8, 1.2)
    return min(backoff, profile.max_retry_wait_s) if asked is None else asked


def _classify(status: int, body: str) -> ProviderError:
    said = f"The provider answered {status}: {_gist(body)}"
    if status in (401, 403):
        return ProviderError(said, "Check the key in the variable that api_key_env names.")
    if status == 402 or "insufficient_quota" in body:
        return ProviderError(said, "Check the account's credit.")
    if status == 429:
        return RateLimited(said, "Wait a little, then send the message again.")
    if status == 413 or (status < 500 and _OVERFLOW.search(body)):
        window = _WINDOW.search(body)
        details = {"context_window": int(window[1])} if window else {}
        return ContextOverflow(said, "Send less, or use a model with a larger window.", **details)
    if status in (408, 409, 425) or status >= 500:
        return ProviderUnavailable(said, TRY_LATER)
    if status in (400, 422):
        index = _MESSAGE_INDEX.search(body)
        details = {"index": int(index[1])} if index else {}
        return RequestRejected(
            said, "Check the model's name and the provider's settings.", **details
        )
    return ProviderError(said, "Check the provider's base_url and the model's name.")


def _gist(body: str) -> str:
    said: Any = body
    with suppress(ValueError):
        said = jsontext.loads(body)
    while isinstance(said, list | dict) and said:
        said = said[0] if isinstance(said, list) else said.get("error") or said.get("message")
    text = shorten(one_line(mask_secrets(clean(str(said or body)))), 300)
    return text.rstrip(".") + "." if text else "(no body)."


def _seconds(retry_after: str, now: int) -> float | None:
    try:
        seconds = float(retry_after)
    except ValueError:
        try:
            seconds = (to_instant(parsedate_to_datetime(retry_after)) - now) / 1000
        except (ValueError, OverflowError):
            return None
    return min(max(0.0, seconds), _YEAR_S)
