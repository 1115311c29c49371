"""Every call that depends on the operating system.

Import the module that you need. Each takes what differs from its namesake in `posix` or `windows`.
This file imports none of them, so that commands start quickly.
"""
