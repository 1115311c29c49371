"""Says why a provider's cache could not serve a request. No I/O."""

from sessiond.core.generations import Generation
from sessiond.core.threads import LastCall
from sessiond.core.usage import Usage
from sessiond.prompt.prefix import TIERS, native_tools, system_segments

_SMALLEST_CACHED_TOKENS = 1024
"""Hosted providers cache nothing shorter."""


def first_difference(old: Generation, new: Generation, note_kept: bool) -> str | None:
    """The first segment in which a request from `new` departs from the last one, from `old`."""
    if old.number == new.number:
        return None if note_kept else "recall"
    before, after = _segments(old), _segments(new)
    return next((name for name in before if before[name] != after[name]), "messages")


def explain(
    difference: str | None, last: LastCall | None, expired: bool, usage: Usage
) -> str | None:
    """Name the reason for a cache miss, or return None if there was no miss to explain."""
    if last is None:
        return "first"
    served = usage.cached_tokens is not None and usage.cached_tokens >= last["tokens"] / 2
    if expired and not served:
        return "idle"
    if difference or served or usage.cached_tokens is None:
        return difference
    return "provider" if last["tokens"] >= _SMALLEST_CACHED_TOKENS else "too_short"


def shared_tokens(new: Generation, difference: str | None, last: LastCall, scale: float) -> int:
    """How much of the next request a warm cache holds. `scale` turns our count into theirs."""
    if difference in (None, "recall"):
        return last["tokens"]
    names = {"tools": ("tools",) if new.prefix.dialect == "native" else ()} | TIERS
    names["stable"] = tuple(name for name in TIERS["stable"] if name not in names["tools"])
    tokens = 0
    for segment in _segments(new):
        if segment == difference:
            break
        tokens += sum(new.segments.get(name, 0) for name in names.get(segment, (segment,)))
    return round(tokens * scale)


def _segments(generation: Generation) -> dict[str, object]:
    prefix, system = generation.prefix, system_segments(generation)
    return {
        "model": (prefix.model, prefix.profile),
        "tools": native_tools(prefix),
        **{name: system.get(name) for name in (*TIERS, "memory")},
        "summary": generation.fold.digest,
    }
