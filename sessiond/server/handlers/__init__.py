"""The RPC methods, one module per noun."""

from sessiond.server.handlers import (
    agent,
    attachment,
    daemon,
    decisions,
    history,
    memory,
    model,
    provider,
    purge,
    thread,
    token,
    tool,
    transfer,
    turn,
    usage,
)
from sessiond.server.methods import Methods

METHODS = Methods(
    pair
    for module in (
        daemon,
        thread,
        history,
        attachment,
        turn,
        tool,
        memory,
        agent,
        provider,
        token,
        model,
        decisions,
        usage,
        transfer,
        purge,
    )
    for pair in module.methods.items()
)
