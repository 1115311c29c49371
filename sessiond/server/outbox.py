"""What a connection has yet to send. Adding to it never waits."""

from collections import deque
from collections.abc import Callable

import anyio
from anyio.abc import AnyByteSendStream

IfUnheard = Callable[[], object]

_JOINED_BYTES = 256 * 1024


class Outbox:
    """Buffers a connection's outgoing frames, and counts what is still unsent."""

    def __init__(self, stream: AnyByteSendStream, max_bytes: int) -> None:
        self.size = 0
        """Bytes that the kernel has not taken yet."""
        self.replaying = anyio.Lock()
        """Held while a page of past events is read for it, however many subscriptions wait."""
        self._stream = stream
        self._max_bytes = max_bytes
        self._frames: deque[tuple[bytes, IfUnheard | None]] = deque()
        self._if_last_unheard: IfUnheard | None = None
        self._wake = anyio.Event()
        self._sent = anyio.Event()
        self._broken = False

    @property
    def is_full(self) -> bool:
        """Whether the client has fallen behind. Frames are still taken."""
        return self.size > self._max_bytes

    def put(self, frame: bytes, if_unheard: IfUnheard | None = None) -> None:
        """Queue a frame. `if_unheard` is called if it is certain that the client never read it."""
        if not self._broken:
            self._frames.append((frame, if_unheard))
            self.size += len(frame)
            self._wake.set()
        elif if_unheard:
            if_unheard()

    def last_was_unread(self) -> None:
        """Take note that the client closed without reading the newest frame that was written."""
        if_unheard, self._if_last_unheard = self._if_last_unheard, None
        if if_unheard:
            if_unheard()

    async def room(self) -> None:
        """Wait until it is not full."""
        while self.is_full:
            await self._sent.wait()

    async def drained(self) -> None:
        """Wait until all has been sent, or the peer has gone."""
        while self.size:
            await self._sent.wait()

    async def pump(self) -> None:
        """Send until the peer goes away."""
        try:
            while True:
                await self._wake.wait()
                await anyio.lowlevel.checkpoint()  # A commit's answer then goes with its events.
                self._wake = anyio.Event()
                while self._frames:
                    await self._write_some()
        except (anyio.BrokenResourceError, anyio.ClosedResourceError):
            self.last_was_unread()
            for _, if_unheard in self._frames:
                if if_unheard:
                    if_unheard()
        finally:
            self._broken, self._frames, self.size = True, deque(), 0
            self._sent.set()

    async def _write_some(self) -> None:
        """Write small frames together. One with an `if_unheard` is the last of its write."""
        frames, size, if_unheard = [], 0, None
        while self._frames and size < _JOINED_BYTES and not if_unheard:
            frame, if_unheard = self._frames.popleft()
            frames.append(frame)
            size += len(frame)
        self._if_last_unheard = if_unheard
        await self._stream.send(b"".join(frames))
        self.size -= size
        self._sent.set()
        self._sent = anyio.Event()
