"""A thread while it is in memory, its turn lock, and the changes that are made to it."""
