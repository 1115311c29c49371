"""ACP and MCP servers on standard input and output, on top of the client."""
