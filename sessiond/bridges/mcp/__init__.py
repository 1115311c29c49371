"""The Model Context Protocol: one identity's history, memory and agents, as tools."""
