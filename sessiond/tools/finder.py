"""Finds a thread's tools for a query: by words, by meaning if an embedder is set, then reranked."""

import logging
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from typing import TYPE_CHECKING, Any, Protocol

import anyio

from sessiond.config.decisions import AS_RERANKER
from sessiond.config.plugin_loading import load_plugin
from sessiond.config.resolve import Agent
from sessiond.core import workers
from sessiond.core.errors import loggable
from sessiond.core.toolsets import Toolset
from sessiond.providers.embeddings import Embedders
from sessiond.tools.ranking import WordIndex, fused, gist

if TYPE_CHECKING:
    from sessiond.memory.matrix import Matrix

log = logging.getLogger(__name__)

_SHORTLIST = 20
_BATCH = 64
_KEPT_CATALOGUES = 8
_RERANK_S = 5.0


class ToolReranker(Protocol):
    """A plug-in that reorders the shortlist of a tool search."""

    async def rerank(self, query: str, tools: Sequence[dict[str, Any]]) -> Sequence[str]:
        """The names of `tools`, the best first. Each has a name, a description and parameters."""


class _IsolatedReranker:
    """Runs a reranker on an event loop and a thread of its own, where it may even block."""

    def __init__(self, inner: ToolReranker) -> None:
        self._inner = inner
        self._thread = workers.LoopThread("tool reranker")

    async def rerank(self, query: str, tools: Sequence[dict[str, Any]]) -> Sequence[str]:
        return await self._thread.run(partial(self._inner.rerank, query, tools))


@cache
def load_reranker(name: str) -> ToolReranker:
    return _IsolatedReranker(load_plugin("tools.reranker", "sessiond.tool_rerankers", name))


@dataclass
class _Vectors:
    """A catalogue's embeddings from one embedder. `done` is set once they are made, or fail."""

    done: anyio.Event = field(default_factory=anyio.Event)
    matrix: "Matrix | None" = None


class _Catalogue:
    """A search index of the deferred tools, or of all that may be called if none is deferred."""

    def __init__(self, tools: Toolset) -> None:
        deferred = [tool for tool in tools.schemas if tool.get("hidden") == "deferred"]
        listed = deferred or [tool for tool in tools.schemas if "hidden" not in tool]
        self.functions: list[dict[str, Any]] = [tool["function"] for tool in listed]
        self.index = WordIndex(self.functions)
        self.vectors: dict[str, _Vectors] = {}


class ToolFinder:
    """Searches toolsets for `tool_search`, and caches the indexes of the most recent ones."""

    def __init__(
        self, embedders: Embedders, spawn: Callable[[str, Callable[[], Awaitable[object]]], None]
    ) -> None:
        self._embedders = embedders
        self._spawn = spawn
        self._catalogues: OrderedDict[str, _Catalogue] = OrderedDict()

    async def prepare(self, tools: Toolset, agent: Agent) -> _Catalogue:
        """Index a toolset, and begin to embed it in the background."""
        if (catalogue := self._catalogues.get(tools.text)) is None:
            built = await workers.run(_Catalogue, tools)
            catalogue = self._catalogues.setdefault(tools.text, built)
            while len(self._catalogues) > _KEPT_CATALOGUES:
                self._catalogues.popitem(last=False)
        self._catalogues.move_to_end(tools.text)
        if (embedder := agent.memory.embedder) and embedder not in catalogue.vectors:
            catalogue.vectors[embedder] = _Vectors()
            self._spawn("tool_search", partial(self._embed, catalogue, embedder))
        return catalogue

    async def find(
        self,
        tools: Toolset,
        agent: Agent,
        decisions: ToolReranker,
        patience_s: float,
        query: str,
        limit: int,
    ) -> list[str]:
        """Return the names of the tools that best match a query, with an exact name first.

        If the embedder or the reranker fails or is late, the order without it stands.
        """
        catalogue = await self.prepare(tools, agent)
        scores, functions = catalogue.index.scores(query), catalogue.functions
        if (embedder := agent.memory.embedder) and query.strip():
            with anyio.move_on_after(patience_s):
                scores = fused(scores, await self._nearest(catalogue, embedder, query))
        best = sorted(scores, key=lambda index: (-scores[index], index))[: max(limit, _SHORTLIST)]
        names = [functions[index]["name"] for index in best]
        if agent.tools.reranker and names:
            shortlist = [functions[index] for index in best[:_SHORTLIST]]
            chosen = agent.tools.reranker
            reranker = decisions if chosen == AS_RERANKER else load_reranker(chosen)
            names = [*await _reranked(reranker, query, shortlist), *names]
        named = tools.from_wire(query.strip())
        exact = [named] if any(function["name"] == named for function in functions) else []
        return list(dict.fromkeys([*exact, *names]))[:limit]

    async def _nearest(self, catalogue: _Catalogue, embedder: str, query: str) -> dict[int, float]:
        vectors = catalogue.vectors[embedder]
        await vectors.done.wait()
        if vectors.matrix is None:
            return {}
        try:
            (vector,) = await self._embedders.embed(embedder, [query])
        except Exception as error:
            log.warning("[tool_search] the embedder failed: %s", loggable(error))
            return {}
        near = vectors.matrix.compare(vector)
        return {pk - 1: cosine for pk, cosine in near.of(near.best(_SHORTLIST, ())).items()}

    async def _embed(self, catalogue: _Catalogue, embedder: str) -> None:
        vectors, texts = catalogue.vectors[embedder], list(map(gist, catalogue.functions))
        try:
            await self._embedders.load(embedder)
            from sessiond.memory.matrix import Matrix

            matrix = Matrix()
            for start in range(0, len(texts), _BATCH):
                found = await self._embedders.embed(embedder, texts[start : start + _BATCH])
                matrix.extend(list(enumerate(found, start + 1)))
            vectors.matrix = matrix
        except Exception as error:
            log.warning("[tool_search] the embedder failed: %s", loggable(error))
            del catalogue.vectors[embedder]  # The next search tries again.
        vectors.done.set()


async def _reranked(
    reranker: ToolReranker, query: str, shortlist: list[dict[str, Any]]
) -> list[str]:
    offered = {function["name"] for function in shortlist}
    try:
        with anyio.fail_after(_RERANK_S):
            return [n for n in await reranker.rerank(query, shortlist) if n in offered]
    except Exception as error:
        log.warning("[tool_search] the reranker failed: %s", loggable(error))
        return []
