"""Decides which requests may be sent again when their answer was lost."""

import secrets
from typing import Any

from sessiond.client.method_traits import REFUSES_REPEAT, REPEATABLE


def is_repeatable(method: str, params: dict[str, Any]) -> bool:
    return bool(
        method in REPEATABLE
        or method in REFUSES_REPEAT
        or params.get("idempotency_key")
        or params.get("dry_run")
        or (method == "thread/create" and params.get("external_id"))
    )


def with_idempotency_key(params: dict[str, Any]) -> dict[str, Any]:
    """Add a random idempotency key, unless the app gave one."""
    given = params.get("idempotency_key")
    return {**params, "idempotency_key": secrets.token_hex(16) if given is None else given}
