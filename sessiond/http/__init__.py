"""The HTTP listener: OpenAI's API and the RPC, on a loopback port. docs/http.md describes it."""
