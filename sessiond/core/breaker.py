"""A circuit breaker: after enough failures in a row, stop asking for a while."""

from sessiond.core.clock import Clock


def back_off_ms(first_s: float, earlier_failures: int) -> int:
    """A pause that doubles with each failure, eight times at most."""
    return round(max(first_s, 0.1) * 1000 * 2.0 ** min(earlier_failures, 8))


class Breaker:
    """A circuit breaker, which opens for a while after enough failures in a row."""

    def __init__(self, clock: Clock, failures_to_open: int) -> None:
        self._clock = clock
        self._failures_to_open = failures_to_open
        self.failures = 0
        self._open_until = 0

    @property
    def is_open(self) -> bool:
        return self._clock.ticks() < self._open_until

    @property
    def open_for_ms(self) -> int:
        return self._open_until - self._clock.ticks() if self.is_open else 0

    def failed(self, open_for_s: float) -> None:
        self.failures += 1
        if self.failures >= self._failures_to_open:
            self._open_until = self._clock.ticks() + round(open_for_s * 1000)

    def succeeded(self) -> None:
        self.failures = self._open_until = 0
