"""The Agent2Agent protocol, as calls of the RPC methods. `docs/a2a.md` has the rules."""
