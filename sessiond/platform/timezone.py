"""The system's time zone."""

import sys
import time
from datetime import datetime, timedelta, timezone

_DAYLIGHT_TIME = 2


def local_utc_offset() -> int:
    """Return the minutes east of UTC, in the zone that the system is set to now.

    The C library would stay with the zone that the process started in.
    """
    if sys.platform == "win32":
        import win32api

        season, (bias, _, _, standard, _, _, daylight) = win32api.GetTimeZoneInformation()
        return -int(bias + (daylight if season == _DAYLIGHT_TIME else standard))
    time.tzset()
    return time.localtime().tm_gmtoff // 60


def local(moment: datetime) -> datetime:
    """Give a moment in the local zone, which one with no zone is taken to be in.

    Windows knows of no zone before 1970, so there such a moment gets today's offset.
    """
    try:
        return moment.astimezone()
    except OSError:
        zone = timezone(timedelta(minutes=local_utc_offset()))
        return moment.astimezone(zone) if moment.tzinfo else moment.replace(tzinfo=zone)
