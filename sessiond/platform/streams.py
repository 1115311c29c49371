"""Listens for clients and connects to a daemon, on an event loop."""

import sys

if sys.platform == "win32":
    from sessiond.platform.windows.streams import *
else:
    from sessiond.platform.posix.streams import *
