"""Reads what a server's list of models says of their windows and prices. No I/O."""

from contextlib import suppress
from typing import Any

from sessiond.config.settings import ModelSettings
from sessiond.core import jsontext
from sessiond.core.attachments import at

_WINDOW_PATHS = (
    ("meta", "n_ctx"),  # llama.cpp
    ("max_model_len",),  # vLLM
    ("context_length",),  # OpenRouter
    ("max_input_tokens",),  # Anthropic
    ("context_window",),
)
_PRICES = {
    "input_price": "prompt",
    "cached_price": "input_cache_read",
    "cache_write_price": "input_cache_write",
    "output_price": "completion",
}

_UNKNOWN = ModelSettings()

Listing = dict[str, ModelSettings]


def read_listing(text: str) -> Listing:
    """Parse a server's list of models. What cannot be read is left out."""
    try:
        return {str(item["id"]): _described(item) for item in jsontext.loads(text)["data"]}
    except (ValueError, TypeError, LookupError):
        return {}


def look_up(listing: Listing, model_id: str) -> ModelSettings:
    """Find a model in a listing.

    A server with one model answers to any name, and `:nitro` and the like only route.
    """
    only = next(iter(listing.values())) if len(listing) == 1 else _UNKNOWN
    return listing.get(model_id) or listing.get(model_id.rpartition(":")[0]) or only


def _described(item: dict[str, Any]) -> ModelSettings:
    windows = (at(item, path) for path in _WINDOW_PATHS)
    found: dict[str, Any] = {
        "context_window": next((n for n in windows if isinstance(n, int) and n >= 256), None)
    }
    for ours, theirs in _PRICES.items():
        with suppress(TypeError, ValueError):
            if 0 <= (per_token := float(at(item, ("pricing", theirs)))) < 1:
                found[ours] = per_token * 1e6
    return ModelSettings(**found)
