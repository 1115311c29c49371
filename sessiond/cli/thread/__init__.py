"""The `thread` commands."""
