"""Reads what servers say of their models: windows, limits, prices and abilities. No I/O.

What cannot be read is left out, since no two servers agree on these pages.
"""

import re
from contextlib import suppress
from typing import Any

from pydantic import ValidationError

from sessiond.config.settings import ModelSettings
from sessiond.core import jsontext
from sessiond.core.attachments import at

Facts = dict[str, Any]
"""Some keys of `ModelSettings`, with their values."""
Listing = dict[str, Facts]
"""By the model's id."""

_PATHS = {
    "context_window": (
        ("meta", "n_ctx"),  # llama.cpp
        ("loaded_context_length",),  # LM Studio
        ("max_model_len",),  # vLLM
        ("context_length",),  # OpenRouter, and Ollama's loaded models
        ("max_input_tokens",),  # Anthropic
        ("context_window",),  # Groq
    ),
    "output_limit": (
        ("top_provider", "max_completion_tokens"),  # OpenRouter
        ("max_completion_tokens",),  # Groq
        ("max_tokens",),  # Anthropic
    ),
    "tools": (("capabilities", "function_calling"),),  # Mistral
    "images": (("capabilities", "vision"), ("capabilities", "image_input", "supported")),
    "pdfs": (("capabilities", "pdf_input", "supported"),),  # Anthropic
}
_PRICES = {
    "input_price": "prompt",
    "cached_price": "input_cache_read",
    "cache_write_price": "input_cache_write",
    "output_price": "completion",
}
_NUM_CTX = re.compile(r"^num_ctx\s+(\d{1,9})$", re.MULTILINE)


def read_listing(text: str) -> Listing:
    """Read a list of models: any server's `models`, or LM Studio's own."""
    items = _objects(_parsed(text).get("data"))
    return {_id(item): _described(item) for item in items if "id" in item}


def newest_first(text: str) -> list[str]:
    """List the ids in a list of models by their dates or, without any, in the server's order."""
    items = [item for item in _objects(_parsed(text).get("data")) if "id" in item]
    items.sort(key=lambda i: -i["created"] if isinstance(i.get("created"), int) else 0)
    return list(dict.fromkeys(map(_id, items)))


def _id(item: dict[str, Any]) -> str:
    return str(item["id"]).removeprefix("models/")  # Gemini puts a folder before its ids.


def is_llama_cpp(text: str) -> bool:
    """Whether a list of models comes from a llama.cpp server."""
    return any(item.get("owned_by") == "llamacpp" for item in _objects(_parsed(text).get("data")))


def read_llama_cpp_props(text: str) -> Facts:
    props = _parsed(text)
    return valid(
        context_window=at(props, ("default_generation_settings", "n_ctx")),
        tools=at(props, ("chat_template_caps", "supports_tools")),
        images=at(props, ("modalities", "vision")),
    )


def read_ollama_loaded(text: str) -> Listing:
    """Read `/api/ps`, the only page that has the window with which a model really runs."""
    return {
        str(item.get("name")): _described(item) for item in _objects(_parsed(text).get("models"))
    }


def read_ollama_model(text: str) -> Facts:
    """Read `/api/show`."""
    shown = _parsed(text)
    window = _NUM_CTX.search(str(shown.get("parameters")))
    found = valid(context_window=window and int(window[1]))
    if isinstance(can := shown.get("capabilities"), list):
        found |= {"tools": "tools" in can, "images": "vision" in can, "thinks": "thinking" in can}
    return found


def listed_id(listing: Listing, model_id: str) -> str | None:
    """Find the id under which a model is listed. Ollama adds a tag, and `:nitro` only routes."""
    names = (model_id, f"{model_id}:latest", model_id.rpartition(":")[0])
    return next((name for name in names if name in listing), None)


def valid(**facts: Any) -> Facts:
    """Keep the facts whose values their settings would accept."""
    kept = {}
    for name, value in facts.items():
        with suppress(ValidationError):
            if value is not None:
                ModelSettings.model_validate({name: value}, strict=True)
                kept[name] = value
    return kept


def _described(item: dict[str, Any]) -> Facts:
    found: Facts = {}
    if "state" not in item:  # Mistral's. LM Studio means by it the most that could be loaded.
        found |= valid(context_window=item.get("max_context_length"))
    for name, paths in _PATHS.items():
        for path in reversed(paths):
            found |= valid(**{name: at(item, path)})
    if isinstance(takes := at(item, ("architecture", "input_modalities")), list):  # OpenRouter
        found["images"] = "image" in takes
    if isinstance(takes := item.get("supported_parameters"), list) and takes:
        found["tools"] = "tools" in takes
    if item.get("type") in ("llm", "vlm"):  # LM Studio
        found["images"] = item["type"] == "vlm"
    for ours, theirs in _PRICES.items():
        with suppress(TypeError, ValueError, OverflowError):
            if 0 <= (per_token := float(at(item, ("pricing", theirs)))) < 1:
                found[ours] = round(per_token * 1e6, 9)
    return found


def _parsed(text: str) -> dict[str, Any]:
    with suppress(ValueError):
        if isinstance(page := jsontext.loads(text), dict):
            return page
    return {}


def _objects(items: object) -> list[dict[str, Any]]:
    return [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []
