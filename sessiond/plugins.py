"""What plug-ins are written against. These names are public; the manual explains them."""

from sessiond.core.memories import Memory, Revision, Source, TagRule
from sessiond.memory.backend import MemoryBackend
from sessiond.memory.conformance import BACKEND_CHECKS
from sessiond.memory.filters import MemoryFilterStrategy, PassThroughFilter, TagFilter
from sessiond.tools.finder import ToolReranker

__all__ = [
    "BACKEND_CHECKS",
    "Memory",
    "MemoryBackend",
    "MemoryFilterStrategy",
    "PassThroughFilter",
    "Revision",
    "Source",
    "TagFilter",
    "TagRule",
    "ToolReranker",
]
