"""The SQLite engine, and the care of its files."""
