"""Connects to a daemon, and blocks: by a Unix socket, or on Windows by a named pipe.

The commands that must start quickly use this module, so it loads no event loop.
"""

import sys

if sys.platform == "win32":
    from sessiond.platform.windows.sockets import *
else:
    from sessiond.platform.posix.sockets import *
