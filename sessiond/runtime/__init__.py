"""The running daemon: threads in memory, turns, tools, compaction and background work.

`host.py` builds its parts and connects them.
"""
