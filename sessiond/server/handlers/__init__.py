"""The RPC methods, one module per noun."""

from sessiond.server.handlers import daemon, history, memory, thread, turn
from sessiond.server.methods import Methods

METHODS = Methods(daemon.methods | thread.methods | history.methods | turn.methods | memory.methods)
