"""Lets several daemons serve the same threads from one PostgreSQL database.

A thread is in the memory of one daemon at a time, the one that has claimed it. The others pass
requests on to that one, and hear its events. So the runtime works just as it does alone.
"""
