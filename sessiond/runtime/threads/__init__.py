"""Making, reading, repairing and deleting threads, sub-agents' included."""
