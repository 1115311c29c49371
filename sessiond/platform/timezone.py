"""The system's time zone."""

import time


def local_utc_offset() -> int:
    """Return the minutes east of UTC, in the zone that the system is set to now."""
    time.tzset()  # Or the zone stays the one that the process started in.
    return time.localtime().tm_gmtoff // 60
