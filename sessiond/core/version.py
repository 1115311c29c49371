"""The release number, and which of two is the older.

Raise it with the first change to the RPC after a release: clients know an older daemon by it.
"""

import re

__version__ = "0.2.0"


def is_older(version: str, than: str) -> bool:
    """Compare two versions by their leading numbers. A suffix, such as `rc1`, does not count."""
    return _numbers(version) < _numbers(than)


def _numbers(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"[0-9]{1,9}", version)[:3]]
