"""Which requests may be sent again when their answer was lost. One that is not listed may not."""

import secrets
from typing import Any

_VERBS = {
    "agent": ("define", "list", "lint", "prompt"),
    "approval": ("list", "respond"),
    "daemon": ("status", "reload"),
    "history": ("search",),
    "mcp": ("list",),
    "memory": ("list", "search", "why", "export", "recall", "pin"),
    "thread": ("list", "get", "read", "generations", "turns", "context", "update", "pin"),
    # A second claim is refused, so the call is run once at the most.
    "tool": ("search", "claim", "respond"),
    "transfer": ("export", "import", "restore"),
    "turn": ("wait", "cancel"),
    "usage": ("summary", "calls"),
}
HARMLESS_TWICE = {"initialize", *(f"{noun}/{verb}" for noun in _VERBS for verb in _VERBS[noun])}
"""A client loads no server code, so a test ties this to the daemon's `Method.repeatable`."""


def is_repeatable(method: str, params: dict[str, Any]) -> bool:
    return bool(
        method in HARMLESS_TWICE
        or params.get("idempotency_key")
        or params.get("dry_run")
        or (method == "thread/create" and params.get("external_id"))
    )


def keyed(params: dict[str, Any]) -> dict[str, Any]:
    """With an idempotency key of the client's own, unless the app gave one."""
    given = params.get("idempotency_key")
    return {**params, "idempotency_key": secrets.token_hex(16) if given is None else given}
