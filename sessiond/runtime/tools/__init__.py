"""A turn's tool calls, from their request to their results."""
