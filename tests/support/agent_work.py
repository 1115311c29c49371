"""A scripted agent that reads files, round after round."""

from tests.support.provider import say, use
from tests.support.samples import assistant, prose, result, tool

TOOLS = [tool("read"), tool("write"), tool("todo")]


def file_text(number, words=1500):
    return f"{prose(words // 2, number)} see src/part{number}/main.py {prose(words // 2, -number)}"


def rounds(count, name="read", words=1500):
    """Tool rounds to append."""
    return [
        message
        for n in range(count)
        for message in (
            assistant(f"Step {n}.", (f"c{n}", name, {"path": f"f{n}"})),
            result(f"c{n}", file_text(n, words)),
        )
    ]


def work(thread, provider, count, words=1500, first=0):
    """Run one turn of `count` real tool rounds, on a thread that is watched."""
    numbers = range(first, first + count)
    provider.script(*(use(("read", {"path": f"f{n}"})) for n in numbers), say("Finished."))
    turn_id = thread.start("Read the files")
    for number in numbers:
        call_id = thread.rpc.event("tool.requested", turn_id=turn_id)["call_id"]
        thread.rpc("tool/respond", call_id=call_id, output=file_text(number, words))
    assert thread.rpc("turn/wait", turn_id=turn_id)["status"] == "completed"


def receipts(thread):
    found = (each["receipt"] for each in thread.generations())
    return [(each["trigger"], each["method"]) for each in found if each]


def is_cleared(request):
    """For each tool result in a request, whether it is a stub."""
    results = (m["content"] for m in request["messages"] if m["role"] == "tool")
    return [text.startswith("[Cleared") for text in results]
