"""Which threads this daemon may keep in memory and write to. Alone, it is all of them.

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
    """The ownership rules of a daemon that has its database to itself: it owns every thread."""

    def owns(self, thread: Thread) -> bool:
        """Whether this daemon owns a thread. It is asked before the thread comes into memory."""
        return True

    def claimed(
        self, thread_id: str, if_elsewhere: IfElsewhere
    ) -> AbstractAsyncContextManager[int]:
        """Own a thread during the block, for work that no request brought to this daemon.

        Yields how many turns it cancelled.
        """
        return nullcontext(0)
