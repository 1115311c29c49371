"""Finds the thread to resume: by its id, as the last one, or from a list."""

from sessiond.cli.options import full_id, only_match
from sessiond.cli.render.output import counted, short_id
from sessiond.cli.thread.group import LAST
from sessiond.client.aio import AsyncClient
from sessiond.client.thread import AsyncThread
from sessiond.core.errors import NotFound
from sessiond.platform import timezone
from sessiond.protocol.results import ThreadInfo

_MOST_OFFERED = 1000


async def find_thread(host: AsyncClient, given: str, identity: str) -> AsyncThread:
    """Find the thread whose id starts with `given` or, with none given, the last chat used."""
    if given and given != LAST:
        found = await host.list_threads(
            all_identities=True, id_prefix=full_id("thr", given)[:256], limit=2
        )
        ids = [each.thread_id for each in found]
        return host.thread(only_match("thread", given, ids, "sessiond thread list"))
    recent = await host.list_threads(
        identity=identity, app="cli", archived=False, subagents=False, limit=50
    )
    if used := [each for each in recent if each.message_count]:
        return host.thread(used[0].thread_id)
    raise NotFound("There is no earlier chat to resume.", "Start one with `sessiond chat`.")


async def other_threads(host: AsyncClient, current: str, identity: str) -> list[ThreadInfo]:
    """List the threads that there is something to go back to in, the latest first."""
    recent = await host.list_threads(
        identity=identity, archived=False, subagents=False, limit=_MOST_OFFERED
    )
    return [each for each in recent if each.message_count and each.thread_id != current]


async def pick_thread(
    host: AsyncClient, given: str, current: str, identity: str
) -> AsyncThread | None:
    """Find a thread by its id. With none, or with words of a title, have it picked from a list."""
    from sessiond.cli.chat.picker import Choice, matching, pick

    failure = NotFound("There is no other thread to resume.", "This is the only one.")
    if given:
        try:
            return await find_thread(host, given, identity)
        except NotFound:
            failure = NotFound(f"No thread's id or title matches {given!r}.", "/resume lists them.")
    choices = [
        Choice(each.thread_id, each.title or "(untitled)", _facts(each))
        for each in await other_threads(host, current, identity)
    ]
    if not matching(choices, given):
        raise failure
    picked = await pick("Resume", choices, given)
    return host.thread(picked) if picked else None


def _facts(thread: ThreadInfo) -> str:
    facts = (
        f"{timezone.local(thread.updated_at):%b %d %H:%M}",
        short_id(thread.thread_id),
        counted(thread.message_count, "message"),
        None if thread.app == "cli" else thread.app,
    )
    return "  ".join(filter(None, facts))
