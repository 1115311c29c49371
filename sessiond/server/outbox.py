"""What a connection has yet to send. Adding to it never waits."""

import anyio
from anyio.abc import ByteSendStream


class Outbox:
    """Buffers a connection's outgoing frames, and counts what is still unsent."""

    def __init__(self, stream: ByteSendStream) -> None:
        self.size = 0
        """Bytes that the kernel has not taken yet."""
        self.responses = 0
        self._stream = stream
        self._frames: list[bytes] = []
        self._wake = anyio.Event()
        self._sent = anyio.Event()
        self._broken = False

    def put(self, frame: bytes, is_response: bool = False) -> None:
        if not self._broken:
            self._frames.append(frame)
            self.size += len(frame)
            self.responses += is_response
            self._wake.set()

    async def drained(self) -> None:
        """Wait until all has been sent, or the peer has gone."""
        while self.size:
            await self._sent.wait()

    async def pump(self) -> None:
        """Send until the peer goes away. All that is waiting goes out in one write."""
        try:
            while True:
                await self._wake.wait()
                data, responses = b"".join(self._frames), self.responses
                self._frames, self._wake = [], anyio.Event()
                await self._stream.send(data)
                self.size -= len(data)
                self.responses -= responses
                self._sent.set()
                self._sent = anyio.Event()
        except (anyio.BrokenResourceError, anyio.ClosedResourceError):
            pass
        finally:
            self._broken, self._frames, self.size, self.responses = True, [], 0, 0
            self._sent.set()
