"""The Agent Client Protocol: an editor's session is a thread."""
