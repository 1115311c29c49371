"""Records each recall as a `retrieval` span, whether a turn, a tool or a client asked for it."""

from sessiond.memory.recall import Recall, Recalled, Search
from sessiond.tracing import spans


class TracedRecall(Recall):
    """The recall of a host whose tracing is on."""

    async def search(self, wanted: Search) -> Recalled:
        about = {spans.OPERATION: "retrieval", "gen_ai.data_source.id": "memory"}
        with spans.span("retrieval memory", about, "client") as span:
            recalled = await super().search(wanted)
            span.set({"sessiond.recall.hits": len(recalled.hits)})
            return recalled
