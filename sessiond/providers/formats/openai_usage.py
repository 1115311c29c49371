"""Reads the usage reports of OpenAI's two formats, as each server words them. No I/O."""

from typing import Any

from sessiond.core.usage import Usage
from sessiond.providers.formats.stream_base import count

_TICKS_PER_DOLLAR = 1e10


def read(report: dict[str, Any], input_name: str, output_name: str) -> tuple[Usage, bool]:
    """Return a report's usage, and whether it counts any reasoning."""
    details = report.get(f"{input_name}_details") or {}
    given, written = count(report.get(input_name)), count(report.get(output_name))
    has_thought = bool(count((report.get(f"{output_name}_details") or {}).get("reasoning_tokens")))
    total = count(report.get("total_tokens")) or 0
    if given is not None and written is not None and total > given + written:
        written, has_thought = total - given, True  # Gemini and xAI count reasoning only there.
    cached = (
        report.get("prompt_cache_hit_tokens"),
        details.get("cached_tokens"),
        report.get("num_cached_tokens"),
        report.get("cached_tokens"),
    )
    usage = Usage(
        input_tokens=given,
        cached_tokens=max((n for n in map(count, cached) if n is not None), default=None),
        output_tokens=written,
        cost=_cost(report),
        cache_write_tokens=count(details.get("cache_write_tokens")),
    )
    return usage, has_thought


def _cost(report: dict[str, Any]) -> float | None:
    if (ticks := count(report.get("cost_in_usd_ticks"))) is not None:
        return ticks / _TICKS_PER_DOLLAR
    given = report.get("cost")
    cost = _dollars(given.get("total_cost") if isinstance(given, dict) else given)
    upstream = _dollars((report.get("cost_details") or {}).get("upstream_inference_cost"))
    # With the user's own key at the provider behind it, a router's `cost` is only its fee.
    if upstream and report.get("is_byok", upstream > (cost or 0)):
        return upstream + (cost or 0)
    return cost


def _dollars(value: object) -> float | None:
    return float(value) if isinstance(value, int | float) and 0 <= value < 1e9 else None
