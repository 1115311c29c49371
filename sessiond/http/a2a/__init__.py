"""The Agent2Agent protocol, as calls of the RPC methods. `docs/integrations.md` has the rules."""
