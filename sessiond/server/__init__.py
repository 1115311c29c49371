"""The socket, its connections and the RPC handlers."""
