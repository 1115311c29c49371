"""The jobs of benchmarks.scaling. A group's first job makes what its others work on."""

from benchmarks.rig import exchanges
from tests.support.samples import tool

PIECE = "a piece, "
BATCH, IN_FLIGHT, SEARCHES = 1000, 100, 20


def pages(rpc, method, key, **params):
    while params.get("cursor", True):
        page = rpc(method, **params)
        yield from page[key]
        params["cursor"] = page["next_cursor"]


def batches(items, size):
    return (items[start : start + size] for start in range(0, len(items), size))


def all_at_once(rpc, method, requests):
    for batch in batches(requests, IN_FLIGHT):
        yield from map(rpc.result, [rpc.post(method, **params) for params in batch])


class OneThread:
    usual, unit = 1000, "messages"
    jobs = ("append", "read", "search", "export", "restore", "import_", "fork", "compact", "delete")

    def __init__(self, size, texts):
        self.size, self.messages = size, exchanges(texts, size)

    def append(self, rpc):
        self.id = rpc.thread().id
        assert len(rpc.on(self.id).append(self.messages)) == self.size

    def read(self, rpc):
        assert rpc.on(self.id).texts() == [message["content"] for message in self.messages]

    def search(self, rpc):
        for message in self.messages[:: self.size // SEARCHES]:
            assert rpc("history/search", query=message["content"][:80])["hits"]

    def export(self, rpc):
        self.header, *self.records = pages(rpc, "transfer/export", "records")
        assert sum(record["type"] == "message" for record in self.records) == self.size

    def restore(self, rpc):
        """It needs `export` to have run."""
        added = 0
        for batch in batches(self.records, BATCH):
            done = rpc("transfer/restore", identity="restored", header=self.header, records=batch)
            added += sum(thread["added"] for thread in done["threads"])
        assert added == self.size

    def import_(self, rpc):
        keyed = [
            message | {"key": str(number), "parent": str(number - 1) if number else None}
            for number, message in enumerate(self.messages)
        ]
        for batch in batches(keyed, BATCH):
            part = {"app": "other", "external_id": "one", "messages": batch}
            (outcome,) = rpc("transfer/import", identity="imported", conversations=[part])[
                "threads"
            ]
            assert outcome["added"] == len(batch)

    def fork(self, rpc):
        fork = rpc.on(self.id)("thread/fork")
        assert fork["message_count"] == self.size
        rpc.on(fork["thread_id"])("thread/delete")

    def compact(self, rpc):
        assert rpc.on(self.id).compact()["outcome"] == "compacted"

    def delete(self, rpc):
        rpc.on(self.id)("thread/delete")
        assert not rpc("history/search", query=self.messages[0]["content"])["hits"]


class ManyThreads:
    usual, unit = 100, "threads"
    jobs = ("create_threads", "list_threads", "delete_identity")

    def __init__(self, size, texts):
        self.size, self.texts = size, texts

    def create_threads(self, rpc):
        made = list(all_at_once(rpc, "thread/create", [{}] * self.size))
        wanted = [{"thread_id": t["thread_id"], "messages": exchanges(self.texts, 2)} for t in made]
        assert len(list(all_at_once(rpc, "thread/append", wanted))) == self.size

    def list_threads(self, rpc):
        for sort in ("updated", "tokens"):
            assert len(list(pages(rpc, "thread/list", "threads", sort=sort))) == self.size

    def delete_identity(self, rpc):
        assert rpc("identity/delete", identity="default")["counts"]["messages"] == 2 * self.size
        assert not rpc("daemon/status")["threads"]


class LongReply:
    usual, unit, jobs = 2000, "pieces", ("long_reply",)

    def __init__(self, size, texts):
        self.size = size

    def long_reply(self, rpc):
        assert rpc.thread(model=f"lab/{self.size}").watched().turn()["text"] == PIECE * self.size
        streamed = (event["text"] for event in rpc.take_events() if event["type"] == "text.delta")
        assert "".join(streamed) == PIECE * self.size


class ManyTools:
    usual, unit, jobs = 300, "tools", ("use_tools",)

    def __init__(self, size, texts):
        self.tools = [tool(f"tool_{number}", next(texts)) for number in range(size)]

    def use_tools(self, rpc):
        thread = rpc.thread(tools=self.tools)
        assert thread.turn()["status"] == "completed"
        for each in self.tools[:SEARCHES]:
            assert thread("tool/search", query=each["function"]["description"][:80])["tools"]


class ManyMemories:
    usual, unit, jobs = 100, "memories", ("add_memories", "use_memories")

    def __init__(self, size, texts):
        self.texts = [f"{number}: {next(texts)[:120]}" for number in range(size)]

    def add_memories(self, rpc):
        added = all_at_once(rpc, "memory/add", [{"text": text} for text in self.texts])
        assert len(list(added)) == rpc("daemon/status")["memories"] == len(self.texts)

    def use_memories(self, rpc):
        assert len(list(pages(rpc, "memory/list", "memories"))) == len(self.texts)
        for text in self.texts[:SEARCHES]:
            assert rpc("memory/search", query=text)["memories"]
        assert rpc.thread().turn(self.texts[0])["status"] == "completed"


GROUPS = (OneThread, ManyThreads, LongReply, ManyTools, ManyMemories)
