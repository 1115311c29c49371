"""The tools that sessiond runs itself."""
