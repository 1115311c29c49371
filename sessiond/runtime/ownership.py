"""Which threads this daemon may hold in memory and write to. Alone, it is all of them.

`sessiond.cluster` has the version for a database that several daemons share.
"""

from contextlib import AbstractAsyncContextManager, nullcontext
from typing import Literal

from sessiond.core.errors import Busy
from sessiond.core.threads import Thread

IfElsewhere = Literal["give_up", "wait", "cancel_turns"]


def elsewhere(thread_id: str) -> Busy:
    return Busy(f"Another daemon is working on thread {thread_id}.", "Try again.")


class ThreadOwnership:
    def owns(self, thread: Thread) -> bool:
        """Asked before a thread comes into memory."""
        return True

    def claimed(
        self, thread_id: str, if_elsewhere: IfElsewhere
    ) -> AbstractAsyncContextManager[int]:
        """For work that no request brought to this daemon. Yields how many turns it cancelled."""
        return nullcontext(0)
