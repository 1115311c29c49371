"""Time. Instants are whole milliseconds since the epoch, and the clock is always passed in."""

import time
from datetime import UTC, datetime, timedelta

import anyio

from sessiond.platform.timezone import local_utc_offset

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class Clock:
    """The source of the time and of sleeps, which tests can replace."""

    def now(self) -> int:
        return time.time_ns() // 1_000_000

    def ticks(self) -> int:
        """Milliseconds from any start. Unlike `now`, they never jump back."""
        return time.monotonic_ns() // 1_000_000

    def utc_offset(self) -> int:
        """Minutes east of UTC, here and now."""
        return local_utc_offset()

    async def sleep(self, seconds: float) -> None:
        await anyio.sleep(seconds)


def to_datetime(instant: int) -> datetime:
    return _EPOCH + timedelta(milliseconds=instant)


def to_instant(moment: datetime) -> int:
    """Convert a datetime to an instant. A moment with no zone is taken as UTC."""
    aware = moment if moment.tzinfo else moment.replace(tzinfo=UTC)
    return (aware - _EPOCH) // timedelta(milliseconds=1)


def local_date(instant: int, utc_offset: int) -> str:
    return to_datetime(instant + utc_offset * 60_000).date().isoformat()
