"""The RPC methods, one module per noun."""

from sessiond.server.handlers import daemon, history, memory, thread, transfer, turn
from sessiond.server.methods import Methods

METHODS = Methods(
    pair
    for module in (daemon, thread, history, turn, memory, transfer)
    for pair in module.methods.items()
)
