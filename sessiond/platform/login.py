"""The user's list of commands that Windows runs at each login. Other systems have no such list."""

import sys

if sys.platform == "win32":
    from sessiond.platform.windows.login import *
else:

    def _absent(*arguments: str) -> str | None:
        raise NotImplementedError("Only Windows has a list of commands to run at login.")

    add = remove = try_out = _absent
