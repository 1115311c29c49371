"""When a thread is compacted, and how its successor is committed."""
